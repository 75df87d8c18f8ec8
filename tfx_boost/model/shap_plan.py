"""What TreeSHAP needs to know of an Ensemble, whatever the rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.ensemble import LEAF, Ensemble, once_per_ensemble
from tfx_boost.model.routing import route
from tfx_boost.runtime.jit import kernel

LEFT, RIGHT = 0, 1

# A level is a row of the kernel's scratch arrays: twice a node's depth, plus its side.
_SPLIT = np.dtype(
    [
        ("share", np.float64),  # Of the node's cover, how much goes left.
        ("kept", np.float64),  # The share that earlier splits on the same feature let through.
        ("start", np.int64),  # Where the set begins: in the table or, if searched, in `categories`.
        ("stop", np.int64),
        ("level", np.uint32),
        ("below", np.uint32),  # The left child's level.
        ("earlier", np.uint32),  # The level under the last split on the same feature, or 0.
        ("slot", np.uint32),
        ("left", np.uint32),
        ("right", np.uint32),
        ("last_left_bin", np.uint32),
        ("missing_bin", np.uint32),
        ("missing_left", np.bool_),
        ("is_numeric", np.bool_),
        ("is_searched", np.bool_),
        ("is_last", np.bool_),  # Both children are leaves.
    ],
    align=True,
)


class ShapPlan(NamedTuple):
    splits: NDArray
    """A record for each inner node."""
    tour: NDArray[np.int64]
    """Depth first: `index` enters a split, and `~index` leaves one that has splits below it."""
    tour_start: NDArray[np.int64]
    n_points: NDArray[np.int64]
    """How many quadrature points each tree needs."""
    constant: NDArray[np.float64]
    """By node, the value that all leaves below it share, or NaN. Where a forest's subtree lacks a
    class, nothing need be done for that class."""
    base: NDArray[np.float64]
    """The expected margin when no feature is known."""
    goes_left: NDArray[np.uint8]
    categories: NDArray[np.int32]
    tree_output: NDArray[np.int32]


@once_per_ensemble
def plan_shap(ensemble: Ensemble) -> ShapPlan:
    routing = route(ensemble)
    is_inner = ensemble.feature != LEAF
    inner = np.flatnonzero(is_inner)
    splits = _describe_splits(ensemble, inner)

    tour = np.empty(2 * len(inner), np.int64)
    tour_start = np.zeros(ensemble.n_trees + 1, np.int64)
    n_distinct = np.zeros(ensemble.n_trees, np.int64)
    arrival = np.ones(len(is_inner))
    _tour_trees(
        splits,
        np.where(is_inner, np.cumsum(is_inner) - 1, LEAF),
        ensemble.tree_start,
        np.empty((routing.depth.max(initial=0) + 1, 2), np.int64),
        tour,
        tour_start,
        n_distinct,
        arrival,
    )

    arrival[inner] = 0
    base = ensemble.base_margin.copy()
    node_output = ensemble.tree_output[ensemble.tree_of_node()]
    for index, values in enumerate(ensemble.value.T):
        base += np.bincount(node_output + index, arrival * values, ensemble.n_outputs)
    n_points = (n_distinct + 1) // 2
    tour = tour[: tour_start[-1]]
    shared = routing.goes_left, ensemble.categories, ensemble.tree_output
    return ShapPlan(splits, tour, tour_start, n_points, _constants(ensemble), base, *shared)


def _constants(ensemble: Ensemble) -> NDArray[np.float64]:
    constant = ensemble.value.copy()
    for level in reversed(list(ensemble.levels())):
        nodes = level[ensemble.feature[level] != LEAF]
        left, right = constant[ensemble.left[nodes]], constant[ensemble.right[nodes]]
        constant[nodes] = np.where(left == right, left, np.nan)
    return constant


def _describe_splits(ensemble: Ensemble, inner: NDArray[np.int64]) -> NDArray:
    """The fields that do not depend on the path to a split."""
    routing = route(ensemble)
    slot, offset = (routing.nodes[name][routing.position[inner]] for name in ("slot", "offset"))
    left, right = ensemble.left[inner], ensemble.right[inner]
    cover = ensemble.cover[left] + ensemble.cover[right]
    is_searched = np.isin(inner, routing.searched)

    splits = np.zeros(len(inner), _SPLIT)
    splits["share"] = np.divide(
        ensemble.cover[left], cover, out=np.full(len(inner), 0.5), where=cover > 0
    )
    splits["start"] = np.where(is_searched, ensemble.category_start[inner], offset)
    splits["stop"] = ensemble.category_start[inner + 1]
    splits["slot"], splits["left"], splits["right"] = slot, left, right
    splits["last_left_bin"] = routing.last_left_bin(offset)
    splits["missing_bin"] = routing.missing_bin[slot]
    splits["missing_left"] = ensemble.missing_left[inner]
    splits["is_numeric"] = routing.n_categories[slot] == 0
    splits["is_searched"] = is_searched
    splits["is_last"] = (ensemble.feature[left] == LEAF) & (ensemble.feature[right] == LEAF)
    return splits


@kernel
def _tour_trees(
    splits: NDArray,
    split_of_node: NDArray,
    tree_start: NDArray,
    path: NDArray,
    tour: NDArray,
    tour_start: NDArray,
    n_distinct: NDArray,
    arrival: NDArray,
) -> None:
    """Walk each tree depth first, and fill in what depends on the path.

    `n_distinct` gets the most features on one path, and `arrival` each node's share of its tree's
    cover. `path` is scratch: at each depth a split, and the side of it that is being visited.
    """
    length = 0
    for tree in range(len(n_distinct)):
        node, depth = tree_start[tree], 0
        while True:
            index = split_of_node[node]
            if index != LEAF:
                split, distinct = splits[index], 1
                split.level = 2 * depth + path[depth - 1, 1] if depth else 0
                split.below, split.kept = 2 * depth + 2, 1.0
                for above in range(depth):
                    ancestor, side = splits[path[above, 0]], path[above, 1]
                    distinct += ancestor.earlier == 0
                    if ancestor.slot == split.slot:
                        split.earlier = ancestor.below + side
                        split.kept *= ancestor.share if side == LEFT else 1 - ancestor.share
                n_distinct[tree] = max(n_distinct[tree], distinct - (split.earlier > 0))
                arrival[split.left] = arrival[node] * split.share
                arrival[split.right] = arrival[node] * (1 - split.share)
                tour[length], path[depth, 0], path[depth, 1] = index, index, LEFT
                length, depth, node = length + 1, depth + 1, np.int64(split.left)
                continue
            while depth and path[depth - 1, 1] == RIGHT:
                depth -= 1
                if not splits[path[depth, 0]].is_last:
                    tour[length] = ~path[depth, 0]
                    length += 1
            if not depth:
                break
            path[depth - 1, 1], node = RIGHT, np.int64(splits[path[depth - 1, 0]].right)
        tour_start[tree + 1] = length
