"""Finds a node's best split in its histogram.

A column's occupied bins are ranked: numbers by value, categories by their mean gradient. A split
cuts the ranking in two. The unranked rows, which are missing or of a category that is rare in the
node, are tried on each side.

A team runs the search. Its members share the scratch arrays, but for `sums` and `matrix`.
"""

from typing import Any, NamedTuple

import numpy as np

from tfx_boost.runtime.jit import (
    float32_bits,
    float64_bits,
    float64_from_bits,
    inlined,
    subroutine,
)
from tfx_boost.runtime.team import barrier, each, is_leader, team_max, team_sum
from tfx_boost.trainer.grower.cuts import (
    Ranking,
    counted_cuts,
    hessian_up_to,
    possible_cuts,
    sampled_cuts,
    sure_cuts,
)
from tfx_boost.trainer.grower.newton import add_scores, newton_step
from tfx_boost.trainer.grower.small_nodes import fill_column
from tfx_boost.trainer.grower.workspace import (
    BY_LAYER,
    GRADIENT,
    HESSIAN,
    MAX_BINS,
    MISSING_BIN,
    NONE,
    Scratch,
)

TOTAL, UNRANKED, LEFT, RIGHT = range(4)

_CATEGORY_PRIOR_ROWS = 10.0
"""A category's mean is shrunk towards the node's as if by this many more rows."""
_RARE_CATEGORY_ROWS = 4.5
_RARE_CATEGORY_SHARE = 0.05
"""A category is left unranked in a node if it has both fewer rows and a smaller share."""
_CATEGORY_PENALTY = 0.4
"""Ranking categories by their own rows finds gain in pure noise: this much for each of them."""
_ROUNDING = 1e-10
"""A gain below this share of the node's own score is an error of rounding."""


class Columns(NamedTuple):
    bin_start: np.ndarray
    is_categorical: np.ndarray
    monotone: np.ndarray


class Candidate(NamedTuple):
    """A leaf to search, and the places for its `best` split and that split's `child_values`."""

    node: Any
    n_rows: int
    value: np.ndarray
    histogram: np.ndarray
    allowed: np.ndarray
    rules: Any
    key: int
    best: Any
    child_values: np.ndarray
    doubts: np.ndarray
    """For each column, the penalized gain of a doubted cut that beat all before it, or -inf."""
    counts: np.ndarray
    """The rows by bin in the one column that is searched again. Empty in the first search."""


