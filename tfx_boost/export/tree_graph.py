"""An Ensemble as standard TensorFlow ops, whose number does not grow with trees or features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_boost.export.split_masks import WORD
from tfx_boost.export.tables import with_tables_read
from tfx_boost.export.tree_bins import Binning
from tfx_boost.export.tree_masks import TreeMasks
from tfx_boost.export.tree_walk import TreeWalk
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.routing import route

_WALKED_VALUES = 1 << 18
"""Larger batches are cut up, so that what one op writes is still in the cache for the next."""
_MASKED_VALUES = 1 << 16
"""Fewer, as TensorFlow would share larger ops among threads, at a loss. It runs chunks at once."""


class Trees:
    """Its tables are made outside any function, and so saved once however many use them."""

    def __init__(self, ensemble: Ensemble, features: Sequence[int] | None = None) -> None:
        """It will be given these `features`, in ascending order. By default, all."""
        self.ensemble, routing = ensemble, route(ensemble)
        if not len(routing.columns):
            return
        places = routing.columns if features is None else np.searchsorted(features, routing.columns)
        with tf.init_scope():
            self.to_bins, self.walk = Binning(routing, places), TreeWalk(ensemble)
            self._rows_for_masks = TreeMasks.cost_per_word(ensemble) / self.walk.cost_per_row
            self._masks = TreeMasks(ensemble, self.to_bins) if self._rows_for_masks < WORD else None

    def margins(self, inputs: Any, features_of: Callable[[Any], tf.Tensor]) -> tf.Tensor:
        """Shape (rows, outputs), without the offset. Each input has the shape (columns, rows)."""
        ensemble, n_slots = self.ensemble, len(route(self.ensemble).columns)
        n_rows = tf.shape(tf.nest.flatten(inputs)[0])[1]
        if not n_slots:
            constant = ensemble.base_margin + _sum_by_output(ensemble, ensemble.value[:, None])
            return tf.tile(constant, [n_rows, 1])

        walk = with_tables_read(self.walk)
        masks = with_tables_read(self._masks) if self._masks else None
        values_per_row = ensemble.n_trees * ensemble.value.shape[1] + n_slots
        most_values, fewest_words = (_MASKED_VALUES, 8) if masks else (_WALKED_VALUES, 1)
        chunk = WORD * max(most_values // values_per_row // WORD, fewest_words)

        def walked(own: Any) -> tf.Tensor:
            return _sum_by_output(ensemble, walk(self.to_bins(features_of(own))))

        def of_chunk(start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
            own = tf.nest.map_structure(lambda it: it[:, start:stop], inputs)
            if masks is None:
                return walked(own)
            features = tf.pad(features_of(own), [[0, 0], [0, (start - stop) % WORD]])
            return _sum_by_output(ensemble, masks(features))[: stop - start]

        few_rows = WORD + int(self._rows_for_masks) if masks else chunk
        sums = tf.cond(
            n_rows <= few_rows, lambda: walked(inputs), lambda: _in_chunks(of_chunk, n_rows, chunk)
        )
        return ensemble.base_margin + tf.ensure_shape(sums, [None, ensemble.n_outputs])


def _in_chunks(
    function: Callable[[tf.Tensor, tf.Tensor], tf.Tensor], n_rows: tf.Tensor, most: int
) -> tf.Tensor:
    """Apply `function` to the start and the stop of chunks of about one size, in whole words."""
    n_chunks = (n_rows - 1) // most + 1
    size = ((n_rows - 1) // (n_chunks * WORD) + 1) * WORD

    def add(index: tf.Tensor, parts: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        start = index * size
        return index + 1, parts.write(index, function(start, tf.minimum(start + size, n_rows)))

    empty = tf.TensorArray(tf.float64, n_chunks, infer_shape=False)
    _, parts = tf.while_loop(
        lambda index, _: index < n_chunks, add, (0, empty), parallel_iterations=8
    )
    return parts.concat()


def _sum_by_output(ensemble: Ensemble, values: tf.Tensor) -> tf.Tensor:
    """From leaf values, shape (trees, rows, 1 or outputs), to their sums, shape (rows, outputs)."""
    n_sums = ensemble.n_outputs // ensemble.value.shape[1]
    sums = tf.math.unsorted_segment_sum(values, ensemble.tree_output, n_sums)
    return tf.transpose(sums[:, :, 0]) if n_sums > 1 else sums[0]
