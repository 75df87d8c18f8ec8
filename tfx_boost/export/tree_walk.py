"""Leaves in TensorFlow ops, for few rows or large trees: all rows go down all trees in step."""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.errors import ModelError
from tfx_boost.export.tables import look_up, stored
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.routing import route

_FIRST_STAGE = 12
"""After this many levels, and now and then from there on, rows at a leaf are set aside."""
_MOST_UNPACKED = 1 << 20
"""A larger table of the Routing is kept as bits, which takes four more ops at each level."""


class TreeWalk:
    """Gathers dominate the cost, so a node is one integer: `right child | test | slot`.

    A step adds the row's bin to the `test` field. Without categorical splits, the field is set to
    carry into the child's exactly when the row goes left, and the left child follows the right
    one. With them, the sum is the row's entry in the Routing's table.
    """

    def __init__(self, ensemble: Ensemble) -> None:
        routing = self._routing = route(ensemble)
        slot, test, source = (
            routing.nodes[name].astype(np.int64) for name in ("slot", "offset", "source")
        )
        is_inner = ensemble.feature[source] != LEAF
        right = routing.position[np.where(is_inner, ensemble.right[source], source)]

        self._table = self._searched = None
        if routing.n_categories.any():
            test_bits = len(routing.goes_left).bit_length()
            self._is_packed = len(routing.goes_left) > _MOST_UNPACKED
            packed = np.packbits(routing.goes_left, bitorder="little")
            self._table = stored(packed if self._is_packed else routing.goes_left)
        else:
            # A second copy of the slots serves the splits that send missing values left.
            slot += len(routing.columns) * ensemble.missing_left[source]
            test_bits = routing.step.bit_length()
            carries = (1 << test_bits) - routing.step + routing.last_left_bin(test)
            test = np.where(is_inner, carries, 0)
        self._test_shift = int(slot.max()).bit_length()
        self._child_shift = self._test_shift + test_bits
        if self._child_shift + len(source).bit_length() > 63:
            raise ModelError(f"A model of {len(source):,} nodes is too large to export.")
        if len(routing.searched):
            self._searched = stored(self._searched_keys(ensemble)[None])

        self._words = right << self._child_shift | test << self._test_shift | slot
        self._nodes = stored(self._words)
        self._values = stored(ensemble.value[source])
        self._depth = int(routing.depth.max())
        self._is_inner = stored(is_inner) if self._depth > _FIRST_STAGE else None
        n_steps = routing.depth.clip(min(self._depth, _FIRST_STAGE), 20).sum()
        self.cost_per_row = int(n_steps) * (10 if self._table is None else 17)
        """Roughly, in nanoseconds."""

    def __call__(self, bins: tf.Tensor) -> tf.Tensor:
        """From bins, shape (slots, rows), to leaf values, shape (trees, rows, 1 or outputs)."""
        roots = tf.range(len(self._routing.depth), dtype=tf.int64)[:, None]
        return look_up(self._values, self._descend(roots, *self._addends(bins), self._depth))

    def goes_left(self, splits: tf.Tensor | NDArray, bins: tf.Tensor) -> tf.Tensor:
        """1 or 0, shape (splits, rows), for the Routing's nodes `splits`, shape (splits, 1)."""
        node = tf.cast(splits, tf.int64)
        word = look_up(self._nodes, node) if tf.is_tensor(splits) else self._words[splits]
        child = self._step(node, tf.convert_to_tensor(word), *self._addends(bins))
        # The roots come first, and then pairs of a right and a left child.
        return (child - len(self._routing.depth)) & 1

    def _addends(self, bins: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Where each row's addends begin, and all of them."""
        n_slots, step = len(self._routing.columns), self._routing.step
        if self._table is None:
            n_slots, reverse = 2 * n_slots, step - bins  # Negative for the missing bin alone.
            missing_left = tf.where(reverse < 0, np.int64(step), reverse)
            bins = tf.concat([tf.maximum(reverse, 0), missing_left], 0)
        addends = tf.reshape(tf.transpose(bins), [-1]) * (1 << self._test_shift)
        return tf.range(0, tf.size(addends, tf.int64), n_slots), addends

    def _descend(
        self, node: tf.Tensor, row_start: tf.Tensor, addends: tf.Tensor, n_levels: int
    ) -> tf.Tensor:
        stage = _FIRST_STAGE if n_levels == self._depth else (self._depth - n_levels) // 3
        for _ in range(min(n_levels, stage)):
            node = self._step(node, look_up(self._nodes, node), row_start, addends)
        if n_levels <= stage:
            return node
        flat = tf.reshape(node, [-1])
        going = tf.where(look_up(self._is_inner, flat))
        row_start = tf.reshape(tf.broadcast_to(row_start, tf.shape(node)), [-1])
        leaves = self._descend(
            tf.gather_nd(flat, going), tf.gather_nd(row_start, going), addends, n_levels - stage
        )
        return tf.reshape(tf.tensor_scatter_nd_update(flat, going, leaves), tf.shape(node))

    def _step(
        self, node: tf.Tensor, word: tf.Tensor, row_start: tf.Tensor, addends: tf.Tensor
    ) -> tf.Tensor:
        shift = tf.bitwise.right_shift
        addend = look_up(addends, (word & ((1 << self._test_shift) - 1)) + row_start)
        word += addend
        child = shift(word, self._child_shift)
        if self._table is None:
            return child
        entry = shift(word & ((1 << self._child_shift) - 1), self._test_shift)
        if self._is_packed:
            child += shift(tf.cast(look_up(self._table, shift(entry, 3)), tf.int64), entry & 7) & 1
        else:
            child += tf.cast(look_up(self._table, entry), tf.int64)
        if self._searched is None:
            return child
        key = node * (1 << self._child_shift) + addend
        place = tf.searchsorted(self._searched, tf.reshape(key, [1, -1]))
        found = look_up(self._searched[0], tf.reshape(place, tf.shape(key)))
        return child + tf.cast(tf.equal(found, key), tf.int64)

    def _searched_keys(self, ensemble: Ensemble) -> NDArray[np.int64]:
        """`node | bin`, ascending, for each bin that goes left at a split outside the table."""
        routing = self._routing
        is_searched = np.zeros(len(ensemble.feature), bool)
        is_searched[routing.searched] = True
        nodes, bins = left_bins(ensemble, is_searched)
        keys = routing.position[nodes] << self._child_shift | bins << self._test_shift
        return np.append(np.sort(keys, kind="stable"), np.iinfo(np.int64).max)


def left_bins(ensemble: Ensemble, chosen: NDArray[np.bool_]) -> tuple[NDArray, NDArray]:
    """Pairs of a node and a bin that goes left there, for the `chosen` categorical splits."""
    routing, sizes = route(ensemble), np.diff(ensemble.category_start)
    with_missing = np.flatnonzero(chosen & ensemble.missing_left)
    missing_bin = routing.missing_bin[routing.nodes["slot"][routing.position[with_missing]]]
    return (
        np.concatenate([np.repeat(np.flatnonzero(chosen), sizes[chosen]), with_missing]),
        np.concatenate([ensemble.categories[np.repeat(chosen, sizes)], missing_bin]),
    )
