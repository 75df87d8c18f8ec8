"""Margins of rows."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.bins import GROUP, as_rows, bin_rows, holds
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.routing import Routing, route
from tfx_boost.runtime.jit import kernel, subroutine
from tfx_boost.runtime.threads import run_ranges

_SWEPT_LEVELS = 3
"""Down to here, testing every row at every split costs less than following each row."""

Node = np.uint32
"""Unsigned, as Numba tests a signed index for wrap-around at each use."""


def predict_margins(
    ensemble: Ensemble, X: ArrayLike, offset: ArrayLike | None = None, n_threads: int | None = None
) -> NDArray[np.float64]:
    """The margins of `X`, shape (rows, outputs). `offset` has one value for each row."""
    rows = as_rows(ensemble, X)
    margins = np.tile(ensemble.base_margin, (rows.shape[0], 1))
    if offset is not None:
        if np.shape(offset) != (rows.shape[0],):
            raise DataError(f"{rows.shape[0]} rows came with offsets of shape {np.shape(offset)}.")
        margins += np.asarray(offset)[:, None]

    def predict(start: int, stop: int) -> None:
        leaves = find_leaves(ensemble, rows[start:stop])
        _add_values(leaves, ensemble.value, ensemble.tree_output, margins[start:stop])

    run_ranges(predict, rows.shape[0], rows_per_task(ensemble), n_threads)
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
    leaves = np.empty((ensemble.n_trees, -(-rows.shape[0] // 8) * 8), np.uint32)
    swept = np.minimum(routing.numeric_depth, _SWEPT_LEVELS)
    _sweep(bins, routing.nodes, routing.step, swept, leaves)
    left_over = routing.depth - swept
    _walk(bins.ravel(), bins.shape[1], routing.nodes, routing.goes_left, left_over, leaves)
    if len(routing.searched):
        sets = ensemble.missing_left, ensemble.category_start, ensemble.categories
        _finish_by_search(bins, routing, ensemble.feature, ensemble.right, sets, leaves)
    return leaves


@kernel
def _sweep(bins: NDArray, nodes: NDArray, step: int, n_levels: NDArray, at: NDArray) -> None:
    """Set `at` to each row's node after each tree's first `n_levels`, in vector operations."""
    for tree in range(len(at)):
        for row in range(at.shape[1]):
            at[tree, row] = tree
        for level in range(n_levels[tree]):
            for turns in range(1 << level):
                index = np.uint32(tree)
                for turn in range(level):
                    below = nodes[index].right
                    index = np.uint32(below + (below != index) * (turns >> turn & 1))
                node = nodes[index]
                if node.right == index:
                    continue
                # The table's step function, spelt out.
                last = np.int32(step - 1 - node.offset % step)
                also = np.int32(2 * step if node.offset >= 3 * step else 0)
                slot, jump = node.slot, np.uint32(node.right - index)
                for group in range(len(bins)):
                    first = np.uint64(group * GROUP)
                    for lane in range(np.uint64(min(GROUP, at.shape[1] - group * GROUP))):
                        rank, now = np.int32(bins[group, slot, lane]), at[tree, first + lane]
                        step_down = np.uint32(jump + ((rank <= last) | (rank == also)))
                        # Written as a choice of nodes, this would be a slow masked store.
                        at[tree, first + lane] = now + step_down * (now == index)


@subroutine
def _step(nodes: NDArray, goes_left: NDArray, bins: NDArray, node: Node, lane: np.uint64) -> Node:
    """The node after `node`, for the row whose first bin is at `lane` of the flat `bins`."""
    record = nodes[node]
    entry = np.uint64(record.offset) + bins[lane + record.slot * np.uint64(GROUP)]
    return np.uint32(record.right + goes_left[entry])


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
