"""Follows a booster's loss from round to round."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.task import Task
from tfx_boost.trainer.boosting.booster import Booster
from tfx_boost.trainer.boosting.holdout import random_positions
from tfx_boost.trainer.losses.loss import LossTargets
from tfx_boost.trainer.preparation.data import TrainingData
from tfx_boost.trainer.sampling import key_for

_SAMPLE_ROWS = 2000
_LEAST_SHARE = 1e-6


def sample_rows(
    targets: LossTargets, task: Task, held_out: NDArray[np.bool_] | None = None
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
        self._booster, self._task, rows = booster, data.task, np.flatnonzero(mask)
        self._loss = loss = data.objective.over(data.targets.take(rows))
        self.name, self.weight = loss.name, loss.targets.total()
        self.margins = booster.margins.watch(rows)
        """Returns those that the rows then have. In a forest, they are the trees' sum."""
        if not booster.settings.is_forest:
            self._total = booster.margins.watch_loss(rows, loss)

    def measure(self) -> float:
        booster = self._booster
        if not booster.settings.is_forest:
            return self._total() / self.weight
        constant = booster.constant[:, None]
        margins = constant + (self.margins() - constant) / max(len(booster.rounds), 1)
        margins = margins_of_shares(margins) if self._task.is_classifier else margins
        return self._loss.targets.total(self._loss.values(margins)) / self.weight


def margins_of_shares(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Margins that give these class shares, shape (classes, rows), or (1, rows) for two."""
    shares = shares.clip(_LEAST_SHARE, 1 - _LEAST_SHARE)
    return np.log(shares if len(shares) > 1 else shares / (1 - shares))
