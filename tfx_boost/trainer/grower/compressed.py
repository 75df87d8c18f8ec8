"""The bins of a sparse matrix, kept only for its stored entries.

Sums are exact, so the bin of zero can get whatever the entries leave of a node's total, and a tree
is the same as from whole columns.
"""

from typing import NamedTuple

import numpy as np

from tfx_boost.runtime.jit import subroutine
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN


class Entries(NamedTuple):
    """Compressed rows. All arrays are empty if the bins are whole columns."""

    row_start: np.ndarray
    columns: np.ndarray
    """Ascending within a row."""
    bins: np.ndarray
    zero_bins: np.ndarray
    """For each column, the bin of the rows that have no entry."""


NO_ENTRIES = Entries(*(np.empty(0, dtype) for dtype in (np.int64, np.int32, np.uint8, np.uint8)))


@subroutine
def add_entries(
    entries: Entries, bin_start: np.ndarray, rows: np.ndarray, packed: np.ndarray, cells: np.ndarray
) -> int:
    """Add `rows` to all columns' `cells`, and return how many of them are in the tree's sample."""
    count = hessians = gradients = 0
    for index in range(len(rows)):
        row = np.int64(rows[index])
        if packed[row] == 0:
            continue
        hessian, gradient = packed[row] << 32 >> 32, packed[row] >> 32
        count, hessians, gradients = count + 1, hessians + hessian, gradients + gradient
        for entry in range(entries.row_start[row], entries.row_start[row + 1]):
            column = entries.columns[entry]
            _add(cells, bin_start[column] + entries.bins[entry], hessian, gradient)
            _add(cells, bin_start[column] + entries.zero_bins[column], -hessian, -gradient)
    for column in range(len(entries.zero_bins)):
        _add(cells, bin_start[column] + entries.zero_bins[column], hessians, gradients)
    return count


@subroutine
def _add(cells: np.ndarray, index: int, hessian: int, gradient: int) -> None:
    cells[np.uint64(2 * index + HESSIAN)] += hessian
    cells[np.uint64(2 * index + GRADIENT)] += gradient


@subroutine
def count_entries(
    entries: Entries, bin_start: np.ndarray, rows: np.ndarray, packed: np.ndarray, out: np.ndarray
) -> None:
    """Add those `rows` that are in the tree's sample to all columns' counts by bin."""
    count = 0
    for index in range(len(rows)):
        row = np.int64(rows[index])
        if packed[row] != 0:
            count += 1
            for entry in range(entries.row_start[row], entries.row_start[row + 1]):
                column = entries.columns[entry]
                out[bin_start[column] + entries.bins[entry]] += 1
                out[bin_start[column] + entries.zero_bins[column]] -= 1
    for column in range(len(entries.zero_bins)):
        out[bin_start[column] + entries.zero_bins[column]] += count


@subroutine
def look_up(entries: Entries, column: int, rows: np.ndarray, bins: np.ndarray) -> None:
    """Write the bins that these `rows` have in a `column` to their places in `bins`."""
    for index in range(len(rows)):
        row = np.int64(rows[index])
        low, stop = entries.row_start[row], entries.row_start[row + 1]
        high = stop
        while low < high:
            middle = (low + high) >> 1
            low, high = (middle + 1, high) if entries.columns[middle] < column else (low, middle)
        is_stored = low < stop and entries.columns[low] == column
        bins[row] = entries.bins[low] if is_stored else entries.zero_bins[column]
