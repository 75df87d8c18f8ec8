"""The rows that go left at each split, as bits: 64 rows to a word.

Splits that decide alike share one test. There are three ways to make a test's words, and each
suits some features.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.export.tables import look_up
from tfx_boost.export.tree_bins import Binning
from tfx_boost.export.tree_grid import Grid
from tfx_boost.export.tree_walk import left_bins
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.routing import route

WORD = 64

_MOST_COMPARED = 16
"""A feature with more thresholds is quicker to search than to compare with each."""
_MOST_GRIDS = 256
"""Each adds 16 kB to the model."""

Integers = NDArray[np.int64]
Tests = tuple[Integers, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]]
"""Each split's test, and the tests' words as a function of the features and the number of words."""


@dataclass(frozen=True)
class Lanes:
    """A word is cut into lanes, and a batch's rows lie in the order of (bit, word, lane)."""

    dtype: tf.DType

    @property
    def bits(self) -> int:
        return int(8 * self.dtype.size)

    @property
    def count(self) -> int:
        return WORD // self.bits


class SplitMasks:
    def __init__(self, ensemble: Ensemble, binning: Binning, lanes: Lanes) -> None:
        routing = route(ensemble)
        self._ensemble, self._routing, self._binning, self._lanes = (
            ensemble,
            routing,
            binning,
            lanes,
        )
        self._slot = routing.nodes["slot"][routing.position].astype(np.int64)
        self._rank = routing.last_left_bin(routing.nodes["offset"][routing.position])
        self._n_edges = np.diff(routing.edge_start)

        is_searched = self._n_edges > _MOST_COMPARED
        # TensorFlow compares a subnormal as zero, which only such a threshold would show.
        is_tiny = np.abs(routing.edges) < np.finfo(np.float64).tiny
        is_searched[np.repeat(np.arange(len(is_searched)), self._n_edges)[is_tiny]] = True
        is_set = (routing.n_categories > 0)[self._slot]
        is_compared = ~is_set & ~is_searched[self._slot]

        self.test = np.zeros(len(ensemble.feature), np.int64)
        """For each node, its place in the result."""
        self._makers, n_tests = [], 0
        for is_chosen, make in (
            (is_compared & ensemble.missing_left, self._compared),
            (is_compared & ~ensemble.missing_left, self._compared),
            (is_searched[self._slot], self._searched),
            (is_set, self._looked_up),
        ):
            if len(splits := np.flatnonzero(is_chosen & (ensemble.feature != LEAF))):
                tests, maker = make(splits)
                self.test[splits] = n_tests + tests
                n_tests = self.test.max() + 1
                self._makers.append(maker)

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        """Shape (tests, words). The rows must fill whole words."""
        n_words = tf.shape(features)[1] // WORD
        return tf.concat([make(features, n_words) for make in self._makers], 0)

    def _compared(self, splits: Integers) -> Tests:
        """Numeric splits that all send a missing value the same way."""
        routing, lanes = self._routing, self._lanes
        edges = routing.edge_start[self._slot[splits]] + self._rank[splits]
        edges, first, tests = np.unique(edges, return_index=True, return_inverse=True)
        thresholds = tf.constant(routing.edges[edges, None])
        missing_left = self._ensemble.missing_left[splits[0]]

        def words(features: tf.Tensor, n_words: tf.Tensor) -> tf.Tensor:
            values = self._binning.values(features, self._slot[splits[first]])
            holds = values > thresholds if missing_left else values <= thresholds
            by_lane = tf.reshape(
                tf.cast(holds, lanes.dtype), [len(edges), lanes.bits, -1, lanes.count]
            )
            shifts = np.arange(lanes.bits, dtype=np.uint64)[:, None]
            rows = tf.reduce_sum(tf.bitwise.left_shift(tf.bitcast(by_lane, tf.uint64), shifts), 1)
            return tf.bitwise.invert(rows) if missing_left else rows

        return tests, words

    def _searched(self, splits: Integers) -> Tests:
        """Each slot has a run of sets of rows: an empty one, the missing rows, then each bin's.

        They are disjoint, so a split's rows are the difference of two of their running sums.
        """
        routing, lanes = self._routing, self._lanes
        edges = np.split(routing.edges, routing.edge_start[1:-1])
        slots = np.unique(self._slot[splits])
        gridded = np.array([it for it in slots if Grid.suits(edges[it])][:_MOST_GRIDS], np.int64)
        others = np.setdiff1d(slots, gridded)
        grid = Grid([edges[it] for it in gridded]) if len(gridded) else None
        slots = np.append(gridded, others)
        counts, first = self._n_edges[slots] + 3, np.zeros(len(edges), np.int64)
        first[slots], n_sets = np.cumsum(counts) - counts, int(counts.sum())
        high = first[self._slot[splits]] + 2 + self._rank[splits]
        low = first[self._slot[splits]] + ~self._ensemble.missing_left[splits]
        ranges, tests = np.unique(high * n_sets + low, return_inverse=True)
        highs, lows = map(indices, np.divmod(ranges, n_sets))
        bits = np.arange(WORD, dtype=np.uint64).reshape(lanes.count, lanes.bits).T
        masks, first_bin = (np.uint64(1) << bits)[None, :, None], indices(first[others, None] + 2)

        def words(features: tf.Tensor, n_words: tf.Tensor) -> tf.Tensor:
            places = [grid(self._binning.values(features, gridded))] if grid else []
            if len(others):
                places.append(self._binning.ranks(features, others, -1, np.int32) + first_bin)
            place = tf.concat(places, 0)
            word = tf.tile(tf.range(n_words * lanes.count) // lanes.count, [lanes.bits])
            of_rows = tf.reshape(tf.tile(masks, [1, 1, n_words, 1]), [1, -1])
            sets = tf.math.unsorted_segment_sum(
                tf.tile(of_rows, [len(slots), 1]), place * n_words + word, n_sets * n_words
            )
            below = tf.cumsum(tf.reshape(sets, [n_sets, -1]))
            return tf.gather(below, highs) - tf.gather(below, lows)

        return tests, words

    def _looked_up(self, splits: Integers) -> Tests:
        """A table gives a row's bits for 64 tests, and 64 rows' are then transposed.

        A piece of the table serves those of a slot's tests that share a word.
        """
        ensemble, lanes = self._ensemble, self._lanes
        distinct, tests = _distinct_sets(ensemble, splits, self._slot)
        slots, own = np.unique(self._slot[distinct], return_inverse=True)
        word, bit = np.divmod(np.arange(len(distinct)), WORD)
        _, first, piece = np.unique(own + word, return_index=True, return_inverse=True)
        sizes = self._routing.n_categories[slots[own[first]]] + 1
        starts = np.cumsum(sizes) - sizes

        test_of = np.full(len(ensemble.feature), -1)
        test_of[distinct] = np.arange(len(distinct))
        nodes, bins = left_bins(ensemble, test_of >= 0)
        entries, masks = np.zeros(sizes.sum(), np.uint64), np.uint64(1) << bit.astype(np.uint64)
        np.add.at(entries, starts[piece][test_of[nodes]] + bins, masks[test_of[nodes]])
        table, n_table_words = tf.constant(entries), int(word[-1]) + 1
        piece_slot, piece_word, piece_start = map(
            indices, (own[first], word[first], starts[:, None])
        )

        def words(features: tf.Tensor, n_words: tf.Tensor) -> tf.Tensor:
            codes = self._binning.codes(features, slots, np.int32)
            pieces = look_up(table, tf.gather(codes, piece_slot) + piece_start)
            by_row = tf.math.unsorted_segment_sum(pieces, piece_word, n_table_words)
            by_row = tf.reshape(by_row, [n_table_words, lanes.bits, -1, lanes.count])
            by_test = transposed(tf.transpose(by_row, [3, 1, 0, 2]), WORD)
            by_test = tf.transpose(tf.reshape(by_test, [WORD, n_table_words, -1]), [1, 0, 2])
            return tf.reshape(by_test, [WORD * n_table_words, -1])

        return tests, words


def _distinct_sets(
    ensemble: Ensemble, splits: Integers, slot: Integers
) -> tuple[Integers, Integers]:
    """One split for each test, in the order of their slots, and each split's test."""
    starts, tests = ensemble.category_start, dict[tuple, int]()
    order = np.argsort(slot[splits], kind="stable")
    found = np.empty(len(splits), np.int64)
    for place, node in zip(order.tolist(), splits[order].tolist(), strict=True):
        codes = ensemble.categories[starts[node] : starts[node + 1]].tobytes()
        found[place] = tests.setdefault(
            (slot[node], ensemble.missing_left[node], codes), len(tests)
        )
    return splits[np.unique(found, return_index=True)[1]], found


def transposed(words: tf.Tensor, size: int) -> tf.Tensor:
    """Of `size` rows of words, swap the row with the bit's place in a lane of `size` bits."""
    for step in (size >> stage for stage in range(1, size.bit_length())):
        lower, upper = tf.unstack(tf.reshape(words, [2, size // 2, -1]))
        mask = np.uint64(sum(1 << bit for bit in range(WORD) if not bit & step))
        moved = (tf.bitwise.right_shift(lower, np.uint64(step)) ^ upper) & mask
        # Interleaving the halves brings the next bit of the row's number to the front.
        words = tf.stack([lower ^ tf.bitwise.left_shift(moved, np.uint64(step)), upper ^ moved], 1)
    return words


def indices(values: NDArray[np.integer]) -> tf.Tensor:
    return tf.constant(values.astype(np.int32))
