"""Rows as the bins of a Routing, in groups that a kernel takes together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.matrices import as_dense, is_sparse
from tfx_boost.model.routing import Routing
from tfx_boost.runtime.jit import BLOCK, count_below, kernel, subroutine

GROUP = 64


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
    tables = routing.n_categories, pivots, routing.pivot_start, routing.missing_bin
    _fill_bins(values, firsts, stride, rows.shape[0], *tables, bins)
    return bins


@kernel
def _fill_bins(
    values: NDArray,
    firsts: NDArray,
    stride: int,
    n_rows: int,
    n_categories: NDArray,
    pivots: NDArray,
    pivot_start: NDArray,
    missing_bin: NDArray,
    bins: NDArray,
) -> None:
    """A slot's `values` begin at its entry of `firsts`, and are `stride` apart."""
    for group in range(len(bins)):
        width = min(GROUP, n_rows - group * GROUP)
        for slot in range(len(firsts)):
            column, out = values[firsts[slot] + group * GROUP * stride :], bins[group, slot]
            missing = np.uint32(missing_bin[slot])
            for lane in range(width if n_categories[slot] else 0):
                value = column[np.uint64(lane * stride)]
                is_code = 0 <= value < missing and value == np.uint32(value)
                out[lane] = np.uint32(value) if is_code else missing
            for level in range(pivot_start.shape[1]):
                start, is_last = pivot_start[slot, level], level == pivot_start.shape[1] - 1
                for lane in range(width if start >= 0 else 0):
                    value, before = column[np.uint64(lane * stride)], BLOCK * np.int64(out[lane])
                    rank = before + count_below(pivots, start + before, value)
                    out[lane] = missing if is_last & (value != value) else rank


@subroutine
def holds(codes: NDArray, start: int, stop: int, code: int) -> bool:
    """Whether the ascending `codes[start:stop]` hold `code`."""
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if codes[middle] <= code else (start, middle)
    return start < stop and codes[start] == code
