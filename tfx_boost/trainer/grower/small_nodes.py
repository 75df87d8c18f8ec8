"""Histograms of small nodes, one column at a time.

A whole histogram has up to 256 bins for every column, and clearing, subtracting and scanning them
costs more than a few rows do. Here the cost follows the rows, and the memory stays in the L1 cache.
"""

import numpy as np

from tfx_boost.runtime.jit import add_halves, inlined, subroutine, trailing_zeros
from tfx_boost.trainer.grower.histograms import clear
from tfx_boost.trainer.grower.workspace import Scratch


@subroutine
def gather(rows: np.ndarray, packed: np.ndarray, count: int, scratch: Scratch) -> int:
    """Put those `rows` that are in the tree's sample after the `count` gathered so far."""
    for index in range(len(rows)):
        row, at = rows[index], np.uint64(count)
        scratch.rows[at] = row
        for channel in range(len(packed)):
            scratch.packed[channel, at] = packed[channel, row]
        count += packed[0, row] != 0
    return count


@inlined
def fill_column(quads: np.ndarray, column: int, n_bins: int, n_rows: int, scratch: Scratch) -> int:
    """Make `scratch.column` the gathered rows' histogram in one column of a block.

    Lists the occupied bins, but for that of missing values, and returns their number.
    """
    rows, occupied, listed = scratch.rows, scratch.occupied, scratch.ranked_bins
    bins = quads.view(np.uint8)
    for channel in range(len(scratch.column)):
        cells, packed = scratch.column[channel], scratch.packed[channel]
        clear(cells[: 2 * n_bins])
        for index in range(n_rows):
            cell = np.int64(bins[rows[index], np.uint64(column)])
            add_halves(cells, 2 * cell, packed[index])
            occupied[np.uint64(cell >> 6)] |= 1 << (cell & 63)
    occupied[0] &= ~1
    n_listed = 0
    for part in range(len(occupied)):
        bits, occupied[part] = occupied[part], 0
        while bits:
            listed[np.uint64(n_listed)] = 64 * part + trailing_zeros(bits)
            n_listed, bits = n_listed + 1, bits & (bits - 1)
    return n_listed
