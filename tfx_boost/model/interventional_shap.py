"""Exact interventional SHAP: an absent value is taken from each row of a background table in turn.

A row *strays* on a feature where some split on it sends the row off the path to a leaf. A mix of a
row and a background row reaches the leaf only if they stray on different features, and then only
if it has the row's values for the `a` features on which the background row strays, and not for
the `b` on which the row does. Of the leaf's value, Shapley's formula gives

    each of the a features:   (a - 1)! b! / (a + b)!
    each of the b features:  -a! (b - 1)! / (a + b)!

Rows that have strayed alike are one *flock*. The walk down a tree splits the flocks, and keeps the
*matches*: a flock of rows and a flock of background rows that can still reach the node together.
So a row costs a few steps at each node, and the matches are worked out once for all rows. They are
at most three to the power of the depth, and never more than the pairs of rows that they stand for.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.bins import as_rows, bin_rows
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.routing import Routing, route
from tfx_boost.model.shap_plan import LEFT, RIGHT, ShapPlan, plan_shap
from tfx_boost.model.tree_shap import mark_left
from tfx_boost.runtime.jit import inlined, kernel, subroutine
from tfx_boost.runtime.threads import run_ranges, thread_count

MAX_WORK_BYTES = 1 << 28
"""For each thread, if every flock were matched. Few are, and the rest is never touched."""
_FEWEST_ROWS, _USUAL_ROWS = 64, 8192
_BYTES_TO_BIN_A_CELL = 16

# Flock 0 holds the rows that have no match left. The background's flocks come next.
_BACKGROUND, _EXPLAINED = 1, 2
_TIER = np.dtype(
    [(name, np.int64) for name in ("first_explained", "n_flocks", "n_matches", "n_places", "place")]
)

Layout = list[tuple[tuple[int, ...], DTypeLike]]


class _Work(NamedTuple):
    """One thread's arrays. A tier is a node's depth plus one, and tier 0 leads to the roots.

    A row's key at a split is twice its flock, plus one if it goes left. A place is an index among
    the distinct players on the path.
    """

    tiers: NDArray
    """By tier, the node's counts and its split's place."""
    keys: NDArray
    """By tier and row, the background's first."""
    sizes: NDArray
    """By tier and key, how many background rows have it, or 1 if any other row has."""
    flock_of: NDArray
    """By tier and the parent's key."""
    strays: NDArray
    """By tier, flock and place: 1 if the flock has strayed on that player."""
    n_strays: NDArray
    matches: NDArray
    """(tiers, matches, 2). An explained flock, and a background flock."""
    players: NDArray
    """By place."""
    heirs: NDArray
    """By flock, the child's flocks for its rows that follow and for those that stray, or 0."""
    is_matched: NDArray
    weight: NDArray
    """By a leaf's flock, its background rows."""
    gains: NDArray
    """By a leaf's flock and place."""
    loss: NDArray
    """By a leaf's flock, the loss of each place where it strayed."""
    shares: NDArray
    """By side, place and key, the share of that child's value."""
    by_key: NDArray
    """A place's credit from both children."""
    credit: NDArray
    """By player and output, and explained row."""


