"""Lays the bins out as the grower reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import aligned_zeros, kernel
from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.grower.bundles import NO_BUNDLES, Bundles, find_bundles, tabulate
from tfx_boost.trainer.grower.compressed import (
    NO_ENTRIES,
    NO_ROWS,
    Entries,
    RowsByBin,
    commonest_bins,
    compress,
    rows_by_bin,
)
from tfx_boost.trainer.grower.workspace import BLOCK_COLUMNS
from tfx_boost.trainer.preparation.binning import BinnedColumn
from tfx_boost.trainer.preparation.sparse_bins import SparseBins

_TRANSPOSED_ROWS = 2**15
_TILE_ROWS = 256
_LEAST_ROWS = 1024
_ROW_COST, _ENTRY_COST = 24, 2
"""Of a compressed row and each of its entries, in updates from whole rows."""


@dataclass(frozen=True, eq=False)
class Layout:
    """The same bins twice: a histogram reads whole rows, and a partition one column."""

    columns: tuple[BinnedColumn, ...]
    by_column: NDArray[np.uint8]
    """Shape (columns, rows)."""
    by_row: NDArray[np.uint32]
    """Shape (blocks, rows, stride), four bins to an entry. No row straddles a cache line."""
    width: int
    """The columns in a block, a multiple of four. Those beyond the last are always in bin 0."""
    entries: Entries = NO_ENTRIES
    """For histograms, if most rows share most bins. A sparse matrix has no other rows."""
    by_bin: RowsByBin = NO_ROWS
    """Only for a sparse matrix, in place of `by_column`."""
    bundles: Bundles = NO_BUNDLES
    """A narrower copy of `by_row`, for the histograms of large nodes."""

    @property
    def n_bins(self) -> int:
        return sum(column.n_bins for column in self.columns)

    @property
    def has_entries(self) -> bool:
        return len(self.entries.row_start) > 0

    @property
    def has_bundles(self) -> bool:
        return len(self.bundles.by_row) > 0

    @property
    def rest_bins(self) -> NDArray[np.int64]:
        """For each column, the bin that entries or bundles leave out. Empty without them."""
        return self.entries.rest_bins if self.has_entries else self.bundles.rest_bins

    @property
    def is_compressed(self) -> bool:
        return self.has_entries and not self.by_column.size

    @property
    def n_rows(self) -> int:
        return len(self.entries.row_start) - 1 if self.is_compressed else self.by_column.shape[1]


def cut_into_blocks(n_columns: int) -> tuple[int, int, int]:
    """The number of blocks, their width, and the bytes that a row takes in each."""
    n_blocks = math.ceil(n_columns / BLOCK_COLUMNS)
    width = 4 * math.ceil(n_columns / n_blocks / 4)
    return n_blocks, width, 1 << (width - 1).bit_length()


def lay_out(
    columns: Sequence[BinnedColumn], by_column: NDArray[np.uint8] | SparseBins, n_threads: int
) -> Layout:
    if isinstance(by_column, SparseBins):
        empty = lay_out(columns, np.empty((len(columns), 0), np.uint8), n_threads)
        return replace(
            empty, entries=by_column.entries, by_bin=rows_by_bin(by_column.entries, empty.n_bins)
        )
    layout = Layout(tuple(columns), by_column, *_by_row(by_column, n_threads))
    n_bins = [column.n_bins for column in columns]
    if by_column.shape[1] < _LEAST_ROWS:
        return layout
    rest, n_entries = commonest_bins(by_column)
    bundles = find_bundles(n_bins, by_column, n_threads)
    if _ROW_COST + _ENTRY_COST * n_entries < len(bundles or columns):
        bin_start = np.cumsum([0, *n_bins])
        return replace(layout, entries=compress(by_column, rest, bin_start, n_threads))
    if not bundles:
        return layout
    by_row, width = _by_row(np.stack([bundle.bins for bundle in bundles]), n_threads)
    return replace(layout, bundles=tabulate(bundles, n_bins, by_row, width))


def _by_row(by_column: NDArray[np.uint8], n_threads: int) -> tuple[NDArray[np.uint32], int]:
    n_columns, n_rows = by_column.shape
    n_blocks, width, stride = cut_into_blocks(n_columns)
    by_row = aligned_zeros((n_blocks, n_rows, stride), np.uint8)

    def transpose(start: int, stop: int) -> None:
        _transpose(by_column, width, start, stop, by_row)

    run_ranges(transpose, n_rows, _TRANSPOSED_ROWS, n_threads)
    return by_row.view(np.uint32), width


@kernel
def _transpose(by_column: np.ndarray, width: int, start: int, stop: int, out: np.ndarray) -> None:
    for first in range(start, stop, _TILE_ROWS):
        for column in range(len(by_column)):
            bins = by_column[column][first : min(first + _TILE_ROWS, stop)]
            block, place = out[column // width][first:], column % width
            for row in range(len(bins)):
                block[row, place] = bins[row]
