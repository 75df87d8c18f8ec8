"""An Ensemble's splits as table look-ups, for prediction, SHAP and the TensorFlow graph.

Each feature value becomes a bin: a category's code, or a number's rank among the feature's
thresholds. Any split is then `goes_left[node's offset + bin]`, with no branch on its kind or on
missing values. A categorical split has its own stretch of that table. Numeric splits share one
of two step functions, and a split's offset slides the step to its threshold:

    missing goes right:  1 1 1 1 | 0 0 0 0 | 0 0 0 0
    missing goes left:   1 1 1 1 | 0 0 0 0 | 1 1 1 1
                         bins fall in here   the missing bin falls in here
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.checks import check_ensemble
from tfx_boost.model.ensemble import LEAF, Ensemble, once_per_ensemble
from tfx_boost.runtime.jit import BLOCK, aligned_zeros, kernel

MAX_TABLE_BYTES = 1 << 27
"""Category sets that do not fit, the least visited ones, are searched instead."""

_NODE = np.dtype([(name, np.uint32) for name in ("slot", "offset", "right", "source")])


class Routing(NamedTuple):
    """The tables of one Ensemble. A slot is a feature that some node splits on."""

    columns: NDArray[np.int64]
    """Each slot's feature."""
    n_categories: NDArray[np.int64]
    edge_start: NDArray[np.int64]
    edges: NDArray[np.float64]
    """Each numeric slot's distinct thresholds, ascending."""
    pivots: NDArray[np.float64]
    """The edges as search trees: a level holds every `BLOCK`-th of the one below, then infinity."""
    narrow_pivots: NDArray[np.float32]
    """Rounded down, so that float32 values fall on the same sides of them."""
    pivot_start: NDArray[np.int64]
    """Shape (slots, levels), the top level first. -1 for one that a slot does without."""
    missing_bin: NDArray[np.int64]
    step: int
    """The length of each third of a step function: more than any slot has thresholds."""

    nodes: NDArray
    """Records of `slot`, `offset`, `right`, and `source`, the node's index in the Ensemble.

    Node `t` is the root of tree `t`, and a row moves on to node `right + goes_left[...]`. A leaf
    leads back to itself, and so does a split whose set must be searched.
    """
    goes_left: NDArray[np.uint8]
    position: NDArray[np.int64]
    """For each of the Ensemble's nodes, its index in `nodes`."""
    searched: NDArray[np.int64]
    """The Ensemble's nodes whose sets are not in the table."""
    depth: NDArray[np.int64]
    """Each tree's longest path."""

    def last_left_bin(self, offset: NDArray[np.integer]) -> NDArray[np.int64]:
        """The rank of the threshold of numeric splits with these offsets."""
        return self.step - 1 - offset.astype(np.int64) % self.step


@once_per_ensemble
def route(ensemble: Ensemble) -> Routing:
    """Check `ensemble` and build its tables."""
    check_ensemble(ensemble)
    inner = np.flatnonzero(ensemble.feature != LEAF)
    columns = np.flatnonzero(np.bincount(ensemble.feature[inner], minlength=1))
    slot = np.searchsorted(columns, ensemble.feature[inner])
    n_categories = np.array([ensemble.features[c].n_categories for c in columns], np.int64)
    n_codes = n_categories[slot]
    numeric, categorical = inner[n_codes == 0], inner[n_codes > 0]

    edges, edge_start, rank = _rank(ensemble.threshold[numeric], slot[n_codes == 0], len(columns))
    step = int(np.diff(edge_start).max(initial=0)) + 1
    missing_bin = np.where(n_categories > 0, n_categories, 2 * step)
    lengths = [step] * 6 + [missing_bin.max(initial=0) + 1]  # The final zeros are for leaves.
    steps = np.repeat(np.array([1, 0, 0, 1, 0, 1, 0], np.uint8), lengths)
    tabled, set_offset, table = _tabulate_sets(ensemble, categorical, n_codes[n_codes > 0], steps)

    source = np.empty(len(ensemble.feature), np.int64)
    source[: ensemble.n_trees] = ensemble.tree_start[:-1]
    source[ensemble.n_trees :: 2] = ensemble.right[inner]
    source[ensemble.n_trees + 1 :: 2] = ensemble.left[inner]
    position = np.empty_like(source)
    position[source] = np.arange(len(source))

    nodes = np.zeros(len(source), _NODE)
    nodes["offset"], nodes["right"], nodes["source"] = 6 * step, np.arange(len(source)), source
    nodes["slot"][position[inner]] = slot
    nodes["offset"][position[numeric]] = step - 1 - rank + 3 * step * ensemble.missing_left[numeric]
    nodes["offset"][position[tabled]] = set_offset
    looked_up = np.concatenate([numeric, tabled])
    nodes["right"][position[looked_up]] = position[ensemble.right[looked_up]]

    pivots, pivot_start = _search_trees(edges, edge_start)
    return Routing(
        columns=columns,
        n_categories=n_categories,
        edge_start=edge_start,
        edges=edges,
        pivots=_rounded_down(pivots, np.float64),
        narrow_pivots=_rounded_down(pivots, np.float32),
        pivot_start=pivot_start,
        missing_bin=missing_bin,
        step=step,
        nodes=nodes,
        goes_left=table,
        position=position,
        searched=np.setdiff1d(categorical, tabled),
        depth=_depths(ensemble),
    )


