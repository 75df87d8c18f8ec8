"""An Ensemble's splits, laid out for SHAP in TensorFlow ops: in blocks of trees, level by level."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.routing import route
from tfx_boost.model.shap_plan import plan_shap

VALUES_PER_BLOCK = 1 << 15
"""Splits times quadrature points. A block is explained at once, so this bounds the memory."""
MAX_DEPTH = 100
"""Each level has ops of its own, which take time to trace, to save and to load."""
MAX_VALUES_PER_ROW = 1 << 25
"""About half a second."""
MAX_BYTES = 1 << 28
"""A server holds these tables beside those of `predict`, whether or not it is asked to explain."""
MAX_CONDITIONS_PER_SPLIT = 16
_BYTES_PER_SPLIT = 64

Floats = NDArray[np.float64]
Integers = NDArray[np.integer]


class TooLargeError(Exception):
    """Says which limit an Ensemble exceeds."""


class Splits(NamedTuple):
    """By block, and then by level."""

    share: Floats
    kept: Floats
    credited: Integers
    """The split's slot, and its own number."""
    place: Integers
    """Among the children of the level above, where the left ones come before the right ones."""


class Conditions(NamedTuple):
    """What each split asks of a row: its own test, and those above it on the same feature."""

    pairs: Integers
    """A split, and an outcome: a test going left or, after all of those, a test going right."""
    weight: Integers
    """1 for the split's own left, and 2 for an outcome that leads away from the split."""


class Points(NamedTuple):
    """Each block's quadrature."""

    odds: Floats
    """`(1 - t) / t`, so that `t / known` is `1 / (1 + kept * odds)`."""
    weights: Floats
    """Divided by `t**2`."""


class ShapTables(NamedTuple):
    """Splits and tests are numbered from the start of their block."""

    splits: Splits
    tests: Integers
    """For each distinct test of a block, a node of the Routing that makes it."""
    conditions: Conditions
    points: Points
    starts: Integers
    """Shape (blocks + 1, 4). Where each block begins in the four above."""
    leaves: Floats
    """Shape (1 or outputs, children), by level and place. A child that is a split has zeros."""
    level_sizes: Integers
    """Shape (blocks, levels)."""
    outputs: Integers
    """The first output that each block adds to."""


def shap_tables(ensemble: Ensemble) -> ShapTables:
    """The Ensemble must have a split. Beyond the limits above, this raises TooLargeError."""
    routing, plan = route(ensemble), plan_shap(ensemble)
    _check_size(ensemble)
    tree_block, outputs, n_points = _blocks(ensemble)
    blocks = np.arange(len(outputs) + 1)

    is_inner = ensemble.feature != LEAF
    levels = [nodes[is_inner[nodes]] for nodes in ensemble.levels()][:-1]
    nodes = np.concatenate(levels)
    level = np.repeat(np.arange(len(levels)), [len(it) for it in levels])
    stage = tree_block[ensemble.tree_of_node()[nodes]] * len(levels) + level
    nodes, stage = nodes[np.argsort(stage, kind="stable")], np.sort(stage, kind="stable")
    sizes = np.bincount(stage, minlength=len(outputs) * len(levels))
    stage_start, block = (np.cumsum(sizes) - sizes)[stage], stage // len(levels)
    split_start, index = np.searchsorted(block, blocks), np.arange(len(nodes))
    number = index - split_start[block]

    place = np.zeros(len(is_inner), np.int64)
    leaves = np.empty((2 * len(nodes), ensemble.value.shape[1]))
    for side, children in enumerate((ensemble.left[nodes], ensemble.right[nodes])):
        place[children] = index - stage_start + side * sizes[stage]
        values = np.where(is_inner[children, None], 0, ensemble.value[children])
        leaves[2 * stage_start + place[children]] = values

    position = routing.position[nodes]
    slot, offset = (routing.nodes[name][position].astype(np.int64) for name in ("slot", "offset"))
    # Numeric splits with one slot and one offset are one test. Each set is a test of its own.
    key = np.where(routing.n_categories[slot] > 0, ~index, offset * len(routing.columns) + slot)
    key = block * len(nodes) + np.unique(key, return_inverse=True)[1]
    _, maker, test = np.unique(key, return_index=True, return_inverse=True)
    test_start = np.searchsorted(block[maker], blocks)
    split, asked, is_right = _conditions(ensemble, nodes)
    if len(split) > MAX_CONDITIONS_PER_SPLIT * len(nodes) + 10_000:
        raise TooLargeError("its paths split on one feature so often that its size would triple")
    outcome = (test - test_start[block])[asked] + is_right * np.diff(test_start)[block[asked]]

    described = plan.splits[(np.cumsum(is_inner) - 1)[nodes]]
    condition_start, point_start = np.searchsorted(split, split_start), np.cumsum([0, *n_points])
    return ShapTables(
        splits=Splits(
            share=described["share"][:, None, None].copy(),
            kept=described["kept"].copy(),
            credited=_narrow(np.column_stack([slot, number])),
            place=_narrow(place[nodes]),
        ),
        tests=_narrow(position[maker, None]),
        conditions=Conditions(
            _narrow(np.column_stack([number[split], outcome])), _narrow(1 + (asked != split))
        ),
        points=_quadratures(n_points),
        starts=np.column_stack([split_start, test_start, condition_start, point_start]).astype(
            np.int32
        ),
        leaves=leaves.T.copy(),
        level_sizes=sizes.reshape(len(outputs), len(levels)).astype(np.int32),
        outputs=outputs,
    )


