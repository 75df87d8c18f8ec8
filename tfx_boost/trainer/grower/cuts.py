"""Which cuts of a column's ranked bins leave enough on both sides. They form a range.

Histograms hold no counts of rows, which would slow every tree down. But each occupied bin holds a
row, and no row more than the largest Hessian, and that settles nearly every cut. A cut that is
possible but not sure is *doubted*: if it would win, the rows in its column are counted.
"""

from typing import Any, NamedTuple

import numpy as np

from tfx_boost.runtime.jit import inlined, splitmix64, subroutine
from tfx_boost.trainer.grower.workspace import HESSIAN

_SLACK = 1e-10
"""Covers the rounding of sums in float64."""

Cuts = tuple[int, int]


class Ranking(NamedTuple):
    """A node's rows in one column."""

    prefix: np.ndarray
    n_bins: int
    """Those that are ranked."""
    n_outputs: int
    n_rows: int
    hessian: float
    left_hessian: float
    """That of the unranked rows, if they go left."""


@subroutine
def hessian_up_to(prefix: np.ndarray, n_outputs: int, cut: int) -> float:
    hessian = prefix[HESSIAN, np.uint64(cut)]
    for output in range(1, n_outputs):
        hessian += prefix[2 * output + HESSIAN, cut]
    return hessian


@inlined
def _narrowed(ranking: Ranking, cuts: Cuts, least: float, n_bins: int) -> Cuts:
    """Those of the `cuts` whose sides each have the `least` Hessian, or else `n_bins` bins."""
    (first, last), prefix, n_outputs = cuts, ranking.prefix, ranking.n_outputs
    low = least - ranking.left_hessian
    while first < min(last, n_bins - 1) and hessian_up_to(prefix, n_outputs, first) < low:
        first += 1
    high, floor = ranking.hessian - least - ranking.left_hessian, ranking.n_bins - n_bins
    while max(first, floor) < last and hessian_up_to(prefix, n_outputs, last - 1) > high:
        last -= 1
    return first, last


@inlined
def _heaviest_row(n_outputs: int, rules: Any) -> float:
    return n_outputs * rules.steps * (1 + _SLACK)


@inlined
def least_hessian(hessian: float, n_rows: int, n_outputs: int, rules: Any) -> float:
    """Without this much of a node's `hessian`, a side is too light or surely has too few rows."""
    least = max(rules.min_child_weight / rules.unit[HESSIAN] * (1 - _SLACK), 0.5)
    return max(least, hessian - (n_rows - rules.min_samples_leaf) * _heaviest_row(n_outputs, rules))


@inlined
def possible_cuts(ranking: Ranking, rules: Any) -> Cuts:
    """Those that obey `min_child_weight`, and may obey `min_samples_leaf`."""
    most_rows, n_bins = ranking.n_rows - rules.min_samples_leaf, ranking.n_bins
    least = least_hessian(ranking.hessian, ranking.n_rows, ranking.n_outputs, rules)
    cuts = max(n_bins - 1 - most_rows, 0), min(most_rows, n_bins)
    return _narrowed(ranking, cuts, least, n_bins + 1)


@inlined
def sure_cuts(ranking: Ranking, rules: Any, possible: Cuts) -> Cuts:
    """Those that must obey `min_samples_leaf`. Where Hessians are equal, all possible ones do."""
    least = (rules.min_samples_leaf - 1) * _heaviest_row(ranking.n_outputs, rules) + 0.5
    return _narrowed(ranking, possible, least, rules.min_samples_leaf)


@inlined
def sampled_cuts(ranking: Ranking, rules: Any, possible: Cuts, key: int, column: int) -> Cuts:
    """A random run of the sure cuts. One at either end takes the doubted cuts beyond it too."""
    low, high = sure_cuts(ranking, rules, possible)
    if low == high:
        low, high = possible
    width = max(int((high - low) * rules.threshold_subsample), 1)
    first = low + splitmix64(key, column) % (high - low - width + 1)
    last = possible[1] if first + width == high else first + width
    return possible[0] if first == low else first, last


@subroutine
def counted_cuts(
    counts: np.ndarray, ranked: np.ndarray, n_rows: int, unranked_left: int, least: int
) -> Cuts:
    """Those with the `least` rows on each side, given the `counts` of rows by bin."""
    n_unranked = n_rows
    for place in range(len(ranked)):
        n_unranked -= counts[ranked[place]]
    n_left, first, last = unranked_left * n_unranked, 0, 0
    for place in range(len(ranked)):
        n_left += counts[ranked[place]]
        first += n_left < least
        last += n_rows - n_left >= least
    return first, last
