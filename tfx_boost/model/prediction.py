"""Margins of rows."""

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.bins import GROUP, as_rows, bin_rows, holds
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.routing import route
from tfx_boost.model.threads import run_ranges

Index = np.uint64
"""Numba tests a signed index for wrap-around at each use."""


def predict_margins(
    ensemble: Ensemble, X: ArrayLike, offset: ArrayLike | None = None, n_threads: int | None = None
) -> NDArray[np.float64]:
    """The margins of `X`, shape (rows, outputs). `offset` has one value for each row."""
    rows = as_rows(ensemble, X)
    margins = np.tile(ensemble.base_margin, (len(rows), 1))
    if offset is not None:
        if np.shape(offset) != (len(rows),):
            raise DataError(f"{len(rows)} rows came with offsets of shape {np.shape(offset)}.")
        margins += np.asarray(offset)[:, None]

    def predict(start: int, stop: int) -> None:
        leaves = find_leaves(ensemble, rows[start:stop])
        _add_values(leaves, ensemble.value, ensemble.tree_output, margins[start:stop])

    run_ranges(predict, len(rows), rows_per_task(ensemble), n_threads)
    return margins


def rows_per_task(ensemble: Ensemble) -> int:
    """Enough rows to repay loading each tree into the cache, and few enough to stay in it."""
    route(ensemble)  # Built here once, not by each thread.
    n_trees = max(ensemble.n_trees, 1)
    wanted = min(max(4 * len(ensemble.feature) // n_trees, 1024), 16384)
    return GROUP * max(1, min(wanted, (1 << 22) // max(n_trees, len(ensemble.features))) // GROUP)


def find_leaves(ensemble: Ensemble, rows: NDArray) -> NDArray[np.uint32]:
    """The node at which each row ends in each tree, shape (trees, rows rounded up to 8)."""
    routing = route(ensemble)
    bins = bin_rows(routing, rows)
    leaves = np.empty((ensemble.n_trees, -(-len(rows) // 8) * 8), np.uint32)
    _walk(bins.ravel(), bins.shape[1], routing.nodes, routing.goes_left, routing.depth, leaves)
    if len(routing.searched):
        _finish_by_search(
            bins,
            routing.nodes,
            routing.goes_left,
            routing.position,
            routing.missing_bin,
            ensemble.feature,
            ensemble.missing_left,
            ensemble.right,
            ensemble.category_start,
            ensemble.categories,
            leaves,
        )
    return leaves


@njit(cache=True, nogil=True)
def _step(nodes: NDArray, goes_left: NDArray, bins: NDArray, node: Index, lane: Index) -> Index:
    """The node after `node`, for the row whose first bin is at `lane` of the flat `bins`."""
    record = nodes[node]
    entry = np.uint64(record.offset) + bins[lane + record.slot * np.uint64(GROUP)]
    return np.uint64(record.right) + goes_left[entry]


@njit(cache=True, nogil=True)
def _walk(
    bins: NDArray, n_slots: int, nodes: NDArray, goes_left: NDArray, depth: NDArray, leaves: NDArray
) -> None:
    """Take eight rows down a tree in step, as each step waits on three loads in a row."""
    for tree in range(len(depth)):
        for row in range(0, leaves.shape[1], 8):
            lane = np.uint64(row // GROUP * GROUP * n_slots + row % GROUP)
            a = b = c = d = e = f = g = h = np.uint64(tree)
            before = np.uint64(0)
            for level in range(depth[tree]):
                a = _step(nodes, goes_left, bins, a, lane)
                b = _step(nodes, goes_left, bins, b, lane + np.uint64(1))
                c = _step(nodes, goes_left, bins, c, lane + np.uint64(2))
                d = _step(nodes, goes_left, bins, d, lane + np.uint64(3))
                e = _step(nodes, goes_left, bins, e, lane + np.uint64(4))
                f = _step(nodes, goes_left, bins, f, lane + np.uint64(5))
                g = _step(nodes, goes_left, bins, g, lane + np.uint64(6))
                h = _step(nodes, goes_left, bins, h, lane + np.uint64(7))
                if level >= 8:
                    # Children have higher numbers, so an unchanged sum means that all are done.
                    after = a + b + c + d + e + f + g + h
                    if after == before:
                        break
                    before = after
            for index, node in enumerate((a, b, c, d, e, f, g, h)):
                leaves[tree, np.uint64(row + index)] = nodes[node].source


@njit(cache=True, nogil=True)
def _finish_by_search(
    bins: NDArray,
    nodes: NDArray,
    goes_left: NDArray,
    position: NDArray,
    missing_bin: NDArray,
    feature: NDArray,
    missing_left: NDArray,
    right: NDArray,
    category_start: NDArray,
    categories: NDArray,
    leaves: NDArray,
) -> None:
    """Take on the rows that stopped at a split whose set is not in the table."""
    for tree in range(len(leaves)):
        for row in range(leaves.shape[1]):
            while feature[leaves[tree, row]] != LEAF:
                source = leaves[tree, row]
                node = nodes[position[source]]
                code = bins[row // GROUP, node.slot, row % GROUP]
                if node.right != position[source]:
                    is_left = goes_left[node.offset + code] > 0
                elif code == missing_bin[node.slot]:
                    is_left = missing_left[source]
                else:
                    is_left = holds(
                        categories, category_start[source], category_start[source + 1], code
                    )
                leaves[tree, row] = nodes[position[right[source]] + is_left].source


@njit(cache=True, nogil=True)
def _add_values(leaves: NDArray, value: NDArray, tree_output: NDArray, margins: NDArray) -> None:
    for tree in range(len(leaves)):
        if value.shape[1] == 1:
            output = np.uint64(tree_output[tree])
            for row in range(len(margins)):
                margins[row, output] += value[leaves[tree, row], 0]
        else:
            for row in range(len(margins)):
                for index in range(value.shape[1]):
                    margins[row, index] += value[leaves[tree, row], index]
