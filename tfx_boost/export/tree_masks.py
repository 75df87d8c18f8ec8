"""Leaves in TensorFlow ops, for many rows and small trees: 64 rows to a word, one bit each.

A gather costs TensorFlow several nanoseconds for each number, so it is cheaper to decide every
split for 64 rows at once than to follow each row's own path. The sets of rows that are added
here are disjoint, so a sum is a union.
"""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.export.split_masks import WORD, Lanes, SplitMasks, indices, transposed
from tfx_boost.export.tables import look_up, stored
from tfx_boost.export.tree_bins import Binning
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.routing import route

_MOST_TABLE_WORDS = 1 << 22


class TreeMasks:
    """The rows that go left at each split, those that reach each node, then each row's leaf."""

    @staticmethod
    def cost_per_word(ensemble: Ensemble) -> float:
        """Roughly, in nanoseconds. Infinite if the categories' table would be too large."""
        n_bits, routing = _leaf_bits(ensemble), route(ensemble)
        n_splits = np.bincount(ensemble.feature[ensemble.feature != LEAF])[routing.columns]
        if routing.n_categories @ (n_splits // WORD + 2) > _MOST_TABLE_WORDS:
            return np.inf
        per_tree = 3 * 2**n_bits + (30 if n_bits <= 8 else 60) * n_bits
        per_test = 8 * (len(routing.edges) + n_splits[routing.n_categories > 0].sum())
        return float(per_test + 5 * len(ensemble.feature) + ensemble.n_trees * per_tree)

    def __init__(self, ensemble: Ensemble, binning: Binning) -> None:
        n_bits, depth = _leaf_bits(ensemble), int(route(ensemble).depth.max())
        self._lanes = Lanes(tf.as_dtype(np.min_scalar_type((1 << n_bits) - 1)))
        self._splits = SplitMasks(ensemble, binning, self._lanes)
        is_balanced = depth <= min(n_bits + 1, self._lanes.bits)
        self._numbering = (_ByPath if is_balanced else _ByOrder)(ensemble, self._splits.test)
        self._n_trees = ensemble.n_trees
        self._values = stored(ensemble.value[self._numbering.leaves])
        self._first_leaf = indices(self._numbering.first_leaf[:, None])

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        """From features to leaf values, shape (trees, rows, 1 or outputs).

        The rows must fill whole words.
        """
        lanes, digits = self._lanes, self._numbering(self._splits(features))
        digits += [tf.zeros_like(digits[0])] * (lanes.bits - len(digits))
        words = tf.reshape(
            transposed(tf.stack(digits), lanes.bits), [lanes.bits, self._n_trees, -1]
        )
        numbers = tf.bitcast(tf.transpose(words, [1, 0, 2]), lanes.dtype)
        numbers = tf.cast(tf.reshape(numbers, [self._n_trees, -1]), tf.int32)
        return look_up(self._values, numbers + self._first_leaf)


class _ByPath:
    """A leaf's number has a bit for each level, which is set if its path goes left there."""

    def __init__(self, ensemble: Ensemble, test: NDArray[np.int64]) -> None:
        # The trees are filled up: a leaf is both of its own children.
        nodes, self._tests = ensemble.tree_start[None, :-1], []
        while (is_split := ensemble.feature[nodes] != LEAF).any():
            self._tests.append(indices(test[nodes]))
            sides = (ensemble.right, ensemble.left)
            nodes = np.concatenate([np.where(is_split, it[nodes], nodes) for it in sides])
        self.leaves, self.first_leaf = nodes.T.ravel(), len(nodes) * np.arange(ensemble.n_trees)

    def __call__(self, goes_left: tf.Tensor) -> list[tf.Tensor]:
        """The rows that have each bit set, from the lowest. Each has the shape (trees, words)."""
        left = tf.gather(goes_left, self._tests[0])
        right, digits = tf.bitwise.invert(left), [left[0]]
        for tests in self._tests[1:]:
            here = tf.concat([right, left], 0)
            left = here & tf.gather(goes_left, tests)
            right = here ^ left
            digits.append(tf.reduce_sum(left, 0))
        return digits


class _ByOrder:
    """Leaves are counted within their tree, which suits trees with a few long paths."""

    def __init__(self, ensemble: Ensemble, test: NDArray[np.int64]) -> None:
        is_inner, levels = ensemble.feature != LEAF, list(ensemble.levels())
        self._levels = [
            (indices(np.flatnonzero(is_inner[level])), indices(test[level[is_inner[level]]]))
            for level in levels[:-1]
        ]
        self._n_trees, self._n_bits = ensemble.n_trees, _leaf_bits(ensemble)
        self.leaves = np.flatnonzero(~is_inner)
        tree = ensemble.tree_of_node()[self.leaves]
        number = np.arange(len(tree)) - np.searchsorted(tree, tree)
        self.first_leaf = np.flatnonzero(number == 0)
        # A number that no leaf has picks an empty set.
        leaf_sets = np.full((1 << self._n_bits, self._n_trees), len(is_inner))
        leaf_sets[number, tree] = np.argsort(np.concatenate(levels))[self.leaves]
        self._leaf_sets = indices(leaf_sets)

    def __call__(self, goes_left: tf.Tensor) -> list[tf.Tensor]:
        """As `_ByPath`."""
        nobody = tf.zeros_like(goes_left[:1])
        reach = [tf.tile(tf.bitwise.invert(nobody), [self._n_trees, 1])]
        for splits, tests in self._levels:
            here = tf.gather(reach[-1], splits)
            left = here & tf.gather(goes_left, tests)
            reach.append(tf.concat([left, here ^ left], 0))
        at_leaf, digits = tf.gather(tf.concat([*reach, nobody], 0), self._leaf_sets), []
        # The upper half of the leaves holds the rows whose number has its top bit set. Folding the
        # halves together leaves the same question for the next bit.
        for _ in range(self._n_bits):
            lower, upper = tf.split(at_leaf, 2)
            at_leaf = lower | upper
            digits.append(tf.reduce_sum(upper, 0))
        return digits[::-1]


def _leaf_bits(ensemble: Ensemble) -> int:
    """How many bits number the leaves of the largest tree."""
    return (int(np.diff(ensemble.tree_start).max()) // 2).bit_length()