@subroutine
def rank_numbers(cells: np.ndarray, ranked: np.ndarray, prefix: np.ndarray) -> int:
    """List the occupied bins with the running sums of one channel, and return their number."""
    hessians, gradients = prefix[HESSIAN], prefix[GRADIENT]
    n_ranked = hessian = gradient = 0
    for index in range(1, len(cells) // 2):
        added = cells[np.uint64(2 * index + HESSIAN)]
        hessian += added
        gradient += cells[np.uint64(2 * index + GRADIENT)]
        at = np.uint64(n_ranked)
        ranked[at], hessians[at], gradients[at] = index, hessian, gradient
        n_ranked += added != 0
    return n_ranked


@subroutine
def accumulate(
    cells: np.ndarray, ranked: np.ndarray, hessians: np.ndarray, gradients: np.ndarray
) -> None:
    """Write the running sums of one channel over the `ranked` bins."""
    hessian = gradient = 0
    for place in range(len(ranked)):
        cell = 2 * np.int64(ranked[place])
        hessian += cells[np.uint64(cell + HESSIAN)]
        gradient += cells[np.uint64(cell + GRADIENT)]
        hessians[place], gradients[place] = hessian, gradient


@subroutine
def rank_categories(
    histogram: np.ndarray,
    start: int,
    stop: int,
    total: np.ndarray,
    n_outputs: int,
    n_rows: int,
    steps: float,
    scratch: Scratch,
) -> int:
    """Order the common categories for the output that they tell most about."""
    keys, ranked, spreads = scratch.sort_keys, scratch.ranked_bins, scratch.scores
    all_hessians = 0.0
    for output in range(n_outputs):
        all_hessians += total[2 * output + HESSIAN]
    least = min(_RARE_CATEGORY_ROWS / n_rows, _RARE_CATEGORY_SHARE) * all_hessians
    n_ranked = 0
    for index in range(start + 1, stop):
        hessian = pull = 0
        for output in range(n_outputs):
            hessian += histogram[output, 2 * index + HESSIAN]
            pull = max(pull, abs(histogram[output, 2 * index + GRADIENT]))
        if is_leader():
            ranked[n_ranked] = index - start
        # Rows that are far off may have next to no Hessian, but their gradients give them away.
        n_ranked += hessian > least or pull > _RARE_CATEGORY_ROWS * steps

    widest = -1.0
    for output in range(n_outputs):
        mean = total[2 * output + GRADIENT] / total[2 * output + HESSIAN]
        prior = _CATEGORY_PRIOR_ROWS * total[2 * output + HESSIAN] / n_rows
        barrier()
        for place in each(n_ranked):
            cell = 2 * (start + ranked[place])
            hessian = histogram[output, cell + HESSIAN]
            excess = histogram[output, cell + GRADIENT] - mean * hessian
            shrunk = excess / (hessian + prior)
            spreads[place] = excess * shrunk
            # An integer that sorts as the float does, made unique by the bin in its last byte.
            bits = float32_bits(np.float32(shrunk))
            bits ^= (bits >> 31) & 0x7FFFFFFF
            keys[MAX_BINS + place] = (bits & -MAX_BINS) | ranked[place]
        barrier()
        spread = 0.0
        for place in range(n_ranked):
            spread += spreads[place]
        if spread > widest:
            widest = spread
            for place in each(n_ranked):
                keys[place] = keys[MAX_BINS + place]
    barrier()

    # Counting the smaller keys is quadratic, but has no branches and is vectorised.
    for place in each(n_ranked):
        key, smaller = keys[place], np.int32(0)
        for other in range(n_ranked):
            smaller = np.int32(smaller + (keys[other] < key))
        ranked[smaller] = key & (MAX_BINS - 1)
    barrier()
    return n_ranked


@subroutine
def fill_sides(sums: np.ndarray, prefix: np.ndarray, cut: int, unranked_left: int) -> None:
    for entry in range(sums.shape[1]):
        sums[LEFT, entry] = prefix[entry, cut] + unranked_left * sums[UNRANKED, entry]
        sums[RIGHT, entry] = sums[TOTAL, entry] - sums[LEFT, entry]


@inlined
def take_step(leaf: Candidate, sums: np.ndarray, matrix: np.ndarray) -> float:
    """`newton_step` for the node, or for one side of it."""
    origin = leaf.value[0] if leaf.rules.growth == BY_LAYER else 0.0
    return newton_step(sums, leaf.rules, origin, leaf.node, matrix)


@inlined
def sum_node(leaf: Candidate, start: int, stop: int, scratch: Scratch) -> tuple[float, float]:
    """Sum one column's bins, and give a root its value. Return the node's score and Hessian."""
    rules, total, step = leaf.rules, scratch.sums[TOTAL], scratch.matrix[len(leaf.value)]
    for entry in range(len(total)):
        cells, whole = leaf.histogram[entry >> 1], 0
        for index in each(start, stop):
            whole += cells[np.uint64(2 * index + (entry & 1))]
        total[entry] = team_sum(whole)
    score, hessian = take_step(leaf, total, scratch.matrix), 0.0
    for output in range(len(leaf.value)):
        hessian += total[2 * output + HESSIAN]
        if leaf.node.depth == 0 and rules.growth != BY_LAYER and is_leader():
            size = min(max(step[output], -rules.max_step), rules.max_step)
            leaf.value[output] = rules.learning_rate * size
    return score, hessian


@inlined
def score_cuts(
    leaf: Candidate, first: int, last: int, unranked_left: int, direction: int, scratch: Scratch
) -> int:
    """Fill these cuts' scores. Return the best one's bits, negative if all break a constraint."""
    prefix, sums, matrix, scores = scratch.prefix, scratch.sums, scratch.matrix, scratch.scores
    valid, n_outputs = scores[first:last], len(leaf.value)
    barrier()
    for cut in each(len(valid)):
        valid[cut] = 0.0
    if leaf.rules.is_monotone or len(leaf.histogram) > n_outputs:
        for cut in each(first, last):
            fill_sides(sums, prefix, cut, unranked_left)
            score = take_step(leaf, sums[LEFT], matrix)
            left_step = matrix[n_outputs, 0]
            score += take_step(leaf, sums[RIGHT], matrix)
            obeys = direction * (matrix[n_outputs, 0] - left_step) >= 0
            scores[cut] = max(score, 0.0) if obeys else -1.0
    else:
        for output in range(n_outputs):
            h, g = 2 * output + HESSIAN, 2 * output + GRADIENT
            left = unranked_left * sums[UNRANKED, h], unranked_left * sums[UNRANKED, g]
            total = sums[TOTAL, h], sums[TOTAL, g]
            add_scores(prefix[h][first:], prefix[g][first:], left, total, leaf.rules, valid)
    # Positive floats sort as their bits do, and a maximum of integers is vectorised.
    top = -1
    for cut in each(len(valid)):
        top = max(top, float64_bits(valid[cut]))
    return team_max(top)


@inlined
def first_cut_with(bits: int, scores: np.ndarray, first: int, last: int) -> int:
    cut = last
    for place in each(first, last):
        if float64_bits(scores[place]) == bits:
            cut = place
            break
    return -team_max(-cut)


@inlined
def write_child_values(leaf: Candidate, cut: int, unranked_left: int, scratch: Scratch) -> None:
    rules, step = leaf.rules, scratch.matrix[len(leaf.value)]
    fill_sides(scratch.sums, scratch.prefix, cut, unranked_left)
    for side in range(2):
        take_step(leaf, scratch.sums[LEFT + side], scratch.matrix)
        for output in range(len(step)):
            size = rules.learning_rate * min(max(step[output], -rules.max_step), rules.max_step)
            size += leaf.value[output] if rules.growth == BY_LAYER else 0.0
            size = min(max(size, leaf.node.lowest), leaf.node.highest)
            leaf.child_values[side * len(step) + output] = size


@inlined
def scan_column(
    leaf: Candidate, start: int, stop: int, is_categorical: bool, n_listed: int, scratch: Scratch
) -> int:
    """Rank a column's bins, write their running sums and the unranked rows', and count them.

    `n_listed` is how many bins of a small node are in order already, or else NONE.
    """
    histogram, ranked, prefix = leaf.histogram, scratch.ranked_bins, scratch.prefix
    total, n_outputs, n_ranked, n_summed = scratch.sums[TOTAL], len(leaf.value), n_listed, 0
    if is_categorical:
        n_rows, steps = leaf.n_rows, leaf.rules.steps
        n_ranked = rank_categories(histogram, start, stop, total, n_outputs, n_rows, steps, scratch)
    elif n_listed == NONE:
        n_ranked, n_summed = rank_numbers(histogram[0][2 * start : 2 * stop], ranked, prefix), 1
    if n_ranked:
        for channel in range(n_summed, len(histogram)):
            hessians, gradients = prefix[2 * channel + HESSIAN], prefix[2 * channel + GRADIENT]
            accumulate(histogram[channel][2 * start :], ranked[:n_ranked], hessians, gradients)
        for entry in range(len(total)):
            scratch.sums[UNRANKED, entry] = total[entry] - prefix[entry, n_ranked - 1]
    return n_ranked


@subroutine
def search(
    leaf: Candidate, columns: Columns, span: tuple[int, int], block: Any, scratch: Scratch
) -> None:
    """Find the best split in a `span` of columns.

    `block` says whether the node is small, and for that case holds its bins and first column.
    """
    rules, best, prefix, n_outputs = leaf.rules, leaf.best, scratch.prefix, len(leaf.value)
    is_small, quads, block_start = block
    if is_leader():
        best.column, best.has_cuts = NONE, False
        for column in range(span[0], span[1]):
            leaf.doubts[column] = -np.inf
    best_gain, own_score, all_hessians = -np.inf, 0.0, 0.0

    for column in range(span[0], span[1]):
        if not leaf.allowed[column] or leaf.n_rows == 0:
            continue
        start, stop = columns.bin_start[column], columns.bin_start[column + 1]
        is_categorical, n_listed = columns.is_categorical[column], NONE
        if is_small:
            start, stop = 0, stop - start
            n_listed = fill_column(quads, column - block_start, stop, leaf.n_rows, scratch)
        if all_hessians == 0:
            own_score, all_hessians = sum_node(leaf, start, stop, scratch)
        if leaf.n_rows < max(rules.min_samples_split, 2 * rules.min_samples_leaf):
            return
        n_ranked = scan_column(leaf, start, stop, is_categorical, n_listed, scratch)
        if n_ranked == 0:
            continue
        penalty = _CATEGORY_PENALTY * rules.noise * max(n_ranked - 2, 0) if is_categorical else 0.0
        unranked_hessian = all_hessians - hessian_up_to(prefix, n_outputs, n_ranked - 1)

        for unranked_left in range(2 if unranked_hessian > 0 else 1):
            extra = unranked_left * unranked_hessian
            ranking = Ranking(prefix, n_ranked, n_outputs, leaf.n_rows, all_hessians, extra)
            first, last = possible_cuts(ranking, rules)
            if first >= last:
                continue
            if is_leader():
                best.has_cuts = True
            if rules.threshold_subsample < 1 and not is_categorical:
                first, last = sampled_cuts(ranking, rules, (first, last), leaf.key, column)
            if len(leaf.counts):
                ranked, least = scratch.ranked_bins[:n_ranked], rules.min_samples_leaf
                low, high = counted_cuts(leaf.counts, ranked, leaf.n_rows, unranked_left, least)
                first, last = max(first, low), min(last, high)
                if first >= last:
                    continue
            top = score_cuts(leaf, first, last, unranked_left, columns.monotone[column], scratch)
            gain = float64_from_bits(top) - own_score
            if abs(gain) <= _ROUNDING * own_score:
                gain = 0.0
            penalized_gain = gain - min(penalty, 0.9 * max(gain, 0.0))
            if top < 0 or penalized_gain <= best_gain or not gain > rules.min_gain:
                continue
            cut = first_cut_with(top, scratch.scores, first, last)
            low, high = sure_cuts(ranking, rules, (cut, cut + 1))
            if low == high and not len(leaf.counts):
                if is_leader():
                    leaf.doubts[column] = max(leaf.doubts[column], penalized_gain)
                continue
            best_gain = penalized_gain
            if is_leader():
                best.penalized_gain, best.gain, best.column = penalized_gain, gain, column
                best.left_share = (hessian_up_to(prefix, n_outputs, cut) + extra) / all_hessians
                write_child_values(leaf, cut, unranked_left, scratch)
                # Where training saw no such rows, they follow the majority.
                others_left = unranked_left == 1 if unranked_hessian > 0 else best.left_share > 0.5
                describe(scratch.ranked_bins, n_ranked, cut, others_left, is_categorical, best)


@subroutine
def describe(
    ranked: np.ndarray, n_ranked: int, cut: int, others_left: bool, is_categorical: bool, split: Any
) -> None:
    """Write which bins go left at a cut after `ranked[cut]`."""
    left_bins = split.left_bins
    if is_categorical:
        for part in range(len(left_bins)):
            left_bins[part] = -1 if others_left else 0
        for place in range(n_ranked):
            if (place <= cut) != others_left:
                index = np.int64(ranked[place])
                left_bins[index >> 6] ^= 1 << (index & 63)
        return
    # Bins that are empty in this node are shared out evenly between the two sides.
    last: Any = np.int64(MAX_BINS - 1)
    if cut + 1 < n_ranked:
        last = (np.int64(ranked[cut]) + np.int64(ranked[cut + 1]) - 1) >> 1
    split.last_left_bin = last
    for part in range(len(left_bins)):
        n_bits = max(last + 1 - 64 * part, 0)
        left_bins[part] = -1 if n_bits >= 64 else ~(-1 << n_bits)
    if not others_left:
        left_bins[0] ^= 1 << MISSING_BIN
