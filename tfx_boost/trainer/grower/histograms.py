"""Sums the words of a node's rows by bin."""

import numpy as np

from tfx_boost.trainer.grower.workspace import (
    BLOCK_COLUMNS,
    PACKED_ROWS,
    PACKED_STRIDE,
)
from tfx_boost.trainer.jit import add_halves, add_word, prefetch, subroutine

_PREFETCH_ROWS = 16
_MIN_PACKED_ROWS = 768
"""With fewer rows, unpacking the sums costs more than packing them saves."""


@subroutine
def add_rows(
    bins: np.ndarray,
    width: int,
    bin_start: np.ndarray,
    rows: np.ndarray,
    words: np.ndarray,
    may_pack: bool,
    packed: np.ndarray,
    histogram: np.ndarray,
) -> int:
    """Add `rows` to `histogram`, and return how many of them are in the tree's sample.

    Row r's bins start at `bins[r * width]`. `bin_start` spans a multiple of four columns.
    `packed` is all zero before and after.
    """
    n_columns, n_rows = len(bin_start) - 1, len(rows)
    packs = may_pack and n_rows >= _MIN_PACKED_ROWS
    count = 0
    for start in range(0, n_rows, PACKED_ROWS):
        for index in range(start, min(start + PACKED_ROWS, n_rows)):
            ahead = rows[np.uint64(min(index + _PREFETCH_ROWS, n_rows - 1))]
            prefetch(words, ahead)
            prefetch(bins, ahead * width)
            prefetch(bins, ahead * width + n_columns - 1)
            row = rows[np.uint64(index)]
            word = words[row]
            if word == 0:
                continue
            count += 1
            first = row * width
            # Constant bounds with an early exit are unrolled, whatever the number of columns.
            if packs:
                for quad in range(BLOCK_COLUMNS // 4):
                    if 4 * quad >= n_columns:
                        break
                    for column in range(4 * quad, 4 * quad + 4):
                        cell = column * PACKED_STRIDE + bins[np.uint64(first + column)]
                        add_word(packed, cell, word)
            else:
                for quad in range(BLOCK_COLUMNS // 4):
                    if 4 * quad >= n_columns:
                        break
                    for column in range(4 * quad, 4 * quad + 4):
                        cell = bin_start[column] + bins[np.uint64(first + column)]
                        add_halves(histogram, 2 * cell, word)
        if packs:
            for column in range(n_columns):
                first = bin_start[column]
                for index in range(bin_start[column + 1] - first):
                    cell = np.uint64(column * PACKED_STRIDE + index)
                    add_halves(histogram, 2 * (first + index), packed[cell])
                    packed[cell] = 0
    return count


@subroutine
def add_column(
    bins: np.ndarray, first_bin: int, rows: np.ndarray, words: np.ndarray, histogram: np.ndarray
) -> int:
    """Like `add_rows`, for the one column whose `bins` are given."""
    count = 0
    for index in range(len(rows)):
        row = rows[index]
        add_halves(histogram, 2 * (first_bin + bins[row]), words[row])
        count += words[row] != 0
    return count


@subroutine
def clear(cells: np.ndarray) -> None:
    for index in range(len(cells)):
        cells[index] = 0


@subroutine
def add_cells(cells: np.ndarray, others: np.ndarray) -> None:
    for index in range(len(cells)):
        cells[index] += others[index]


@subroutine
def subtract_cells(cells: np.ndarray, others: np.ndarray) -> None:
    for index in range(len(cells)):
        cells[index] -= others[index]
