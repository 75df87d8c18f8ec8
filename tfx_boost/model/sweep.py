"""Decides each split at the top of a tree for many rows at once, a byte to a row.

The nodes at which a tree's sweep can end are numbered from left to right. A row's place is the
first of those below its node, so only a turn to the right changes it, and a split is one vector
comparison and one choice, with no look-up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.bins import GROUP
from tfx_boost.model.ensemble import LEAF, Ensemble, once_per_ensemble
from tfx_boost.model.routing import Routing, route
from tfx_boost.runtime.jit import aligned_zeros, inlined, kernel

LANES = 8 * GROUP

_MOST_ENDS = 256
_LEVELS_OF_A_LARGE_TREE = 7
_MISSING = 255
_RANKS_IN_A_BYTE = 254
_SETS_IN_A_BYTE = 7
"""The eighth bit is the sign: vector units compare signed bytes."""

_TEST = np.dtype(
    [("column", "u4")] + [(name, "i1") for name in ("shift", "mask", "limit", "place", "jump")],
    align=True,
)


class Sweep(NamedTuple):
    """A column is a byte for each row: its rank among some thresholds, or its side of some sets."""

    tests: NDArray
    """A row at `place` moves on by `jump` if `(byte + shift) & mask > limit`, in signed bytes."""
    test_start: NDArray[np.int64]
    slot: NDArray[np.int64]
    """For each column, the slot whose bins it is made from."""
    start: NDArray[np.int64]
    """A numeric column's lowest rank, or where a categorical one's bytes lie in `sides`."""
    sides: NDArray[np.uint8]
    ends: NDArray[np.int64]
    """The Ensemble's nodes at which the sweep ends, by tree and place."""
    end_start: NDArray[np.int64]
    depth_left: NDArray[np.int64]
    """For each tree, the most levels below those."""


