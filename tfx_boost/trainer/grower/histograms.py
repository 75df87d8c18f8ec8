"""Sums the packed gradients of a node's rows by bin."""

import numpy as np

from tfx_boost.runtime.jit import add_halves, inlined, prefetch, subroutine
from tfx_boost.trainer.grower.workspace import (
    BLOCK_COLUMNS,
    GRADIENT,
    HESSIAN,
    NARROW_ROWS,
    NARROW_STRIDE,
)

_PREFETCH_ROWS = 12
_TILE_ROWS = 2048
_DENSE_SPACING = 5
_L1_BINS = 4400
_MIN_NARROW_ROWS = 768
"""With fewer rows, widening the narrow sums costs more than they save."""


@subroutine
def add_rows(
    quads: np.ndarray,
    first_quad: int,
    bin_start: np.ndarray,
    rows: np.ndarray,
    packed: np.ndarray,
    may_narrow: bool,
    narrow: np.ndarray,
    histogram: np.ndarray,
) -> int:
    """Add `rows` to `histogram`, and return how many of them are in the tree's sample.

    Row r's bins start at `quads[r, first_quad]`, four to an entry, for the columns that `bin_start`
    spans. `narrow` is all zero before and after.
    """
    n_quads, n_rows, count = (len(bin_start) - 1) >> 2, len(rows), 0
    if not may_narrow or n_rows < _MIN_NARROW_ROWS:
        for index in range(n_rows):
            row = _next_row(rows, index, quads, packed)
            pair = packed[row]
            if pair:
                count += 1
                for quad in range(BLOCK_COLUMNS // 4):  # Constant bounds get the loop unrolled.
                    if quad == n_quads:
                        break
                    bins = np.int64(quads[row, np.uint64(first_quad) + np.uint64(quad)])
                    for byte in range(4):
                        cell = bin_start[4 * quad + byte] + (bins >> 8 * byte & 255)
                        add_halves(histogram, 2 * cell, pair)
        return count

    # Rows that lie close together are cheap to read twice, for half of the columns each time.
    is_dense = abs(np.int64(rows[n_rows - 1]) - np.int64(rows[0])) < _DENSE_SPACING * n_rows
    is_large = bin_start[4 * n_quads] - bin_start[0] > _L1_BINS
    step = (n_quads + 1) >> 1 if is_dense and is_large else n_quads
    for start in range(0, n_rows, NARROW_ROWS):
        stop = min(start + NARROW_ROWS, n_rows)
        for tile in range(start, stop, _TILE_ROWS):
            for skipped in range(0, n_quads, step):
                cells, n_here = narrow[4 * skipped * NARROW_STRIDE :], min(step, n_quads - skipped)
                first, added = np.uint64(first_quad + skipped), 0
                for index in range(tile, min(tile + _TILE_ROWS, stop)):
                    row = _next_row(rows, index, quads, packed)
                    pair = packed[row]
                    if pair:
                        added += 1
                        for quad in range(BLOCK_COLUMNS // 4):
                            if quad == n_here:
                                break
                            bins = np.int64(quads[row, first + np.uint64(quad)])
                            for byte in range(4):
                                cell = (4 * quad + byte) * NARROW_STRIDE + (bins >> 8 * byte & 255)
                                cells[np.uint64(cell)] += pair
            count += added
        for column in range(4 * n_quads):
            first_bin = bin_start[column]
            for index in range(bin_start[column + 1] - first_bin):
                place = np.uint64(column * NARROW_STRIDE + index)
                add_halves(histogram, 2 * (first_bin + index), narrow[place])
                narrow[place] = 0
    return count


@subroutine
def _next_row(rows: np.ndarray, index: int, quads: np.ndarray, packed: np.ndarray) -> int:
    ahead = rows[np.uint64(min(index + _PREFETCH_ROWS, len(rows) - 1))]
    prefetch(packed, ahead)
    prefetch(quads, ahead * quads.shape[1])
    return rows[np.uint64(index)]


@subroutine
def count_rows(rows: np.ndarray, bins: np.ndarray, packed: np.ndarray, counts: np.ndarray) -> None:
    """Add to one column's `counts` those `rows` that are in the tree's sample."""
    for index in range(len(rows)):
        row = rows[index]
        counts[bins[row]] += packed[row] != 0


@inlined
def unpack(pair: int) -> tuple[int, int]:
    """Its Hessian and its gradient."""
    return pair << 32 >> 32, pair >> 32


@subroutine
def sum_rows(rows: np.ndarray, packed: np.ndarray) -> tuple[int, int]:
    """Their Hessians and their gradients."""
    hessian = gradient = 0
    for index in range(len(rows)):
        low, high = unpack(packed[rows[index]])
        hessian, gradient = hessian + low, gradient + high
    return hessian, gradient


@subroutine
def fill_rest_bins(
    rest_bins: np.ndarray, bin_start: np.ndarray, total: tuple[int, int], cells: np.ndarray
) -> None:
    """Add to each column's rest bin what its bins lack of the `total`."""
    for column in range(len(rest_bins)):
        own, (hessian, gradient) = cells[2 * bin_start[column] : 2 * bin_start[column + 1]], total
        for index in range(len(own) // 2):
            hessian -= own[2 * index + HESSIAN]
            gradient -= own[2 * index + GRADIENT]
        cells[2 * rest_bins[column] + HESSIAN] += hessian
        cells[2 * rest_bins[column] + GRADIENT] += gradient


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
