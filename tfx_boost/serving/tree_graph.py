"""An Ensemble as standard TensorFlow ops."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.routing import OFFSET, RIGHT, SLOT, SOURCE, route


def margin_graph(ensemble: Ensemble) -> Callable[[tf.Tensor], tf.Tensor]:
    """A function from float64 (rows, features) to float64 (rows, outputs), without the offset."""
    routing = route(ensemble)

    def margins(features: tf.Tensor) -> tf.Tensor:
        n_rows, n_slots = tf.shape(features)[0], len(routing.columns)
        node = tf.tile(np.arange(ensemble.n_trees, dtype=np.int32)[:, None], [1, n_rows])
        if n_slots:
            values = tf.transpose(tf.gather(features, routing.columns, axis=1))
            edges = np.full((n_slots, routing.step), np.inf)
            for slot, own in enumerate(np.split(routing.edges, routing.edge_start[1:-1])):
                edges[slot, : len(own)] = own
            rank = tf.searchsorted(_ordered(tf.constant(edges)), _ordered(values))
            size = routing.n_categories[:, None]
            is_code = (values >= 0) & (values < size) & (values == tf.floor(values))
            bins = tf.where(size > 0, tf.cast(values, tf.int32), rank)
            known = tf.where(size > 0, is_code, ~tf.math.is_nan(values))
            bins = tf.reshape(
                tf.where(known, bins, routing.missing_bin[:, None].astype(np.int32)), [-1]
            )
            nodes, table = (
                tf.constant(routing.nodes.astype(np.int32)),
                tf.constant(routing.goes_left),
            )
            for _ in range(routing.depth.max()):
                at = tf.gather(nodes, node)
                entry = at[..., OFFSET] + tf.gather(bins, at[..., SLOT] * n_rows + tf.range(n_rows))
                node = at[..., RIGHT] + tf.cast(tf.gather(table, entry), tf.int32)
        value = tf.gather(ensemble.value[routing.nodes[:, SOURCE]], node)
        total = tf.math.unsorted_segment_sum(
            value, ensemble.tree_output, ensemble.n_outputs // ensemble.value.shape[1]
        )
        return ensemble.base_margin + tf.reshape(
            tf.transpose(total, [1, 0, 2]), [n_rows, ensemble.n_outputs]
        )

    return margins


def _ordered(values: tf.Tensor) -> tf.Tensor:
    """Integers in the order of the floats. TensorFlow would compare a subnormal as zero."""
    bits = tf.bitcast(values, tf.int64)
    return tf.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