def sweep(ensemble: Ensemble, bins: NDArray[np.uint32]) -> NDArray[np.uint8]:
    """Each row's place in each tree, shape (trees, rows rounded up to `LANES`)."""
    plan, routing = plan_sweep(ensemble), route(ensemble)
    places = aligned_zeros((ensemble.n_trees, -(-len(bins) * GROUP // LANES) * LANES), np.int8)
    columns = aligned_zeros((len(plan.slot), LANES), np.int8)
    _sweep(bins, plan, routing.n_categories, routing.missing_bin, columns, places)
    return places.view(np.uint8)


@once_per_ensemble
def plan_sweep(ensemble: Ensemble) -> Sweep:
    routing, left, right = route(ensemble), ensemble.left, ensemble.right
    levels = _swept_levels(ensemble, routing)
    n_ends, place = np.ones(len(left), np.int64), np.zeros(len(left), np.int64)
    for splits in reversed(levels):
        n_ends[splits] = n_ends[left[splits]] + n_ends[right[splits]]
    for splits in levels:
        place[left[splits]] = place[splits]
        place[right[splits]] = place[splits] + n_ends[left[splits]]

    roots, tree = ensemble.tree_start[:-1], ensemble.tree_of_node()
    splits = np.sort(np.concatenate(levels))
    reached = np.concatenate([roots, left[splits], right[splits]])
    ends = reached[n_ends[reached] == 1]
    ends = ends[np.lexsort((place[ends], tree[ends]))]
    is_unfinished = np.bincount(tree[ends], ensemble.feature[ends] != LEAF, len(roots)) > 0
    is_large = np.diff(ensemble.tree_start) >= 2 * _MOST_ENDS
    sure_levels = is_large * _LEVELS_OF_A_LARGE_TREE * (len(routing.searched) == 0)

    tests = np.zeros(len(splits), _TEST)
    tests["place"], tests["jump"] = place[splits], n_ends[left[splits]]
    is_set = routing.n_categories[routing.nodes["slot"][routing.position[splits]]] > 0
    numeric, categorical = tests[~is_set], tests[is_set]
    slots, lowest = _test_ranks(routing, ensemble.missing_left, splits[~is_set], numeric)
    set_slots, starts, sides = _test_sets(routing, splits[is_set], categorical)
    categorical["column"] += len(slots)
    tests[~is_set], tests[is_set] = numeric, categorical
    return Sweep(
        tests=tests,
        test_start=np.searchsorted(splits, ensemble.tree_start),
        slot=np.append(slots, set_slots),
        start=np.append(lowest, starts),
        sides=sides,
        ends=ends,
        end_start=np.append(0, np.cumsum(n_ends[roots])),
        depth_left=is_unfinished * (routing.depth - sure_levels),
    )


def _swept_levels(ensemble: Ensemble, routing: Routing) -> list[NDArray[np.int64]]:
    """The splits that are swept, by depth: all of a tree whose leaves a byte can number."""
    may_sweep = ensemble.feature != LEAF
    may_sweep[routing.searched] = False
    sizes = np.diff(ensemble.tree_start)
    is_small = np.repeat(sizes < 2 * _MOST_ENDS, sizes)
    levels: list[NDArray[np.int64]] = []
    nodes = ensemble.tree_start[:-1]
    while True:
        splits = nodes[
            may_sweep[nodes] & (is_small[nodes] | (len(levels) < _LEVELS_OF_A_LARGE_TREE))
        ]
        levels.append(splits.astype(np.int64))
        if not len(splits):
            return levels
        nodes = np.concatenate([ensemble.left[splits], ensemble.right[splits]])


def _test_ranks(
    routing: Routing, missing_left: NDArray, splits: NDArray, tests: NDArray
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Fill in these numeric splits' `tests`. Return each column's slot and lowest rank."""
    nodes = routing.nodes[routing.position[splits]]
    part, rank = np.divmod(routing.last_left_bin(nodes["offset"]), _RANKS_IN_A_BYTE)
    keys = nodes["slot"].astype(np.int64) * routing.step + part * _RANKS_IN_A_BYTE
    keys, tests["column"] = np.unique(keys, return_inverse=True)
    # Adding one wraps a missing value round, from the highest byte to the lowest.
    shift = missing_left[splits] - 128
    tests["shift"], tests["mask"], tests["limit"] = shift, -1, rank + shift
    return np.divmod(keys, routing.step)


def _test_sets(
    routing: Routing, splits: NDArray, tests: NDArray
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.uint8]]:
    """Fill in these categorical splits' `tests`. Return each column's slot and start, and sides."""
    nodes = routing.nodes[routing.position[splits]]
    slots: list[int] = []
    tables = [np.empty(0, np.uint8)]
    for slot in np.unique(nodes["slot"]):
        chosen = np.flatnonzero(nodes["slot"] == slot)
        by_offset = np.lib.stride_tricks.sliding_window_view(
            routing.goes_left, routing.missing_bin[slot] + 1
        )
        sets = by_offset[nodes["offset"][chosen]]
        numbers: dict[bytes, int] = {}
        number = np.array([numbers.setdefault(it.tobytes(), len(numbers)) for it in sets])
        column, bit = np.divmod(number, _SETS_IN_A_BYTE)
        tests["column"][chosen], tests["mask"][chosen] = len(slots) + column, 1 << bit
        goes_right = np.zeros((column.max() + 1, _SETS_IN_A_BYTE, sets.shape[1]), np.bool_)
        goes_right[column, bit] = sets == 0
        tables += list(np.packbits(goes_right, axis=1, bitorder="little")[:, 0])
        slots += [slot] * len(goes_right)
    return np.array(slots, np.int64), np.cumsum(list(map(len, tables)))[:-1], np.concatenate(tables)


@kernel
def _sweep(
    bins: NDArray,
    plan: Sweep,
    n_categories: NDArray,
    missing_bin: NDArray,
    columns: NDArray,
    places: NDArray,
) -> None:
    for first in range(0, places.shape[1], LANES):
        for group in range(first // GROUP, min((first + LANES) // GROUP, len(bins))):
            _fill_columns(
                bins[group], plan, n_categories, missing_bin, columns, group * GROUP - first
            )
        for tree in range(len(places)):
            at = places[tree][first:]
            for index in range(plan.test_start[tree], plan.test_start[tree + 1]):
                test = plan.tests[np.uint64(index)]
                column, place, jump = columns[test.column], test.place, test.jump
                shift, mask, limit = test.shift, test.mask, test.limit
                for lane in range(LANES):
                    turns = (np.int8((column[lane] + shift) & mask) > limit) & (at[lane] == place)
                    # Written as a choice of places, this would be a slow masked store.
                    at[lane] += jump & -np.int8(turns)


@inlined
def _fill_columns(
    bins: NDArray, plan: Sweep, n_categories: NDArray, missing_bin: NDArray, out: NDArray, at: int
) -> None:
    for column in range(len(out)):
        slot, start = plan.slot[column], plan.start[column]
        given, made = bins[slot], out[column][at:]
        if n_categories[slot]:
            sides = plan.sides[start:]
            for lane in range(GROUP):
                made[lane] = sides[given[lane]]
        else:
            lowest, missing = np.int32(start), np.uint32(missing_bin[slot])
            for lane in range(GROUP):
                rank = min(
                    max(np.int32(given[lane] - lowest), np.int32(0)), np.int32(_RANKS_IN_A_BYTE)
                )
                made[lane] = _MISSING if given[lane] == missing else rank
