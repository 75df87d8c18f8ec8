"""Margins of rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.bins import GROUP, as_rows, bin_rows, holds
from tfx_boost.model.ensemble import LEAF, Ensemble, once_per_ensemble
from tfx_boost.model.routing import Routing, route
from tfx_boost.model.sweep import LANES, plan_sweep, sweep
from tfx_boost.runtime.jit import kernel, subroutine
from tfx_boost.runtime.threads import run_ranges

_LEAST_SWEPT_ROWS = 128
"""Fewer rows are quicker to follow down the trees one by one."""

Node = np.uint32
"""Unsigned, as Numba tests a signed index for wrap-around at each use."""


def predict_margins(
    ensemble: Ensemble, X: ArrayLike, offset: ArrayLike | None = None, n_threads: int | None = None
) -> NDArray[np.float64]:
    """The margins of `X`, shape (rows, outputs). `offset` has one value for each row."""
    rows = as_rows(ensemble, X)
    margins = np.empty((rows.shape[0], ensemble.n_outputs))
    margins[:] = ensemble.base_margin
    if offset is not None:
        if np.shape(offset) != (rows.shape[0],):
            raise DataError(f"{rows.shape[0]} rows came with offsets of shape {np.shape(offset)}.")
        margins += np.asarray(offset)[:, None]

    def predict(start: int, stop: int) -> None:
        some, outputs = rows[start:stop], ensemble.tree_output
        if stop - start >= _LEAST_SWEPT_ROWS and (values := _values_by_place(ensemble)):
            places = sweep(ensemble, bin_rows(route(ensemble), some))
            _add_values(places, *values, outputs, margins[start:stop])
        else:
            leaves, starts = find_leaves(ensemble, some), np.zeros(len(outputs), np.int64)
            _add_values(leaves, ensemble.value, starts, outputs, margins[start:stop])

    run_ranges(predict, rows.shape[0], rows_per_task(ensemble), n_threads)
    return margins


@once_per_ensemble
def rows_per_task(ensemble: Ensemble) -> int:
    """Enough rows to repay loading each tree into the cache, and few enough to stay in it."""
    n_trees, n_slots = max(ensemble.n_trees, 1), len(route(ensemble).columns)
    wanted = min(max(4 * len(ensemble.feature) // n_trees, 2048), 16384)
    return LANES * max(1, min(wanted, (1 << 22) // n_trees, (1 << 18) // (n_slots + 1)) // LANES)


def find_leaves(ensemble: Ensemble, rows: NDArray) -> NDArray[np.uint32]:
    """The node at which each row ends in each tree, shape (trees, rows and some padding)."""
    routing = route(ensemble)
    bins = bin_rows(routing, rows)
    n_rows, tables = rows.shape[0], (routing.nodes, routing.goes_left)
    leaves = np.empty((ensemble.n_trees, 1 if n_rows == 1 else -(-n_rows // 8) * 8), np.uint32)
    if n_rows == 1:
        _walk_one(bins.ravel(), *tables, routing.depth, leaves.ravel())
    elif n_rows < _LEAST_SWEPT_ROWS:
        leaves[:] = np.arange(ensemble.n_trees)[:, None]
        _walk(bins.ravel(), bins.shape[1], *tables, routing.depth, leaves)
    else:
        plan = plan_sweep(ensemble)
        _resume(sweep(ensemble, bins), routing.position[plan.ends], plan.end_start, leaves)
        _walk(bins.ravel(), bins.shape[1], *tables, plan.depth_left, leaves)
    if len(routing.searched):
        sets = ensemble.missing_left, ensemble.category_start, ensemble.categories
        _finish_by_search(bins, routing, ensemble.feature, ensemble.right, sets, leaves)
    return leaves


@once_per_ensemble
def _values_by_place(ensemble: Ensemble) -> tuple[NDArray, NDArray] | None:
    """The leaves' values and where each tree's start, if a sweep takes all rows to their leaves."""
    plan = plan_sweep(ensemble)
    return None if plan.depth_left.any() else (ensemble.value[plan.ends], plan.end_start)


@kernel
def _resume(places: NDArray, ends: NDArray, end_start: NDArray, nodes: NDArray) -> None:
    for tree in range(len(nodes)):
        own = ends[end_start[tree] :]
        for row in range(nodes.shape[1]):
            nodes[tree, row] = own[places[tree, row]]


@subroutine
def _step(nodes: NDArray, goes_left: NDArray, bins: NDArray, node: Node, lane: np.uint64) -> Node:
    """The node after `node`, for the row whose first bin is at `lane` of the flat `bins`."""
    record = nodes[node]
    entry = np.uint64(record.offset) + bins[lane + record.slot * np.uint64(GROUP)]
    return np.uint32(record.right + goes_left[entry])


@kernel
def _walk_one(
    bins: NDArray, nodes: NDArray, goes_left: NDArray, depth: NDArray, leaves: NDArray
) -> None:
    """Take one row down all trees, a level at a time, so that their loads overlap."""
    deepest = 0
    for tree in range(len(leaves)):
        leaves[tree], deepest = tree, max(deepest, depth[tree])
    for _ in range(deepest):
        for tree in range(len(leaves)):
            leaves[tree] = _step(nodes, goes_left, bins, leaves[tree], np.uint64(0))
    for tree in range(len(leaves)):
        leaves[tree] = nodes[leaves[tree]].source


@kernel
def _walk(
    bins: NDArray, n_slots: int, nodes: NDArray, goes_left: NDArray, depth: NDArray, leaves: NDArray
) -> None:
    """Take the rows from their nodes in `leaves` down `depth` more levels, to their leaves.

    Eight go in step, as each step waits on three loads in a row.
    """
    for tree in range(len(depth)):
        at = leaves[tree]
        for row in range(0, len(at), 8):
            lane = np.uint64(row // GROUP * GROUP * n_slots + row % GROUP)
            a, b, c, d = at[row], at[row + 1], at[row + 2], at[row + 3]
            e, f, g, h = at[row + 4], at[row + 5], at[row + 6], at[row + 7]
            before = np.uint32(0)
            for level in range(depth[tree]):
                a = _step(nodes, goes_left, bins, a, lane)
                b = _step(nodes, goes_left, bins, b, lane + np.uint64(1))
                c = _step(nodes, goes_left, bins, c, lane + np.uint64(2))
                d = _step(nodes, goes_left, bins, d, lane + np.uint64(3))
                e = _step(nodes, goes_left, bins, e, lane + np.uint64(4))
                f = _step(nodes, goes_left, bins, f, lane + np.uint64(5))
                g = _step(nodes, goes_left, bins, g, lane + np.uint64(6))
                h = _step(nodes, goes_left, bins, h, lane + np.uint64(7))
                if level >= 6:
                    # A step never lowers a node's number, so if the sum stays, all are done.
                    after = np.uint32(a + b + c + d + e + f + g + h)
                    if after == before:
                        break
                    before = after
            for index, node in enumerate((a, b, c, d, e, f, g, h)):
                at[np.uint64(row + index)] = nodes[node].source


@kernel
def _finish_by_search(
    bins: NDArray, routing: Routing, feature: NDArray, right: NDArray, sets: tuple, leaves: NDArray
) -> None:
    """Take on the rows that stopped at a split whose set is not in the table."""
    nodes, position, (missing_left, starts, categories) = routing.nodes, routing.position, sets
    for tree in range(len(leaves)):
        for row in range(leaves.shape[1]):
            while feature[leaves[tree, row]] != LEAF:
                source = leaves[tree, row]
                node = nodes[position[source]]
                code = bins[row // GROUP, node.slot, row % GROUP]
                if node.right != position[source]:
                    is_left = routing.goes_left[node.offset + code] > 0
                elif code == routing.missing_bin[node.slot]:
                    is_left = missing_left[source]
                else:
                    is_left = holds(categories, starts[source], starts[source + 1], code)
                leaves[tree, row] = nodes[position[right[source]] + is_left].source


@kernel
def _add_values(
    leaves: NDArray, value: NDArray, starts: NDArray, tree_output: NDArray, margins: NDArray
) -> None:
    """Add the trees in order. Each one's `leaves` count from its entry of `starts`."""
    done = len(leaves) // 4 * 4 if margins.shape[1] == 1 else 0
    for tree in range(0, done, 4):  # Four at a time, so that the sum stays in a register.
        a, b = value[starts[tree] :], value[starts[tree + 1] :]
        c, d = value[starts[tree + 2] :], value[starts[tree + 3] :]
        for row in range(len(margins)):
            margin = margins[row, 0] + a[leaves[tree, row], 0] + b[leaves[tree + 1, row], 0]
            margins[row, 0] = margin + c[leaves[tree + 2, row], 0] + d[leaves[tree + 3, row], 0]
    for tree in range(done, len(leaves)):
        own = value[starts[tree] :]
        if value.shape[1] == 1:
            output = np.uint64(tree_output[tree])
            for row in range(len(margins)):
                margins[row, output] += own[leaves[tree, row], 0]
        else:
            for row in range(len(margins)):
                for index in range(value.shape[1]):
                    margins[row, index] += own[leaves[tree, row], index]
