"""Rows as the bins of a Routing, in groups that a kernel takes together."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.matrices import as_dense, is_sparse
from tfx_boost.model.routing import Routing
from tfx_boost.runtime.jit import kernel, subroutine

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
    _fill_bins(
        np.ascontiguousarray(as_dense(rows.T[routing.columns]), np.float64),
        routing.n_categories,
        routing.edge_start,
        routing.edges,
        routing.missing_bin,
        bins,
    )
    return bins


@kernel
def _fill_bins(
    columns: NDArray,
    n_categories: NDArray,
    edge_start: NDArray,
    edges: NDArray,
    missing_bin: NDArray,
    bins: NDArray,
) -> None:
    for group in range(len(bins)):
        first, width = group * GROUP, min(GROUP, columns.shape[1] - group * GROUP)
        for slot in range(len(columns)):
            values, missing = columns[slot][first:], np.uint32(missing_bin[slot])
            if n_categories[slot]:
                for lane in range(width):
                    value = values[lane]
                    is_code = 0 <= value < missing and value == np.uint32(value)
                    bins[group, slot, lane] = np.uint32(value) if is_code else missing
                continue
            # A branch-free binary search, with the rows in step so that their loads overlap.
            remaining = edge_start[slot + 1] - edge_start[slot]
            while remaining > 0:
                half = np.uint32((remaining + 1) // 2)
                probe = np.uint64(edge_start[slot] + half - 1)
                for lane in range(width):
                    rank = bins[group, slot, lane]
                    bins[group, slot, lane] = rank + half * (edges[probe + rank] < values[lane])
                remaining -= half
            for lane in range(width):
                if np.isnan(values[lane]):
                    bins[group, slot, lane] = missing


@subroutine
def holds(codes: NDArray, start: int, stop: int, code: int) -> bool:
    """Whether the ascending `codes[start:stop]` hold `code`."""
    while stop - start > 1:
        middle = (start + stop) // 2
        start, stop = (middle, stop) if codes[middle] <= code else (start, middle)
    return start < stop and codes[start] == code
