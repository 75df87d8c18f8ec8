"""The step that TreeSHAP's kernel adds at each split to credit pairs of features.

A pair's interaction is the integral of the change in one feature's credit from knowing the other.
A split's credit depends on a feature above it only through `reach`, which has the factor
`t * passed + kept * (1 - t)` for that feature. So, with `known` as in `tree_shap.py`,

    the pair's credit  =  the split's credit * (passed / known - 1) / (1 - t)

for each other feature on the path. A split costs its depth, whatever the table's width.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.ensemble import LEAF, Ensemble, once_per_ensemble
from tfx_boost.model.routing import route
from tfx_boost.model.shap_plan import LEFT, ShapPlan, plan_shap
from tfx_boost.runtime.jit import inlined

_STEPS_TO_STORE = 30


class PairPlan(NamedTuple):
    slots: NDArray[np.int64]
    """Shape (2, pairs). Each slot with itself, in order, then the slots that share a path."""
    start: NDArray[np.int64]
    """Where each split's entries begin in `with_ancestor`."""
    with_ancestor: NDArray[np.int32]
    """The pair that a split makes with each split above it, from the root down."""


class PairWork(NamedTuple):
    """One thread's arrays, with the plan's."""

    start: NDArray
    with_ancestor: NDArray
    trees: NDArray
    """In the order of their outputs, so that one output's pairs stay in the cache."""
    path: NDArray
    """By depth, the split that is being visited."""
    inverse: NDArray
    """By level and point, `1 / known` for the feature of the split above."""
    credited_at: NDArray
    """By slot, the last visit at which it got a pair's credit. One more entry counts the visits."""
    shares: NDArray
    """By point and row, the split's credit over `1 - t`. The last row is their sum."""


@once_per_ensemble
def plan_pairs(ensemble: Ensemble) -> PairPlan:
    import pyarrow as pa  # It numbers distinct keys by hashing, ten times as fast as a sort.

    splits, n_slots = plan_shap(ensemble).splits, len(route(ensemble).columns)
    slot, depth = splits["slot"].astype(np.int64), splits["level"].astype(np.int64) // 2
    inner = np.flatnonzero(ensemble.feature != LEAF)
    parent = ensemble.parents(inner)[inner]

    start = n_slots + np.cumsum(depth) - depth
    keys = np.empty(n_slots + depth.sum(), np.int64)
    keys[:n_slots] = np.arange(n_slots) * (n_slots + 1)
    below = above = np.arange(len(splits))
    while (has_parent := parent[above] != LEAF).any():
        below, above = below[has_parent], parent[above[has_parent]]
        low, high = np.minimum(slot[below], slot[above]), np.maximum(slot[below], slot[above])
        keys[start[below] + depth[above]] = low * n_slots + high
    coded = pa.array(keys).dictionary_encode()
    slots = np.array(np.divmod(coded.dictionary.to_numpy(), n_slots))
    return PairPlan(slots, start, coded.indices.to_numpy())


def steps_for_a_row(ensemble: Ensemble) -> int:
    """About how many multiply-adds a row's pairs take. It is known without their plan."""
    plan, is_inner = plan_shap(ensemble), ensemble.feature != LEAF
    depth = plan.splits["level"].astype(np.int64) // 2
    n_outputs = np.isnan(plan.constant[is_inner]).sum(axis=1)
    n_points = plan.n_points[ensemble.tree_of_node()[is_inner]]
    most_pairs = min(depth.sum(), len(route(ensemble).columns) ** 2 // 2)
    return int((depth * n_points) @ n_outputs + _STEPS_TO_STORE * most_pairs * ensemble.n_outputs)


@inlined
def enter_split(index: int, plan: ShapPlan, points: NDArray, count: Any, pairs: PairWork) -> None:
    """Put the split on the path, and fill `inverse` for the step down to it."""
    level = plan.splits[index].level
    pairs.path[level // 2] = index
    if level:
        parent = plan.splits[pairs.path[level // 2 - 1]]
        kept = parent.kept * (parent.share if level % 2 == LEFT else 1 - parent.share)
        for point in range(count):
            pairs.inverse[level, point] = 1 / (points[point] + kept * (1 - points[point]))


@inlined
def credit_pairs(
    split: Any,
    width: int,
    count: Any,
    plan: ShapPlan,
    points: NDArray,
    tree: int,
    work: Any,
    pairs: PairWork,
) -> None:
    """Credit the pairs that the split makes, once its children's `expected` are filled."""
    passed, pull, reach, expected, credit, factors = work
    level, stride, shares = split.level, np.uint64(len(points)), pairs.shares
    here, left, right = level * stride, split.below * stride, split.below * stride + stride
    for index in range(plan.constant.shape[1] if level else 0):
        on_left, on_right = plan.constant[split.left, index], plan.constant[split.right, index]
        if on_left == on_right:
            continue
        base = np.uint64(index * len(reach))
        for row in range(width):
            shares[stride, row] = 0
        for point in range(count):
            scale = factors[level, point, 1] / (1 - points[point])
            for row in range(width):
                gap = on_left - on_right
                if np.isnan(on_left - on_right):
                    gap = expected[base + left + point, row] - expected[base + right + point, row]
                shares[point, row] = scale * gap * pull[level, row] * reach[here + point, row]
                shares[stride, row] += shares[point, row]

        # Upwards, since the nearest split on a feature knows of all those before it.
        visit = pairs.credited_at[split.slot] = pairs.credited_at[-1] = pairs.credited_at[-1] + 1
        entries = pairs.start[pairs.path[level // 2]]
        for depth in range(level // 2 - 1, -1, -1):
            slot = plan.splits[pairs.path[depth]].slot
            if pairs.credited_at[slot] == visit:
                continue
            pairs.credited_at[slot] = visit
            under, pair = (
                plan.splits[pairs.path[depth + 1]].level,
                pairs.with_ancestor[entries + depth],
            )
            output = np.uint64(pair * len(plan.base) + plan.tree_output[tree] + index)
            # Two points at a time, to halve the passes. An odd count's first point goes alone.
            odd = count & np.uint64(1)
            alone = pairs.inverse[under, 0] * odd
            for row in range(width):
                gained = passed[under, row] * alone * shares[0, row]
                credit[output, row] += gained - shares[stride, row]
            for half in range(count // np.uint64(2)):
                point = odd + half + half
                after = point + np.uint64(1)
                one, other = pairs.inverse[under, point], pairs.inverse[under, after]
                for row in range(width):
                    both = one * shares[point, row] + other * shares[after, row]
                    credit[output, row] += passed[under, row] * both