def _rank(
    thresholds: NDArray[np.float64], slot: NDArray[np.int64], n_slots: int
) -> tuple[NDArray[np.float64], NDArray[np.int64], NDArray[np.int64]]:
    """The distinct thresholds by slot, where each slot's begin, and each threshold's rank."""
    values, value_index = np.unique(thresholds, return_inverse=True)
    stride = len(values) + 1
    pairs, pair_index = np.unique(slot * stride + value_index, return_inverse=True)
    edge_start = np.searchsorted(pairs, np.arange(n_slots + 1) * stride)
    return values[pairs % stride], edge_start, pair_index - edge_start[slot]


def _search_trees(edges: NDArray, edge_start: NDArray) -> tuple[NDArray, NDArray[np.int64]]:
    levels: list[NDArray] = []
    n_edges, starts, spacing = np.diff(edge_start), [], 1
    while spacing <= n_edges.max(initial=1):
        n_pivots = n_edges // spacing
        lengths = (n_pivots > 0) * (n_pivots // BLOCK + 1) * BLOCK
        first, slot = np.cumsum(lengths) - lengths, np.repeat(np.arange(len(lengths)), lengths)
        rank = (np.arange(len(slot)) - first[slot] + 1) * spacing - 1
        is_edge = rank < n_edges[slot]
        starts.append(np.where(lengths, sum(map(len, levels)) + first, -1))
        levels.append(np.where(is_edge, edges[is_edge * (edge_start[slot] + rank)], np.inf))
        spacing *= BLOCK
    return np.concatenate(levels), np.column_stack(starts[::-1])


def _rounded_down(numbers: NDArray[np.float64], dtype: type) -> NDArray:
    rounded = aligned_zeros(numbers.shape, dtype)
    with np.errstate(over="ignore", under="ignore"):
        rounded[:] = numbers
        return np.nextafter(rounded, -np.inf, out=rounded, where=rounded > numbers)


def _tabulate_sets(
    ensemble: Ensemble, splits: NDArray[np.int64], n_codes: NDArray[np.int64], steps: NDArray
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.uint8]]:
    """The categorical splits that fit, their offsets, and the table with them after `steps`."""
    busiest = np.argsort(-ensemble.cover[splits], kind="stable")
    fitting = np.sort(busiest[np.cumsum(n_codes[busiest] + 1) <= MAX_TABLE_BYTES])
    tabled, widths = splits[fitting], n_codes[fitting] + 1
    offsets = len(steps) + np.cumsum(widths) - widths

    table = np.zeros(len(steps) + widths.sum(), np.uint8)
    table[: len(steps)] = steps
    table[offsets + widths - 1] = ensemble.missing_left[tabled]
    starts = ensemble.category_start
    _mark_sets(table, offsets, ensemble.categories, starts[tabled], starts[tabled + 1])
    return tabled, offsets, table


@kernel
def _mark_sets(
    table: NDArray, offsets: NDArray, codes: NDArray, starts: NDArray, stops: NDArray
) -> None:
    for index, offset in enumerate(offsets):
        for code in codes[starts[index] : stops[index]]:
            table[np.uint64(offset + code)] = 1


def _depths(ensemble: Ensemble) -> NDArray[np.int64]:
    level_of_node = np.empty(len(ensemble.feature), np.int64)
    for level, nodes in enumerate(ensemble.levels()):
        level_of_node[nodes] = level
    return np.maximum.reduceat(level_of_node, ensemble.tree_start[:-1])
