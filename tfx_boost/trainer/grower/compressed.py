"""Rows as lists of their bins, without the one that most rows have in a column.

Sums are exact, so that *rest bin* can get whatever the entries leave of a node's total, and a tree
is the same as from whole columns.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tfx_boost.runtime.jit import add_halves, inlined, kernel, prefetch, subroutine
from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.grower.histograms import unpack
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN

_SAMPLE_ROWS = 512
_PART_ROWS = 2048
_PREFETCH_ROWS = 4
_ENTRIES_PER_SEARCH = 8
"""Writing this many of a column's entries costs what searching one row's does."""


class Entries(NamedTuple):
    """Compressed rows. Bins are numbered through all columns, as in a histogram."""

    row_start: np.ndarray
    bins: np.ndarray
    """Ascending within a row. None is a rest bin."""
    rest_bins: np.ndarray
    """For each column, the bin of the rows that have no entry."""


NO_ENTRIES = Entries(np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0, np.int64))


class RowsByBin(NamedTuple):
    """The same entries by bin, so that a sparse matrix's column can be read alone."""

    start: np.ndarray
    rows: np.ndarray


NO_ROWS = RowsByBin(np.empty(0, np.int64), np.empty(0, np.uint32))


def rows_by_bin(entries: Entries, n_bins: int) -> RowsByBin:
    marks, shape = np.ones(len(entries.bins), np.bool_), (len(entries.row_start) - 1, n_bins)
    by_bin = sparse.csr_matrix((marks, entries.bins, entries.row_start), shape).tocsc()
    return RowsByBin(by_bin.indptr.astype(np.int64), by_bin.indices.astype(np.uint32))


def commonest_bins(by_column: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], float]:
    """Each column's, and in how many columns a row has another. Both come from a sample."""
    sample = by_column[:, :: by_column.shape[1] // _SAMPLE_ROWS + 1]
    # A bin that holds most of the rows is also the median.
    commonest = np.sort(sample, axis=1, kind="stable")[:, sample.shape[1] // 2]
    return commonest, np.count_nonzero(sample != commonest[:, None]) / sample.shape[1]


def compress(
    by_column: NDArray[np.uint8], rest: NDArray[np.uint8], bin_start: NDArray, n_threads: int
) -> Entries:
    """Whole columns as entries, given each one's `rest` bin."""
    n_rows = by_column.shape[1]
    row_start = np.zeros(n_rows + 1, np.int64)

    def count(start: int, stop: int) -> None:
        _count_others(by_column, rest, start, row_start[start + 1 : stop + 1])

    def fill(start: int, stop: int) -> None:
        _list_others(by_column, rest, bin_start, start, row_start[start:stop].copy(), bins)

    run_ranges(count, n_rows, _PART_ROWS, n_threads)
    np.cumsum(row_start, out=row_start)
    bins = np.empty(row_start[-1], np.uint32)
    run_ranges(fill, n_rows, _PART_ROWS, n_threads)
    return Entries(row_start, bins, bin_start[:-1] + rest)


@kernel
def _count_others(by_column: NDArray, rest: NDArray, first: int, counts: NDArray) -> None:
    for column in range(len(by_column)):
        bins, usual = by_column[column][first:], rest[column]
        for row in range(len(counts)):
            counts[row] += bins[row] != usual


@kernel
def _list_others(
    by_column: NDArray, rest: NDArray, bin_start: NDArray, first: int, places: NDArray, out: NDArray
) -> None:
    for column in range(len(by_column)):
        bins, usual = by_column[column][first:], rest[column]
        for row in range(len(places)):
            if bins[row] != usual:
                out[places[row]] = bin_start[column] + bins[row]
                places[row] += 1


@subroutine
def add_entries(entries: Entries, rows: NDArray, packed: NDArray, cells: NDArray) -> int:
    """Add the entries of `rows` to `cells`, and count the rows that are in the tree's sample."""
    count = 0
    for index in range(len(rows)):
        bins, pair = _next_entries(entries, rows, index), packed[rows[index]]
        count += pair != 0
        for entry in range(len(bins) if pair else 0):
            add_halves(cells, 2 * np.int64(bins[entry]), pair)
    return count


@subroutine
def subtract_entries(entries: Entries, rows: NDArray, packed: NDArray, cells: NDArray) -> None:
    for index in range(len(rows)):
        bins, (hessian, gradient) = _next_entries(entries, rows, index), unpack(packed[rows[index]])
        for entry in range(len(bins)):
            cells[2 * np.int64(bins[entry]) + HESSIAN] -= hessian
            cells[2 * np.int64(bins[entry]) + GRADIENT] -= gradient


@subroutine
def count_entries(entries: Entries, rows: NDArray, packed: NDArray, counts: NDArray) -> int:
    """Like `add_entries`, for the `counts` of rows by bin."""
    count = 0
    for index in range(len(rows)):
        bins, is_sampled = _next_entries(entries, rows, index), packed[rows[index]] != 0
        count += is_sampled
        for entry in range(len(bins) if is_sampled else 0):
            counts[bins[entry]] += 1
    return count


@subroutine
def look_up(
    entries: Entries,
    by_bin: RowsByBin,
    bin_start: NDArray,
    column: int,
    rows: NDArray,
    out: NDArray,
) -> None:
    """Write the bins that at least these `rows` have in a `column` to their places in `out`."""
    first, stop = bin_start[column], bin_start[column + 1]
    for index in range(len(rows)):
        out[rows[index]] = entries.rest_bins[column] - first
    if by_bin.start[stop] - by_bin.start[first] < _ENTRIES_PER_SEARCH * len(rows):
        for found in range(first, stop):
            for entry in range(by_bin.start[found], by_bin.start[found + 1]):
                out[by_bin.rows[entry]] = found - first
        return
    for index in range(len(rows)):
        bins = _next_entries(entries, rows, index)
        for entry in range(len(bins)):
            if first <= bins[entry] < stop:
                out[rows[index]] = bins[entry] - first


@inlined
def _next_entries(entries: Entries, rows: NDArray, index: int) -> NDArray:
    ahead = rows[np.uint64(min(index + _PREFETCH_ROWS, len(rows) - 1))]
    prefetch(entries.bins, entries.row_start[ahead])
    row = np.uint64(rows[index])
    return entries.bins[entries.row_start[row] : entries.row_start[row + np.uint64(1)]]
