"""An Ensemble as standard TensorFlow ops, whose number does not grow with trees or features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfx_boost.export.tree_masks import WORD, TreeMasks
from tfx_boost.export.tree_walk import TreeWalk
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.routing import Routing, route
from tfx_boost.transform.blocks import pick

TensorFunction = Callable[[tf.Tensor], tf.Tensor]

_VALUES_PER_CHUNK = 1 << 18
"""Larger batches are cut up, so that what one op writes is still in the cache for the next."""


class Trees:
    """Its tables are made outside any function, and so saved once however many use them."""

    def __init__(self, ensemble: Ensemble, features: Sequence[int] | None = None) -> None:
        """It will be given these `features`, in ascending order. By default, all."""
        self.ensemble, routing = ensemble, route(ensemble)
        if not len(routing.columns):
            return
        places = routing.columns if features is None else np.searchsorted(features, routing.columns)
        with tf.init_scope():
            self.to_bins, self.walk = _binning(routing, places), TreeWalk(ensemble)
        """`to_bins` takes float64 features of shape (features, rows)."""

    def margins(self, inputs: Any, features_of: Callable[[Any], tf.Tensor]) -> tf.Tensor:
        """Shape (rows, outputs), without the offset. Each input has the shape (columns, rows)."""
        ensemble, n_slots = self.ensemble, len(route(self.ensemble).columns)
        n_rows = tf.shape(tf.nest.flatten(inputs)[0])[1]
        if not n_slots:
            constant = ensemble.base_margin + _sum_by_output(ensemble, ensemble.value[:, None])
            return tf.tile(constant, [n_rows, 1])

        rows_for_masks = TreeMasks.cost_per_word(ensemble) / self.walk.cost_per_row
        with tf.init_scope():
            masks = TreeMasks(ensemble) if rows_for_masks < WORD else None
        values_per_row = ensemble.n_trees * ensemble.value.shape[1] + n_slots
        chunk = WORD * max(_VALUES_PER_CHUNK // values_per_row // WORD, 8 if masks else 1)

        def of_few() -> tf.Tensor:
            return _sum_by_output(ensemble, self.walk(self.to_bins(features_of(inputs))))

        def of_chunk(start: tf.Tensor, stop: tf.Tensor) -> tf.Tensor:
            own = tf.nest.map_structure(lambda it: it[:, start:stop], inputs)
            bins = tf.pad(self.to_bins(features_of(own)), [[0, 0], [0, (start - stop) % WORD]])
            return _sum_by_output(ensemble, (masks or self.walk)(bins))[: stop - start]

        few_rows = WORD + int(rows_for_masks) if masks else chunk
        sums = tf.cond(n_rows <= few_rows, of_few, lambda: _in_chunks(of_chunk, n_rows, chunk))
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


def _binning(routing: Routing, places: np.ndarray) -> TensorFunction:
    """A function from features, with each slot's at its place, to bins of shape (slots, rows)."""
    is_numeric = routing.n_categories == 0
    edges = np.full((len(is_numeric), routing.step - 1), np.inf)
    # Adding zero turns -0.0, which is ordered below 0.0, into 0.0.
    edges[np.arange(routing.step - 1) < np.diff(routing.edge_start)[:, None]] = routing.edges + 0.0
    ordered_edges = _ordered(tf.constant(edges[is_numeric]))
    n_categories = routing.n_categories[~is_numeric, None]

    def numbers(values: tf.Tensor) -> tf.Tensor:
        rank = tf.searchsorted(ordered_edges, _ordered(values), out_type=tf.int64)
        return tf.where(tf.math.is_nan(values), routing.missing_bin[is_numeric][0], rank)

    def categories(values: tf.Tensor) -> tf.Tensor:
        is_code = (values >= 0) & (values < n_categories) & tf.equal(values, tf.floor(values))
        return tf.cast(tf.where(is_code, values, n_categories.astype(np.float64)), tf.int64)

    def bins(features: tf.Tensor) -> tf.Tensor:
        parts = [
            to_bins(pick(features, places[slots].tolist()))
            for to_bins, slots in ((numbers, is_numeric), (categories, ~is_numeric))
            if slots.any()
        ]
        order = np.argsort(np.argsort(~is_numeric, kind="stable"))
        return pick(tf.concat(parts, 0), order.tolist())

    return bins


def _ordered(values: tf.Tensor) -> tf.Tensor:
    """Integers in the order of the floats. TensorFlow would compare a subnormal as zero."""
    bits = tf.bitcast(values, tf.int64)
    return bits ^ (tf.bitwise.right_shift(bits, 63) & np.iinfo(np.int64).max)
