"""Sends rows down a split."""

import numpy as np

from tfx_boost.runtime.jit import subroutine
from tfx_boost.trainer.grower.workspace import MAX_BINS

_BYTE_OF_BIT = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.int64)


@subroutine
def expand(left_bins: np.ndarray, goes_left: np.ndarray) -> None:
    """Turn a bit set into a table of bytes, which is quicker to look up, eight at a time."""
    table = goes_left.view(np.int64)
    for part in range(MAX_BINS // 8):
        table[part] = _BYTE_OF_BIT[left_bins[part >> 3] >> 8 * (part & 7) & 255]


@subroutine
def partition(rows: np.ndarray, bins: np.ndarray, goes_left: np.ndarray, out: np.ndarray) -> int:
    """Fill `out` with the left rows from its start and the right ones from its end."""
    n_left, last = 0, len(rows) - 1
    for index in range(len(rows)):
        row = rows[index]
        # Write to both ends and advance one: a branch here could not be predicted.
        out[np.uint64(n_left)] = row
        out[np.uint64(last - index + n_left)] = row
        n_left += goes_left[bins[row]]
    return n_left


@subroutine
def partition_sample(packed: np.ndarray, first_row: int, out: np.ndarray) -> int:
    """Like `partition`, for consecutive rows. Those whose pair is not zero go left."""
    n_left, last = 0, len(packed) - 1
    for index in range(len(packed)):
        out[np.uint64(n_left)] = out[np.uint64(last - index + n_left)] = first_row + index
        n_left += packed[index] != 0
    return n_left


@subroutine
def assign_children(
    rows: np.ndarray, bins: np.ndarray, goes_left: np.ndarray, left: int, leaf_of: np.ndarray
) -> None:
    for index in range(len(rows)):
        row = rows[index]
        leaf_of[row] = left + 1 - goes_left[bins[row]]
