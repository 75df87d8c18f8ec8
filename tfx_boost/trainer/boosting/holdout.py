"""Chooses the rows that early stopping is scored on."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.losses.loss import LossTargets
from tfx_boost.trainer.sampling import key_for, uniform, uniform_of

_ATTEMPTS = 8


def random_positions(targets: LossTargets, key: int) -> NDArray[np.float64]:
    """A place in [0, 1) for each row. The rows of a group share theirs."""
    if targets.group is not None:
        return uniform_of(key, targets.group)
    return uniform(key, targets.cluster.first_row, len(targets.label))


def stratified_positions(label: NDArray[np.float64], seed: int) -> NDArray[np.float64]:
    """Random places in [0, 1), over which the rows of every class are spread evenly."""
    # Each key is a class, a draw and a row. Sorting them is ten times as fast as an argsort.
    classes, row_bits = label.astype(np.int64), len(label).bit_length()
    draw_bits = min(63 - row_bits - int(classes.max()).bit_length(), 53)
    draws = (uniform(key_for(seed, "strata"), 0, len(label)) * 2**draw_bits).astype(np.int64)
    keys = (classes << draw_bits | draws) << row_bits | np.arange(len(label))
    by_class, sizes = np.sort(keys) & (2**row_bits - 1), np.bincount(classes)
    sizes = sizes[sizes > 0]
    shifts = uniform(key_for(seed, "shifts"), 0, len(sizes))
    positions = np.empty(len(label))
    positions[by_class] = np.concatenate(
        [(np.arange(size) + shift) / size for size, shift in zip(sizes, shifts, strict=True)]
    )
    return positions


def hold_out(
    targets: LossTargets, position: np.ndarray | None, share: float, n_folds: int, seed: int
) -> list[NDArray[np.bool_]]:
    """Masks of up to `n_folds` ranges of position, each `share` wide, from the last backward.

    There are none if the rows are too few to divide.
    """
    counts = np.ones(len(targets.label), np.bool_) if targets.weight is None else targets.weight > 0
    n_rows = targets.cluster.count(np.count_nonzero(counts))
    for attempt in range(1 if position is None else 0, _ATTEMPTS):
        # Given positions can fail to divide a table that has few distinct rows.
        places = random_positions(targets, key_for(seed, "hold", attempt)) if attempt else position
        assert places is not None
        folds = np.ceil((1 - places) / share) - 1
        masks = [folds == fold for fold in range(n_folds)]
        sizes = [targets.cluster.count(np.count_nonzero(mask & counts)) for mask in masks]
        if all(share / 4 < size / n_rows < (3 + share) / 4 for size in sizes):
            return masks
    return []
