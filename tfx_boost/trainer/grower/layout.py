"""Lays the bins out as the grower reads them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.threads import run_ranges
from tfx_boost.trainer.binning import Column
from tfx_boost.trainer.grower.workspace import BLOCK_COLUMNS
from tfx_boost.trainer.jit import kernel

_TRANSPOSED_ROWS = 2**15
_TILE_ROWS = 256


@dataclass(frozen=True, eq=False)
class Layout:
    """The same bins twice: a histogram reads whole rows, and a partition one column."""

    columns: tuple[Column, ...]
    by_column: NDArray[np.uint8]
    """Shape (columns, rows)."""
    by_row: NDArray[np.uint8]
    """Shape (blocks, rows * width). The last columns may be padding, which is always in bin 0."""
    width: int


def lay_out(columns: Sequence[Column], by_column: NDArray[np.uint8], n_threads: int) -> Layout:
    n_columns, n_rows = by_column.shape
    n_blocks = math.ceil(n_columns / BLOCK_COLUMNS)
    width = 4 * math.ceil(n_columns / n_blocks / 4)
    by_row = np.zeros((n_blocks, n_rows * width), np.uint8)

    def transpose(start: int, stop: int) -> None:
        _transpose(by_column, width, start, stop, by_row)

    run_ranges(transpose, n_rows, _TRANSPOSED_ROWS, n_threads)
    return Layout(tuple(columns), by_column, by_row, width)


@kernel
def _transpose(by_column: np.ndarray, width: int, start: int, stop: int, out: np.ndarray) -> None:
    for first in range(start, stop, _TILE_ROWS):
        for column in range(len(by_column)):
            bins = by_column[column][first : min(first + _TILE_ROWS, stop)]
            cells = out[column // width][first * width + column % width :]
            for row in range(len(bins)):
                cells[np.uint64(row * width)] = bins[row]
