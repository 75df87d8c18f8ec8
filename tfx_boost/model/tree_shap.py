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

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from tfx_boost.model.bins import GROUP, as_rows, bin_rows, holds
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.routing import route
from tfx_boost.model.shap_plan import LEFT, RIGHT, plan_shap
from tfx_boost.model.threads import run_ranges

_NODE_VISITS_PER_TASK = 1 << 21


def tree_shap(
    ensemble: Ensemble, X: ArrayLike, n_threads: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """SHAP values, shape (rows, features, outputs), and the base value, shape (outputs,).

    They add up to the margin without the offset.
    """
    rows, routing, plan = as_rows(ensemble, X), route(ensemble), plan_shap(ensemble)
    points, weights = _quadratures(int(plan.n_points.max(initial=1)))
    values = np.zeros((len(rows), len(ensemble.features), ensemble.n_outputs))
    n_levels = 2 * int(routing.depth.max(initial=0)) + 2

    def explain(start: int, stop: int) -> None:
        credit = np.empty((len(routing.columns), ensemble.n_outputs, GROUP))
        passed = np.ones((n_levels, GROUP))
        pull = np.empty((n_levels, GROUP))
        reach = np.ones((n_levels, len(points), GROUP))
        expected = np.empty((n_levels, ensemble.value.shape[1], len(points), GROUP))
        for first, bins in zip(
            range(start, stop, GROUP), bin_rows(routing, rows[start:stop]), strict=True
        ):
            width = min(GROUP, stop - first)
            credit.fill(0)
            _explain_group(
                bins, width, plan.splits, plan.tour, plan.tour_start, plan.n_points, points, weights,
                routing.goes_left, ensemble.categories, ensemble.value, ensemble.tree_output,
                passed, pull, reach, expected, credit,
            )  # fmt: skip
            values[first : first + width, routing.columns] = credit[..., :width].transpose(2, 0, 1)

    n_groups = np.clip(_NODE_VISITS_PER_TASK // (GROUP * len(plan.tour) + 1), 1, 16)
    run_ranges(explain, len(rows), GROUP * int(n_groups), n_threads)
    return values, plan.base.copy()


@cache
def _quadratures(most: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Points and weights on [0, 1]. Row `n - 1` holds the rule of `n` points."""
    points, weights = np.zeros((2, most, most))
    for index in range(most):
        rule = np.polynomial.legendre.leggauss(index + 1)
        points[index, : index + 1], weights[index, : index + 1] = (rule[0] + 1) / 2, rule[1] / 2
    return points, weights


@njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")
def _explain_group(
    bins: NDArray,
    width: int,
    splits: NDArray,
    tour: NDArray,
    tour_start: NDArray,
    n_points: NDArray,
    points: NDArray,
    weights: NDArray,
    goes_left: NDArray,
    categories: NDArray,
    value: NDArray,
    tree_output: NDArray,
    passed: NDArray,
    pull: NDArray,
    reach: NDArray,
    expected: NDArray,
    credit: NDArray,
) -> None:
    """Add to `credit`, shape (slots, outputs, GROUP), the SHAP values of `width` rows."""
    for tree in range(len(n_points)):
        rule = np.uint64(n_points[tree] - 1)
        for stop in range(tour_start[tree], tour_start[tree + 1]):
            entering = tour[stop] >= 0
            split = splits[np.uint64(tour[stop] if entering else ~tour[stop])]
            here, slot, share, kept = split.level, split.slot, split.share, split.kept
            left, right = np.uint32(split.below + LEFT), np.uint32(split.below + RIGHT)
            is_last = split.left_is_leaf and split.right_is_leaf

            if entering:
                if split.is_searched:
                    for row in range(width):
                        code = bins[slot, row]
                        if code == split.missing_bin:
                            pull[here, row] = split.missing_left
                        else:
                            pull[here, row] = holds(categories, split.start, split.stop, code)
                elif split.is_numeric:
                    # The table's step function, spelt out so that it is vectorized.
                    last = np.int32(split.last_left_bin)
                    also = np.int32(split.missing_bin if split.missing_left else 0)
                    for row in range(width):
                        rank = np.int32(bins[slot, row])
                        pull[here, row] = 1.0 if (rank <= last) | (rank == also) else 0.0
                else:
                    offset = np.uint64(split.start)
                    for row in range(width):
                        pull[here, row] = goes_left[offset + bins[slot, row]]
                earlier = split.earlier
                if is_last:
                    for row in range(width):
                        pull[here, row] = passed[earlier, row] * (pull[here, row] - share)
                else:
                    for row in range(width):
                        through, is_left = passed[earlier, row], pull[here, row]
                        passed[left, row] = through * is_left
                        passed[right, row] = through - through * is_left
                        pull[here, row] = through * (is_left - share)
                    for point in range(n_points[tree]):
                        t = points[rule, point]
                        slope = t / (t + kept * (1 - t))
                        for row in range(width):
                            whole = reach[here, point, row]
                            part = whole * (share + slope * pull[here, row])
                            reach[left, point, row], reach[right, point, row] = part, whole - part
                    continue

            for point in range(n_points[tree]):
                t = points[rule, point]
                inverse = 1 / (t + kept * (1 - t))
                slope, scale = t * inverse, weights[rule, point] * kept * inverse * inverse
                for index in range(value.shape[1]):
                    output = np.uint64(tree_output[tree] + index)
                    on_left, on_right = value[split.left, index], value[split.right, index]
                    if is_last:
                        gap = on_left - on_right
                        middle, swing, worth = on_right + share * gap, slope * gap, scale * gap
                        for row in range(width):
                            pulled = pull[here, row]
                            credit[slot, output, row] += worth * pulled * reach[here, point, row]
                            expected[here, index, point, row] = middle + swing * pulled
                        continue
                    if split.left_is_leaf or split.right_is_leaf:
                        leaf, constant = (
                            (left, on_left) if split.left_is_leaf else (right, on_right)
                        )
                        for row in range(width):
                            expected[leaf, index, point, row] = constant
                    for row in range(width):
                        pulled, low = pull[here, row], expected[right, index, point, row]
                        gap = expected[left, index, point, row] - low
                        credit[slot, output, row] += scale * gap * pulled * reach[here, point, row]
                        expected[here, index, point, row] = low + gap * (share + slope * pulled)
