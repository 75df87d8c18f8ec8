"""Divides the training rows for cross-validation, as the split divided the table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.trainer.boosting.holdout import random_positions
from tfx_boost.trainer.losses.loss import LossTargets
from tfx_boost.trainer.sampling import key_for


@dataclass(frozen=True, eq=False)
class Fold:
    held_out: NDArray[np.bool_]
    fitted: NDArray[np.bool_]


def make_folds(
    targets: LossTargets,
    position: NDArray[np.float64] | None,
    n_folds: int,
    *,
    stratified: bool,
    by_time: bool,
) -> list[Fold]:
    """Rows that share a group, or else a position, stay together.

    By time, the rows are cut into one more period than there are folds, and each fold is fitted
    on the periods before its own.
    """
    if position is None:
        position = random_positions(targets, key_for(0, "folds"))
    key = position if targets.group is None else targets.group
    _, first, unit = np.unique(key, return_index=True, return_inverse=True)
    weight = np.bincount(unit, targets.weight)
    n_parts = n_folds + 1 if by_time else n_folds
    if np.count_nonzero(weight) < n_parts:
        raise DataError(
            f"Tuning on {n_folds} folds needs {n_parts} training rows, groups or times that "
            f"differ, but there are {np.count_nonzero(weight)}. Lower tuner.folds."
        )

    stratum = np.zeros(len(first), np.intp)
    if stratified and not by_time:
        # Rows that stay together are dealt with the rarest class among them.
        label = targets.label.astype(np.intp)
        rarity = np.argsort(np.argsort(-np.bincount(label), kind="stable"))
        np.maximum.at(stratum, unit, rarity[label])
    order = np.lexsort([position[first], stratum])
    rank = np.empty_like(order)
    rank[order] = (np.cumsum(weight[order] > 0) - 1).clip(min=0)
    if by_time:
        period = (rank * n_parts // np.count_nonzero(weight))[unit]
        return [Fold(period == index, period < index) for index in range(1, n_parts)]
    part = (rank % n_folds)[unit]
    return [Fold(part == index, part != index) for index in range(n_folds)]
