"""Follows a booster's loss from round to round."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.task import Task
from tfx_boost.model.threads import run_tasks
from tfx_boost.trainer.boosting.booster import Booster
from tfx_boost.trainer.boosting.holdout import random_positions
from tfx_boost.trainer.cluster import exact_sum
from tfx_boost.trainer.losses.loss import Targets
from tfx_boost.trainer.preparation.data import TrainingData
from tfx_boost.trainer.sampling import key_for

_SAMPLE_ROWS = 2000
_LEAST_SHARE = 1e-6
_PART_MARGINS = 2**17


def sample_rows(
    targets: Targets, task: Task, held_out: NDArray[np.bool_] | None = None
) -> NDArray[np.bool_]:
    """A few thousand of the fitted rows, which is enough for a plot."""
    if task.objective != "lambdarank":
        targets = replace(targets, group=None)
    places = random_positions(targets, key_for(0, "curve"))
    if held_out is not None:
        places[held_out] = np.inf
    if targets.weight is not None:
        places[targets.weight == 0] = np.inf
    share = _SAMPLE_ROWS / targets.cluster.count(np.count_nonzero(places < 1))
    first = targets.cluster.gather(np.array([places.min(initial=np.inf)])).min()
    return places <= min(max(share, first), 1)


class Monitor:
    """Measures the mean loss on some of a booster's rows."""

    def __init__(self, booster: Booster, data: TrainingData, mask: NDArray[np.bool_]) -> None:
        self._booster, self._task, rows = booster, data.goal.task, np.flatnonzero(mask)
        self._margins = booster.margins.watch(rows)
        targets = data.targets.take(rows)
        whole = data.goal.over(targets)
        self.name, self.weight, self._cluster = whole.name, targets.total(), targets.cluster
        self._parts = [(slice(None), whole)]
        step = max(_PART_MARGINS // self._task.n_outputs, 1)
        if whole.is_row_by_row and len(rows) > step:
            parts = (slice(start, start + step) for start in range(0, len(rows), step))
            self._parts = [(part, data.goal.over(targets.take(part))) for part in parts]

    def measure(self) -> float:
        margins, sums = self._margins(), []

        def add_up(index: int) -> None:
            part, loss = self._parts[index]
            values, weight = loss.values(self._of_the_model(margins[:, part])), loss.targets.weight
            sums.append(exact_sum(values if weight is None else weight * values))

        run_tasks(add_up, len(self._parts), self._booster.recipe.n_threads)
        return self._cluster.total_of(sums) / self.weight

    def _of_the_model(self, margins: NDArray[np.float64]) -> NDArray[np.float64]:
        booster = self._booster
        if not booster.recipe.is_forest:
            return margins
        constant = booster.constant[:, None]
        margins = constant + (margins - constant) / max(len(booster.rounds), 1)
        return margins_of_shares(margins) if self._task.is_classifier else margins


def margins_of_shares(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Margins that give these class shares, shape (classes, rows), or (1, rows) for two."""
    shares = shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    return np.log(shares if len(shares) > 1 else shares / (1 - shares))
