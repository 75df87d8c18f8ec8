"""Divides the training rows for cross-validation, as the split divided the table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.trainer.boosting.holdout import random_positions
from tfx_boost.trainer.losses.loss import LossTargets
from tfx_boost.trainer.sampling import key_for

MOST_DEALT_ROWS = 2**21
"""Up to this many rows go to the folds in turn, for which each worker needs the labels of all."""
_RANGES = 2**16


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
    is_counted = np.ones(len(position), np.bool_) if targets.weight is None else targets.weight > 0
    if targets.cluster.count(len(position)) <= MOST_DEALT_ROWS:
        rank, n_ranks = _ranks_of_rows(targets, position, is_counted, stratified and not by_time)
    else:
        if targets.group is not None and not by_time:
            position = random_positions(targets, key_for(0, "folds"))
        rank, n_ranks = _ranks_of_ranges(targets, position, is_counted)
    n_parts = n_folds + 1 if by_time else n_folds
    if n_ranks < n_parts:
        raise DataError(
            f"Tuning on {n_folds} folds needs {n_parts} training rows, groups or times that "
            f"differ, but there are {n_ranks}. Lower tuner.folds."
        )
    if by_time:
        period = rank * n_parts // n_ranks
        return [Fold(period == index, period < index) for index in range(1, n_parts)]
    part = rank % n_folds
    return [Fold(part == index, part != index) for index in range(n_folds)]


def _ranks_of_rows(
    targets: LossTargets,
    position: NDArray[np.float64],
    is_counted: NDArray[np.bool_],
    stratified: bool,
) -> tuple[NDArray[np.intp], int]:
    """Each row's rank in the order in which folds take them, and how many ranks have weight."""
    cluster, n_own = targets.cluster, len(position)
    position = cluster.concatenate(position)
    key = position if targets.group is None else cluster.concatenate(targets.group)
    _, first, unit = np.unique(key, return_index=True, return_inverse=True)
    has_weight = np.bincount(unit, cluster.concatenate(is_counted)) > 0
    stratum = np.zeros(len(first), np.intp)
    if stratified:
        # Rows that stay together count as the rarest class among them.
        label = cluster.concatenate(targets.label).astype(np.intp)
        rarity = np.argsort(np.argsort(-np.bincount(label), kind="stable"))
        np.maximum.at(stratum, unit, rarity[label])
    order = np.lexsort([position[first], stratum])
    rank = np.empty_like(order)
    rank[order] = _ranks(has_weight[order])
    return rank[unit[cluster.before(n_own) :][:n_own]], int(has_weight.sum())


def _ranks_of_ranges(
    targets: LossTargets, position: NDArray[np.float64], is_counted: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], int]:
    """Like `_ranks_of_rows`, with narrow ranges of position kept whole, whatever their classes."""
    unit = np.minimum(position * _RANGES, _RANGES - 1).astype(np.intp)
    has_weight = targets.cluster.reduce(np.bincount(unit[is_counted], minlength=_RANGES)) > 0
    return _ranks(has_weight)[unit], int(has_weight.sum())


def _ranks(has_weight: NDArray[np.bool_]) -> NDArray[np.intp]:
    return (np.cumsum(has_weight) - 1).clip(min=0)
