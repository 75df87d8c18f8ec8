"""Lays the bins out as the grower reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import kernel
from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.grower.workspace import BLOCK_COLUMNS
from tfx_boost.trainer.preparation.binning import BinnedColumn

_TRANSPOSED_ROWS = 2**15
_TILE_ROWS = 256
_CACHE_LINE = 64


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


def cut_into_blocks(n_columns: int) -> tuple[int, int, int]:
    """The number of blocks, their width, and the bytes that a row takes in each."""
    n_blocks = math.ceil(n_columns / BLOCK_COLUMNS)
    width = 4 * math.ceil(n_columns / n_blocks / 4)
    return n_blocks, width, 1 << (width - 1).bit_length()


def lay_out(
    columns: Sequence[BinnedColumn], by_column: NDArray[np.uint8], n_threads: int
) -> Layout:
    n_columns, n_rows = by_column.shape
    n_blocks, width, stride = cut_into_blocks(n_columns)
    shape = (n_blocks, n_rows, stride)
    memory = np.zeros(math.prod(shape) + _CACHE_LINE, np.uint8)
    by_row = memory[-memory.ctypes.data % _CACHE_LINE :][: math.prod(shape)].reshape(shape)

    def transpose(start: int, stop: int) -> None:
        _transpose(by_column, width, start, stop, by_row)

    run_ranges(transpose, n_rows, _TRANSPOSED_ROWS, n_threads)
    return Layout(tuple(columns), by_column, by_row.view(np.uint32), width)


@kernel
def _transpose(by_column: np.ndarray, width: int, start: int, stop: int, out: np.ndarray) -> None:
    for first in range(start, stop, _TILE_ROWS):
        for column in range(len(by_column)):
            bins = by_column[column][first : min(first + _TILE_ROWS, stop)]
            block, place = out[column // width][first:], column % width
            for row in range(len(bins)):
                block[row, place] = bins[row]