def interventional_shap(
    ensemble: Ensemble,
    X: ArrayLike,
    background: ArrayLike,
    n_threads: int | None = None,
    leaders: NDArray[np.integer] | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """SHAP values, shape (rows, features, outputs), and the background's mean margin.

    `leaders` names a feature for each feature. Those with one leader are present or absent
    together, as one player, whose value goes to the leader.
    """
    rows, others = as_rows(ensemble, X), as_rows(ensemble, background)
    n_rows, n_others = rows.shape[0], others.shape[0]
    if not n_others:
        raise DataError("The background has no rows. Interventional SHAP needs at least one.")
    routing, plan = route(ensemble), plan_shap(ensemble)
    led = routing.columns if leaders is None else leaders[routing.columns]
    credited, player_of_slot = np.unique(led, return_inverse=True)
    values = np.zeros((n_rows, len(ensemble.features), ensemble.n_outputs))

    def layout(n_explained: int, n_background: int) -> Layout:
        return _layout(routing, len(credited), ensemble.n_outputs, n_explained, n_background)

    def work_bytes(n_explained: int, n_background: int) -> int:
        arrays = layout(n_explained, n_background)
        binning = _BYTES_TO_BIN_A_CELL * len(routing.columns) * (n_explained + n_background)
        return binning + sum(math.prod(shape) * np.dtype(kind).itemsize for shape, kind in arrays)

    # Longer runs share more of the work, and a long background is walked again for each.
    fair_share = max(math.ceil(n_rows / thread_count(n_threads)), _FEWEST_ROWS)
    step, other_step = min(fair_share, max(_USUAL_ROWS, n_others)), n_others
    while step * other_step > 1 and work_bytes(step, other_step) > MAX_WORK_BYTES:
        step, other_step = (
            (-(-step // 2), other_step) if step > other_step else (step, -(-other_step // 2))
        )

    def explain(start: int, stop: int) -> None:
        work = _Work(*(np.zeros(shape, kind) for shape, kind in layout(stop - start, other_step)))
        worth, own = _worth(len(work.players)), _by_slot(routing, rows[start:stop])
        for first in range(0, n_others, other_step):
            bins = np.hstack([_by_slot(routing, others[first : first + other_step]), own])
            _explain_rows(bins, plan, ensemble.feature, player_of_slot, worth, work)
        credit = work.credit.reshape(len(credited), ensemble.n_outputs, stop - start)
        values[start:stop, credited] = credit.transpose(2, 0, 1) / n_others

    run_ranges(explain, n_rows, step, n_threads)
    return values, predict_margins(ensemble, others, n_threads=n_threads).mean(axis=0)


def _by_slot(routing: Routing, rows: NDArray) -> NDArray[np.uint32]:
    return np.hstack(list(bin_rows(routing, rows)))[:, : rows.shape[0]]


def _layout(
    routing: Routing, n_players: int, n_outputs: int, n_explained: int, n_background: int
) -> Layout:
    """The shapes and types of `_Work`'s arrays."""
    depth = int(routing.depth.max(initial=0))
    tiers, places = depth + 2, min(depth, n_players)
    flocks = min(n_explained, 2**depth) + min(n_background, 2**depth) + 2
    matches = min(n_explained * n_background, 3**depth) + 1
    return [
        ((tiers,), _TIER),
        ((tiers, n_background + n_explained), np.uint32),
        ((tiers, 2 * flocks), np.uint32),
        ((tiers, 2 * flocks), np.uint32),
        ((tiers, flocks, places), np.uint8),
        ((tiers, flocks), np.uint32),
        ((tiers, matches, 2), np.uint32),
        ((places,), np.int64),
        ((flocks, 2), np.uint32),
        ((flocks,), np.uint32),
        ((flocks,), np.float64),
        ((flocks, places), np.float64),
        ((flocks,), np.float64),
        ((2, places, 2 * flocks), np.float64),
        ((2 * flocks,), np.float64),
        ((n_players * n_outputs, n_explained), np.float64),
    ]


@cache
def _worth(most: int) -> NDArray[np.float64]:
    """By `a` and `b`, the share of each of the `a` players."""
    sizes = range(most + 1)
    return np.array([[a and 1 / (a * math.comb(a + b, a)) for b in sizes] for a in sizes], float)


@kernel
def _explain_rows(
    bins: NDArray,
    plan: ShapPlan,
    feature: NDArray,
    player_of_slot: NDArray,
    worth: NDArray,
    work: _Work,
) -> None:
    """Add to `work.credit` the explained rows' values against each background row in `bins`."""
    n_background = bins.shape[1] - work.credit.shape[1]
    _gather(n_background, bins.shape[1], work)
    for tree in range(len(plan.tree_output)):
        deepest = 1
        for stop in range(plan.tour_start[tree], plan.tour_start[tree + 1]):
            if plan.tour[stop] < 0:
                continue
            split = plan.splits[plan.tour[stop]]
            tier = np.int64(split.level // 2 + 1)
            if tier > deepest:
                continue
            _descend(tier - 1, np.int64(split.level % 2), work)
            deepest = tier + (work.tiers[tier].n_matches > 0)
            if deepest == tier:  # No mix of rows comes this way.
                continue
            mark_left(split, bins, bins.shape[1], plan, work.keys, tier)
            _sort_rows(tier, n_background, bins.shape[1], work)
            _place_player(tier, player_of_slot[split.slot], work)

            ends = feature[split.left] == LEAF, feature[split.right] == LEAF
            for side in range(2):
                if ends[side]:
                    _descend(tier, side, work)
                    _share_leaf(tier, side, worth, work)
            for index in range(plan.constant.shape[1]):
                on_left = plan.constant[split.left, index] if ends[LEFT] else 0.0
                on_right = plan.constant[split.right, index] if ends[RIGHT] else 0.0
                if on_left or on_right:
                    output = plan.tree_output[tree] + index
                    _credit(tier, on_left, on_right, output, len(plan.base), n_background, work)


@inlined
def _gather(n_background: int, n_rows: int, work: _Work) -> None:
    """Fill tier 0: two flocks, which match and go left."""
    top = work.tiers[0]
    top.first_explained, top.n_flocks, top.n_matches = _EXPLAINED, _EXPLAINED + 1, 1
    work.matches[0, 0, 0], work.matches[0, 0, 1] = _EXPLAINED, _BACKGROUND
    work.sizes[0, 2 * _BACKGROUND + 1], work.sizes[0, 2 * _EXPLAINED + 1] = n_background, 1
    for row in range(n_rows):
        work.keys[0, row] = 2 * (_BACKGROUND if row < n_background else _EXPLAINED) + 1


@subroutine
def _descend(tier: int, side: int, work: _Work) -> None:
    """Fill the flocks and the matches of the child on one side of the split at `tier`."""
    strays, heirs, here, below = work.strays, work.heirs, np.uint64(tier), np.uint64(tier + 1)
    node, child = work.tiers[here], work.tiers[below]
    place, n_places, heir = np.uint64(node.place), np.uint64(node.n_places), np.uint64(1)
    for flock in range(np.uint64(1), np.uint64(node.n_flocks)):
        if flock == node.first_explained:
            child.first_explained = heir
        toward, away = np.uint64(2 * flock + 1 - side), np.uint64(2 * flock + side)
        had_strayed = strays[here, flock, place]
        n_following = 0 if had_strayed else work.sizes[here, toward]
        n_straying = work.sizes[here, toward] + work.sizes[here, away] - n_following
        for is_stray in range(2):
            size = n_straying if is_stray else n_following
            heirs[flock, is_stray] = heir if size else np.uint64(0)
            if size:
                for other in range(n_places):
                    strays[below, heir, other] = strays[here, flock, other]
                strays[below, heir, place], work.weight[heir] = is_stray, size
                work.n_strays[below, heir] = work.n_strays[here, flock] + is_stray - had_strayed
                heir += np.uint64(1)
        work.flock_of[below, toward] = heirs[flock, had_strayed]
        work.flock_of[below, away] = heirs[flock, 1]

    matches, count = work.matches, np.uint64(0)
    for match in range(np.uint64(node.n_matches)):
        own, other = matches[here, match, 0], matches[here, match, 1]
        # Either may stray, but not both. Each is written, and kept if both have rows.
        for way in range(3):
            one, another = heirs[own, way & 1], heirs[other, way >> 1]
            matches[below, count, 0], matches[below, count, 1] = one, another
            count += np.uint64((one != 0) & (another != 0))
    child.n_flocks, child.n_matches, child.n_places = heir, count, n_places


@inlined
def _sort_rows(tier: int, n_background: int, n_rows: int, work: _Work) -> None:
    """Turn the marks in `keys` into keys, and count them."""
    keys, sizes, flock_of, is_matched = work.keys, work.sizes, work.flock_of, work.is_matched
    here, above, node = np.uint64(tier), np.uint64(tier - 1), work.tiers[tier]
    for flock in range(node.n_flocks):
        is_matched[flock] = sizes[here, 2 * flock] = sizes[here, 2 * flock + 1] = 0
    for match in range(node.n_matches):
        is_matched[work.matches[here, match, 0]] = is_matched[work.matches[here, match, 1]] = 1
    for key in range(2 * work.tiers[above].n_flocks):
        flock_of[here, key] *= is_matched[flock_of[here, key]]

    for row in range(np.uint64(n_background)):
        keys[here, row] += 2 * flock_of[here, keys[above, row]]
        sizes[here, keys[here, row]] += 1
    for row in range(np.uint64(n_background), np.uint64(n_rows)):
        keys[here, row] += 2 * flock_of[here, keys[above, row]]
        sizes[here, keys[here, row]] = 1


@inlined
def _place_player(tier: int, player: int, work: _Work) -> None:
    node, place = work.tiers[tier], 0
    while place < node.n_places and work.players[place] != player:
        place += 1
    node.place = place
    if place == node.n_places:
        work.players[place], node.n_places = player, place + 1
        for flock in range(node.n_flocks):
            work.strays[tier, flock, place] = 0


@inlined
def _share_leaf(tier: int, side: int, worth: NDArray, work: _Work) -> None:
    """Fill `shares` for the leaf on one side of the split at `tier`."""
    gains, loss, strays, below = work.gains, work.loss, work.strays, np.uint64(tier + 1)
    node, leaf = work.tiers[tier], work.tiers[below]
    n_places = np.uint64(leaf.n_places)
    for flock in range(np.uint64(leaf.first_explained), np.uint64(leaf.n_flocks)):
        loss[flock] = 0
        for place in range(n_places):
            gains[flock, place] = 0
    for match in range(np.uint64(leaf.n_matches)):
        own, other = work.matches[below, match, 0], work.matches[below, match, 1]
        a, b = work.n_strays[below, other], work.n_strays[below, own]
        gain = work.weight[other] * worth[a, b]
        loss[own] += work.weight[other] * worth[b, a]
        for place in range(n_places):
            gains[own, place] += gain * strays[below, other, place]
    # Flock 0 is never added to, so the keys of no flock get nothing.
    for key in range(np.uint64(2 * node.first_explained), np.uint64(2 * node.n_flocks)):
        own = work.flock_of[below, key]
        for place in range(n_places):
            work.shares[side, place, key] = (
                gains[own, place] - loss[own] * strays[below, own, place]
            )


@inlined
def _credit(
    tier: int,
    on_left: float,
    on_right: float,
    output: int,
    n_outputs: int,
    n_background: int,
    work: _Work,
) -> None:
    """Give each explained row its key's shares of the leaves below the split at `tier`."""
    node, shares, by_key = work.tiers[tier], work.shares, work.by_key
    keys = work.keys[tier][n_background:]
    for place in range(node.n_places):
        for key in range(np.uint64(2 * node.first_explained), np.uint64(2 * node.n_flocks)):
            by_key[key] = on_left * shares[LEFT, place, key] + on_right * shares[RIGHT, place, key]
        credit = work.credit[work.players[place] * n_outputs + output]
        for row in range(len(credit)):
            credit[row] += by_key[keys[row]]