def _check_size(ensemble: Ensemble) -> None:
    depth, n_splits = route(ensemble).depth.max(), np.diff(ensemble.tree_start) // 2
    if depth > MAX_DEPTH:
        raise TooLargeError(f"it has a tree of depth {depth}, and the limit is {MAX_DEPTH}")
    values = np.bincount(ensemble.tree_output, n_splits * plan_shap(ensemble).n_points).max()
    n_bytes = n_splits.sum() * _BYTES_PER_SPLIT + ensemble.value.nbytes
    if (excess := max(values / MAX_VALUES_PER_ROW, n_bytes / MAX_BYTES)) > 1:
        total = n_splits.sum()
        raise TooLargeError(
            f"it has {total:,} splits, and the limit for such trees is {int(total / excess):,}"
        )


def _blocks(ensemble: Ensemble) -> tuple[Integers, Integers, Integers]:
    """The block of each tree that has a split, and each block's first output and points.

    Trees that need the same number of points stay together, as a block takes its trees' most.
    """
    n_points, n_splits = plan_shap(ensemble).n_points, np.diff(ensemble.tree_start) // 2
    trees = np.lexsort((n_points, ensemble.tree_output))
    trees = trees[n_splits[trees] > 0]
    output, sizes = ensemble.tree_output[trees], (n_points * n_splits)[trees]
    before = np.cumsum(sizes) - sizes
    part = (before - before[np.searchsorted(output, output)]) // VALUES_PER_BLOCK
    is_last = np.append((np.diff(output) > 0) | (np.diff(part) > 0), True)
    tree_block = np.zeros(ensemble.n_trees, np.int64)
    tree_block[trees] = np.cumsum(is_last) - is_last
    return tree_block, output[is_last], n_points[trees[is_last]]


def _conditions(ensemble: Ensemble, nodes: Integers) -> tuple[Integers, ...]:
    """Ascending splits, the split whose test each asks about, and whether about its right.

    All are places in `nodes`.
    """
    index, feature = np.arange(len(nodes)), ensemble.feature[nodes]
    parent = ensemble.parents(nodes)
    found = [(index, index, np.zeros(len(nodes), bool))]
    split, below = index, nodes
    while (has_parent := parent[below] != LEAF).any():
        split, below = split[has_parent], below[has_parent]
        above = parent[below]
        is_same, is_left = feature[above] == feature[split], ensemble.left[nodes[above]] == below
        found.append((split[is_same], above[is_same], is_left[is_same]))
        below = nodes[above]
    columns = [np.concatenate(column) for column in zip(*found, strict=True)]
    order = np.argsort(columns[0], kind="stable")
    return tuple(column[order] for column in columns)


def _quadratures(n_points: Integers) -> Points:
    rules = {count: np.polynomial.legendre.leggauss(count) for count in set(n_points)}
    points, weights = np.concatenate([rules[count] for count in n_points], axis=1)[:, :, None]
    t = (points + 1) / 2
    return Points((1 - t) / t, weights / 2 / t**2)


def _narrow(values: Integers) -> Integers:
    """In the smallest signed type, since TensorFlow stores `uint16` one number at a time."""
    return values.astype(np.min_scalar_type(-1 - int(values.max())))
