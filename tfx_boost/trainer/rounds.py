"""Runs boosting rounds until there are enough, or the held-out loss stops falling."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import ConfigError
from tfx_boost.trainer.booster import Booster
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.data import TrainingData
from tfx_boost.trainer.monitor import Monitor
from tfx_boost.trainer.recipe import Recipe

Progress = Callable[[int, int], None]

_NEGLIGIBLE = 1e-5
"""A smaller fall, as a share of the fall so far, does not renew the patience."""


def run_rounds(
    data: TrainingData,
    recipe: Recipe,
    folds: Sequence[NDArray[np.bool_]] = (),
    on_round: Progress | None = None,
) -> tuple[list[Booster], Curve]:
    """Train one booster for each held-out fold, all in step, or else one on all rows."""
    task = data.goal.task
    if recipe.is_forest and task.objective not in ("squared", "logistic", "softmax"):
        raise ConfigError(f"A random forest cannot fit the objective {task.objective!r}.")
    boosters = [Booster(data, recipe, fold) for fold in folds] or [Booster(data, recipe)]
    judges = [Monitor(b, data, fold) for b, fold in zip(boosters, folds, strict=False)]
    is_fitted = ~folds[0] if folds else np.ones(len(data), np.bool_)
    sample = Monitor.of_sample(boosters[0], data, is_fitted)

    def held_out_loss() -> float:
        total = sum(judge.measure() * judge.weight for judge in judges)
        return total / sum(judge.weight for judge in judges)

    stops = bool(folds) and recipe.early_stopping
    start = held_out_loss() if folds else 0.0
    if data.goal.custom:
        sample.measure()  # A custom loss is known only as a change from its first measurement.
    train: list[float] = []
    validation: list[float] = []
    record, record_round = np.inf, 0
    for done in range(1, recipe.n_trees + 1):
        for booster in boosters:
            booster.add_round()
        train.append(sample.measure())
        if folds:
            validation.append(loss := held_out_loss())
            if loss < record - _NEGLIGIBLE * abs(start - loss):
                record, record_round = loss, done
        if on_round:
            on_round(done, recipe.n_trees)
        if stops and done - record_round >= recipe.patience:
            break

    best = int(np.nanargmin(validation)) + 1 if stops else len(train)
    if stops and data.rows.base is not None and start <= validation[best - 1]:
        best = 0
    return boosters, Curve(loss=sample.name, train=train, validation=validation, best_round=best)
