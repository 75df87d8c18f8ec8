"""Rows as the bins of a Routing, in groups that a kernel takes together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.matrices import as_dense, is_sparse
from tfx_boost.model.routing import Routing
from tfx_boost.runtime.jit import BLOCK, count_below, inlined, kernel, prefetch, subroutine

GROUP = 64

_FEW_EDGES = 96
"""Up to this many, comparing a group of values with each is quicker than a search for each."""
_LINE = 16
"""The float32 values in a cache line."""


def as_rows(ensemble: Ensemble, X: Any) -> NDArray:
    """`X` as an array, or sparse rows, with one column for each of the model's features."""
    rows = X.tocsr() if is_sparse(X) else np.asarray(X)
    if rows.shape[1:] != (len(ensemble.features),):
        raise DataError(
            f"The model takes rows of {len(ensemble.features)} features, "
            f"but was given an array of shape {rows.shape}."
        )
    return rows


def bin_rows(routing: Routing, rows: NDArray) -> NDArray[np.uint32]:
    """Shape (groups, slots, GROUP). The last group is padded with bin 0."""
    bins = np.zeros((-(-rows.shape[0] // GROUP), len(routing.columns), GROUP), np.uint32)
    if isinstance(rows, np.ndarray) and rows.flags.c_contiguous:
        values, firsts, stride = rows, routing.columns, rows.shape[1]
    else:
        values = as_dense(rows.T[routing.columns])
        firsts, stride = np.arange(len(values)) * rows.shape[0], 1
    pivots = routing.narrow_pivots if values.dtype == np.float32 else routing.pivots
    values = np.ascontiguousarray(values, pivots.dtype).ravel()
    values.flags.writeable = False  # Else pandas' arrays and NumPy's would each need a kernel.
    slots = routing.n_categories, routing.edge_start, routing.pivot_start, routing.missing_bin
    tile = np.empty(GROUP, values.dtype)
    _fill_bins(values, firsts, stride, rows.shape[0], pivots, *slots, tile, bins)
    return bins


@kernel
def _fill_bins(
    values: NDArray,
    firsts: NDArray,
    stride: int,
    n_rows: int,
    pivots: NDArray,
    n_categories: NDArray,
    edge_start: NDArray,
    pivot_start: NDArray,
    missing_bin: NDArray,
    tile: NDArray,
    bins: NDArray,
) -> None:
    """A slot's `values` begin at its entry of `firsts`, and are `stride` apart."""
    # Each slot fetches a share of the next group, in the order of memory.
    share = min(GROUP * stride // max(len(firsts), 1), GROUP * _LINE)
    for group in range(len(bins)):
        width = min(GROUP, n_rows - group * GROUP)
        for slot in range(len(firsts)):
            first, out = firsts[slot] + group * GROUP * stride, bins[group, slot][:width]
            for lane in range(width):
                tile[lane] = values[np.uint64(first + lane * stride)]
            for at in range(0, share, _LINE):
                prefetch(values, (group + 1) * GROUP * stride + slot * share + at)
            missing, n_edges = np.uint32(missing_bin[slot]), edge_start[slot + 1] - edge_start[slot]
            if n_categories[slot]:
                _write_codes(tile, missing, out)
                continue
            if width == GROUP and n_edges <= _FEW_EDGES:
                _compare(tile, pivots[pivot_start[slot, -1] :], n_edges, out)
            else:
                _search(tile, pivots, pivot_start[slot], out)
            for lane in range(width):
                out[lane] = out[lane] if tile[lane] == tile[lane] else missing


@inlined
def _write_codes(values: NDArray, missing: np.uint32, out: NDArray) -> None:
    for lane in range(len(out)):
        value = values[lane]
        is_code = 0 <= value < missing and value == np.uint32(value)
        out[lane] = np.uint32(value) if is_code else missing


@inlined
def _compare(values: NDArray, edges: NDArray, n_edges: int, ranks: NDArray) -> None:
    """Bisects eight edges at a time, by choices that vectorise. Infinity follows the last."""
    for start in range(0, n_edges, 8):
        some = edges[start:]
        a, b, c, d, e, f, g, h = (
            some[0],
            some[1],
            some[2],
            some[3],
            some[4],
            some[5],
            some[6],
            some[7],
        )
        for lane in range(len(ranks)):
            value = values[lane]
            past_half = d < value
            low, middle, high = (e, f, g) if past_half else (a, b, c)
            past_quarter = middle < value
            last = high if past_quarter else low
            ranks[lane] += 4 * past_half + 2 * past_quarter + (last < value) + (h < value)


@inlined
def _search(values: NDArray, pivots: NDArray, starts: NDArray, ranks: NDArray) -> None:
    for start in starts:
        if start >= 0:
            for lane in range(len(ranks)):
                before = BLOCK * np.int64(ranks[lane])
                ranks[lane] = before + count_below(pivots, start + before, values[lane])


@subroutine
def holds(codes: NDArray, start: int, stop: int, code: int) -> bool:
    """Whether the ascending `codes[start:stop]` hold `code`."""
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if codes[middle] <= code else (start, middle)
    return start < stop and codes[start] == code
