"""Exact path-dependent TreeSHAP, in time linear in the size of a tree.

A Shapley value is the integral over `t` in [0, 1] of the change in the expected margin from
knowing a feature, when each other feature is known with probability `t`. That is a polynomial in
`t`, so Gauss-Legendre quadrature gives it exactly with half as many points as a path has features.

Take a split that sends a `share` of its cover left. Earlier splits on the same feature let a share
`kept` of the cover through, and let this row through if `passed`. With
`known = t + kept * (1 - t)` and `pull = passed * (goes_left - share)`,

    chance of going left  =  share + pull * t / known
    the feature's credit  =  pull * kept / known**2 * reach * (expected left - expected right)

where `reach` is the product of the chances from the root. So one pass down and up the tree serves
all features, and each of its steps is a vector operation across a group of rows.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.model.bins import GROUP, as_rows, bin_rows, holds
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.routing import route
from tfx_boost.model.shap_pairs import PairPlan, PairWork, credit_pairs, enter_split
from tfx_boost.model.shap_plan import ShapPlan, plan_shap
from tfx_boost.runtime.jit import aligned_zeros, inlined, kernel
from tfx_boost.runtime.threads import run_ranges

_NODE_VISITS_PER_TASK = 1 << 21


class _Work(NamedTuple):
    """One thread's arrays. The last axis of the first five is the group's rows."""

    passed: NDArray
    """By level, like `pull`."""
    pull: NDArray
    reach: NDArray
    """By level and point."""
    expected: NDArray
    """By value, level and point."""
    credit: NDArray
    """By slot and output."""
    factors: NDArray
    """(levels, points, 2). What `pull` is multiplied by in a chance, and in a credit."""


def tree_shap(
    ensemble: Ensemble, X: ArrayLike, n_threads: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """SHAP values, shape (rows, features, outputs), and the base value, shape (outputs,).

    They add up to the margin without the offset.
    """
    rows, columns = as_rows(ensemble, X), route(ensemble).columns
    values = np.zeros((rows.shape[0], len(ensemble.features), ensemble.n_outputs))

    def store(group: slice, credit: NDArray) -> None:
        values[group, columns] = credit.transpose(2, 0, 1)

    credit_rows(ensemble, rows, None, store, n_threads)
    return values, plan_shap(ensemble).base.copy()


def credit_rows(
    ensemble: Ensemble,
    rows: NDArray,
    pairs: PairPlan | None,
    store: Callable[[slice, NDArray], None],
    n_threads: int | None,
) -> None:
    """Hand `store` each group's credit, shape (slots and then other pairs, outputs, rows)."""
    routing, plan = route(ensemble), plan_shap(ensemble)
    points, weights = _quadratures(int(plan.n_points.max(initial=1)))
    n_levels = 2 * int(routing.depth.max(initial=0)) + 2
    n_credited = len(routing.columns) if pairs is None else pairs.slots.shape[1]

    def explain(start: int, stop: int) -> None:
        lanes = min(GROUP, stop - start)
        passed, pull = aligned_zeros((n_levels, lanes)), aligned_zeros((n_levels, lanes))
        reach = aligned_zeros((n_levels * len(points), lanes))
        expected = aligned_zeros((n_levels * len(points) * ensemble.value.shape[1], lanes))
        passed[0] = reach[: len(points)] = 1
        credit = aligned_zeros((n_credited * ensemble.n_outputs, lanes))
        by_output = credit.reshape(n_credited, ensemble.n_outputs, lanes)
        work = _Work(passed, pull, reach, expected, credit, np.empty((n_levels, len(points), 2)))
        pair_work = pairs and PairWork(
            pairs.start,
            pairs.with_ancestor,
            trees=np.argsort(ensemble.tree_output, kind="stable"),
            path=np.empty(n_levels, np.int64),
            inverse=np.empty((n_levels, len(points))),
            credited_at=np.zeros(len(routing.columns) + 1, np.int64),
            shares=aligned_zeros((len(points) + 1, lanes)),
        )
        for group, bins in enumerate(bin_rows(routing, rows[start:stop])):
            first = start + group * GROUP
            width = min(GROUP, stop - first)
            credit.fill(0)
            n_rows = None if rows.shape[0] == 1 and pairs is None else width
            _explain_group(bins, n_rows, plan, points, weights, work, pair_work)
            store(slice(first, first + width), by_output[..., :width])

    n_groups = min(max(_NODE_VISITS_PER_TASK // (GROUP * len(plan.tour) + 1), 1), 16)
    run_ranges(explain, rows.shape[0], GROUP * n_groups, n_threads)


@cache
def _quadratures(most: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Points and weights on [0, 1]. Row `n - 1` holds the rule of `n` points."""
    points, weights = np.zeros((2, most, most))
    for index in range(most):
        rule = np.polynomial.legendre.leggauss(index + 1)
        points[index, : index + 1], weights[index, : index + 1] = (rule[0] + 1) / 2, rule[1] / 2
    return points, weights


@partial(kernel, fastmath={"contract"})
def _explain_group(
    bins: NDArray,
    n_rows: int | None,
    plan: ShapPlan,
    points: NDArray,
    weights: NDArray,
    work: _Work,
    pairs: PairWork | None,
) -> None:
    """Add the SHAP values of `n_rows` rows to `work.credit`, and those of any `pairs`.

    Each None is compiled apart: no pairs without their steps, and one row without loops over rows.
    """
    width, stride = 1 if n_rows is None else n_rows, np.uint64(len(points))
    for turn in range(len(plan.n_points)):
        tree = turn if pairs is None else pairs.trees[turn]
        count, rule = np.uint64(plan.n_points[tree]), np.uint64(plan.n_points[tree] - 1)
        for stop in range(np.uint64(plan.tour_start[tree]), np.uint64(plan.tour_start[tree + 1])):
            entering = plan.tour[stop] >= 0
            split = plan.splits[np.uint64(plan.tour[stop] if entering else ~plan.tour[stop])]
            level, kept = split.level, split.kept
            if entering:
                mark_left(split, bins, width, plan, work.pull, level)
                for point in range(count):
                    t = points[rule, point]
                    inverse = 1 / (t + kept * (1 - t))
                    work.factors[level, point, 0] = t * inverse
                    work.factors[level, point, 1] = weights[rule, point] * kept * inverse * inverse
                _descend(split, width, count, stride, work)
                if pairs is not None:
                    enter_split(plan.tour[stop], plan, points[rule], count, pairs)
                if not split.is_last:
                    continue
            first_output = split.slot * len(plan.base) + plan.tree_output[tree]
            _ascend(split, width, count, stride, plan.constant, first_output, work)
            if pairs is not None:
                credit_pairs(split, width, count, plan, points[rule], tree, work, pairs)


@inlined
def mark_left(
    split: Any, bins: NDArray, width: int, plan: ShapPlan, marks: NDArray, level: int
) -> None:
    """Set `marks[level]` to 1 for the rows that go left, and to 0 for the others."""
    slot = split.slot
    if split.is_numeric:
        # The table's step function, spelt out so that it is vectorized.
        last = np.int32(split.last_left_bin)
        also = np.int32(split.missing_bin if split.missing_left else 0)
        for row in range(width):
            rank = np.int32(bins[slot, row])
            marks[level, row] = 1.0 if (rank <= last) | (rank == also) else 0.0
    elif split.is_searched:
        for row in range(width):
            if bins[slot, row] == split.missing_bin:
                marks[level, row] = split.missing_left
            else:
                marks[level, row] = holds(plan.categories, split.start, split.stop, bins[slot, row])
    else:
        offset = np.uint64(split.start)
        for row in range(width):
            marks[level, row] = plan.goes_left[offset + bins[slot, row]]


@inlined
def _descend(split: Any, width: int, count: Any, stride: Any, work: _Work) -> None:
    """Turn the marks into the split's `pull`, and fill `passed` and `reach` for splits below."""
    passed, pull, reach, share = work.passed, work.pull, work.reach, split.share
    level, earlier, below = split.level, split.earlier, np.uint64(split.below)
    if split.is_last:
        for row in range(width):
            pull[level, row] = passed[earlier, row] * (pull[level, row] - share)
        return
    for row in range(width):
        through, is_left = passed[earlier, row], pull[level, row]
        passed[below, row] = through * is_left
        passed[below + np.uint64(1), row] = through - through * is_left
        pull[level, row] = through * (is_left - share)
    here, left = level * stride, below * stride
    for point in range(count):
        slope = work.factors[level, point, 0]
        for row in range(width):
            whole = reach[here + point, row]
            part = whole * (share + slope * pull[level, row])
            reach[left + point, row], reach[left + stride + point, row] = part, whole - part


@inlined
def _ascend(
    split: Any, width: int, count: Any, stride: Any, constant: NDArray, first: int, work: _Work
) -> None:
    """Credit the split's feature, from row `first` of `credit` on, and fill its `expected`."""
    _, pull, reach, expected, credit, factors = work
    level, share = split.level, split.share
    here, left, right = level * stride, split.below * stride, split.below * stride + stride
    for index in range(constant.shape[1]):
        output, base = np.uint64(first + index), np.uint64(index * len(reach))
        on_left, on_right = constant[split.left, index], constant[split.right, index]
        if on_left == on_right:
            continue
        if not (np.isnan(on_left) or np.isnan(on_right)):
            gap = on_left - on_right
            middle = on_right + share * gap
            for point in range(count):
                swing = gap * factors[level, point, 0]
                worth = gap * factors[level, point, 1]
                for row in range(width):
                    pulled = pull[level, row]
                    credit[output, row] += worth * pulled * reach[here + point, row]
                    expected[base + here + point, row] = middle + swing * pulled
            continue
        if not (np.isnan(on_left) and np.isnan(on_right)):
            side, value = (right, on_right) if np.isnan(on_left) else (left, on_left)
            for point in range(count):
                for row in range(width):
                    expected[base + side + point, row] = value
        for point in range(count):
            slope, scale = factors[level, point, 0], factors[level, point, 1]
            for row in range(width):
                pulled, low = pull[level, row], expected[base + right + point, row]
                gap = expected[base + left + point, row] - low
                credit[output, row] += scale * gap * pulled * reach[here + point, row]
                expected[base + here + point, row] = low + gap * (share + slope * pulled)
