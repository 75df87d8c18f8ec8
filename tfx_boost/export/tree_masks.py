"""Leaves in TensorFlow ops, for many rows and small trees: 64 rows to a word, one bit each.

A gather costs TensorFlow several nanoseconds for each number, so it is cheaper to decide every
split for 64 rows at once than to follow each row's own path. The sets of rows that are added
here are disjoint, so a sum is a union.
"""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.export.tree_walk import left_bins, look_up
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.routing import Routing, route

WORD = 64

_CODES_PER_PIECE = 7


class TreeMasks:
    """Bins to sets of rows, then the rows that reach each node, then each row's leaf number."""

    @staticmethod
    def cost_per_word(ensemble: Ensemble) -> int:
        """Roughly, in nanoseconds."""
        n_bits, routing = _leaf_bits(ensemble), route(ensemble)
        per_tree = 3 * 2**n_bits + (30 if n_bits <= 8 else 60) * n_bits
        n_pieces = np.count_nonzero(np.diff(ensemble.categories // _CODES_PER_PIECE))
        n_members = min(
            len(ensemble.categories), routing.n_categories.sum() << _CODES_PER_PIECE - 1
        )
        per_test = 8 * _bin_counts(routing).sum() + 3 * (n_pieces + n_members)
        return int(per_test + 5 * len(ensemble.feature) + ensemble.n_trees * per_tree)

    def __init__(self, ensemble: Ensemble) -> None:
        routing = route(ensemble)
        is_inner = ensemble.feature != LEAF
        slot, offset = (routing.nodes[name][routing.position] for name in ("slot", "offset"))
        is_set = is_inner & (routing.n_categories[slot] > 0)

        # Each slot has a run of sets of rows: an empty one, the missing rows, then each bin's.
        counts = _bin_counts(routing)
        self._n_sets, self._n_slots = int(counts.sum()), len(counts)
        first = np.cumsum(counts) - counts
        self._first, self._missing_bin = first[:, None], routing.missing_bin[:, None]

        # A numeric split is a range of those sets, and a categorical one a choice of them.
        numeric = np.flatnonzero(is_inner & ~is_set)
        start = first[slot[numeric]]
        high = start + 2 + routing.last_left_bin(offset[numeric])
        low = start + ~ensemble.missing_left[numeric]
        ranges, range_of = np.unique(high * self._n_sets + low, return_inverse=True)
        self._high, self._low = map(_indices, np.divmod(ranges, self._n_sets))
        test = len(ranges) + np.cumsum(is_set) - 1
        test[numeric] = range_of
        nodes, bins = left_bins(ensemble, is_set)
        place = np.where(bins == routing.missing_bin[slot[nodes]], 1, bins + 2)
        members = first[slot[nodes]] + place
        self._unions = _plan_unions(test[nodes] - len(ranges), members, int(is_set.sum()))

        levels = list(ensemble.levels())
        self._levels = [
            (_indices(np.flatnonzero(is_inner[level])), _indices(test[level[is_inner[level]]]))
            for level in levels[:-1]
        ]

        # Leaves are numbered within their tree. A number that no leaf has picks an empty set.
        self._n_trees, self._n_bits = ensemble.n_trees, _leaf_bits(ensemble)
        self._lane = tf.as_dtype(np.min_scalar_type((1 << self._n_bits) - 1))
        leaves = np.flatnonzero(~is_inner)
        tree = ensemble.tree_of_node()[leaves]
        number = np.arange(len(leaves)) - np.searchsorted(tree, tree)
        leaf_sets = np.full((1 << self._n_bits, self._n_trees), len(is_inner))
        leaf_sets[number, tree] = np.argsort(np.concatenate(levels))[leaves]
        self._leaf_sets = _indices(leaf_sets)
        self._values = tf.constant(ensemble.value[leaves])
        self._first_leaf = _indices(np.flatnonzero(number == 0)[:, None])

    def __call__(self, bins: tf.Tensor) -> tf.Tensor:
        """From bins, shape (slots, rows), to leaf values, shape (trees, rows, 1 or outputs).

        The rows must fill whole words.
        """
        n_words = tf.shape(bins, tf.int64)[1] // WORD
        goes_left = self._decide(bins, n_words)
        nobody = tf.zeros([1, n_words], tf.uint64)
        reach = [tf.tile(tf.bitwise.invert(nobody), [self._n_trees, 1])]
        for splits, tests in self._levels:
            here = tf.gather(reach[-1], splits)
            left = here & tf.gather(goes_left, tests)
            reach.append(tf.concat([left, here ^ left], 0))
        at_leaf = tf.gather(tf.concat([*reach, nobody], 0), self._leaf_sets)
        return look_up(self._values, self._leaf_numbers(at_leaf) + self._first_leaf)

    def _decide(self, bins: tf.Tensor, n_words: tf.Tensor) -> tf.Tensor:
        """The rows that go left at each distinct test, shape (tests, words)."""
        place = self._first + tf.where(tf.equal(bins, self._missing_bin), np.int64(1), bins + 2)
        row = tf.range(n_words * WORD)
        # `_leaf_numbers` reads the bits of a word in this order.
        lane_bits = 8 * self._lane.size
        n_lanes = WORD // lane_bits
        word, bit = row // n_lanes % n_words, row % n_lanes * lane_bits + row // (n_lanes * n_words)
        masks = tf.bitwise.left_shift(np.uint64(1), tf.cast(bit, tf.uint64))
        sets = tf.math.unsorted_segment_sum(
            tf.tile(masks[None], [self._n_slots, 1]), place * n_words + word, self._n_sets * n_words
        )
        sets = tf.reshape(sets, [self._n_sets, -1])
        below = tf.cumsum(sets)
        ranges = tf.gather(below, self._high) - tf.gather(below, self._low)
        for members, owners, n_owners in self._unions:
            sets = tf.math.unsorted_segment_sum(tf.gather(sets, members), owners, n_owners)
        return tf.concat([ranges, sets], 0) if self._unions else ranges

    def _leaf_numbers(self, at_leaf: tf.Tensor) -> tf.Tensor:
        """From sets of rows, shape (leaves, trees, words), to numbers, shape (trees, rows).

        The upper half of the leaves holds the rows whose number has its top bit set. Folding the
        halves together leaves the same question for the next bit. Each bit is spread over lanes
        just wide enough for a number.
        """
        lane_bits = 8 * self._lane.size
        lowest_bits = np.uint64(sum(1 << bit for bit in range(0, WORD, lane_bits)))
        shifts = np.arange(lane_bits, dtype=np.uint64)[:, None]
        numbers = None
        for _ in range(self._n_bits):
            lower, upper = tf.split(at_leaf, 2)
            at_leaf = lower | upper
            has_bit = tf.reshape(tf.reduce_sum(upper, 0), [1, -1])
            digit = tf.bitwise.right_shift(has_bit, shifts) & lowest_bits
            numbers = digit if numbers is None else numbers + numbers + digit
        by_tree = tf.transpose(tf.reshape(numbers, [lane_bits, self._n_trees, -1]), [1, 0, 2])
        return tf.cast(tf.reshape(tf.bitcast(by_tree, self._lane), [self._n_trees, -1]), tf.int32)


def _plan_unions(
    owner: NDArray[np.int64], member: NDArray[np.int64], n_owners: int
) -> list[tuple[tf.Tensor, tf.Tensor, int]]:
    """Two rounds of (members, their owners, how many owners) that unite each owner's members.

    Splits choose the same among a few neighbouring codes over and over, so the first round
    unites each such piece once, and the second unites the pieces.
    """
    if not n_owners:
        return []
    block, bit = np.divmod(member, _CODES_PER_PIECE)
    n_blocks = block.max(initial=0) + 1
    uses, use_of = np.unique(owner * n_blocks + block, return_inverse=True)
    choice = np.bincount(use_of, 1 << bit, len(uses)).astype(np.int64)
    pieces, piece_of = np.unique(uses % n_blocks << _CODES_PER_PIECE | choice, return_inverse=True)
    piece, bit = np.nonzero(pieces[:, None] >> np.arange(_CODES_PER_PIECE) & 1)
    member = (pieces[piece] >> _CODES_PER_PIECE) * _CODES_PER_PIECE + bit
    return [
        (_indices(member), _indices(piece), len(pieces)),
        (_indices(piece_of), _indices(uses // n_blocks), n_owners),
    ]


def _indices(values: NDArray[np.integer]) -> tf.Tensor:
    return tf.constant(values.astype(np.int32))


def _bin_counts(routing: Routing) -> NDArray[np.int64]:
    return np.maximum(routing.n_categories, np.diff(routing.edge_start) + 1) + 2


def _leaf_bits(ensemble: Ensemble) -> int:
    """How many bits number the leaves of the largest tree."""
    return (int(np.diff(ensemble.tree_start).max()) // 2).bit_length()
