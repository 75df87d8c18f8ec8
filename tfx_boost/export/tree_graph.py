"""An Ensemble as standard TensorFlow ops, whose number does not grow with trees or features."""

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from tfx_boost.export.tree_masks import WORD, TreeMasks
from tfx_boost.export.tree_walk import TreeWalk
from tfx_boost.model.ensemble import Ensemble, once_per_ensemble
from tfx_boost.model.routing import Routing, route

TensorFunction = Callable[[tf.Tensor], tf.Tensor]

_VALUES_PER_CHUNK = 1 << 18
"""Larger batches are cut up, so that what one op writes is still in the cache for the next."""


def margin_graph(ensemble: Ensemble) -> TensorFunction:
    """A function from float64 (rows, features) to float64 (rows, outputs), without the offset."""
    routing = route(ensemble)
    if not len(routing.columns):
        constant = ensemble.base_margin + _sum_by_output(ensemble, ensemble.value[:, None])
        return lambda features: tf.tile(constant, [tf.shape(features)[0], 1])

    to_bins, walk = shared_tables(ensemble)
    with tf.init_scope():
        rows_for_masks = TreeMasks.cost_per_word(ensemble) / walk.cost_per_row
        masks = TreeMasks(ensemble) if rows_for_masks < WORD else None

    def margins(leaf_values: TensorFunction, features: tf.Tensor) -> tf.Tensor:
        return ensemble.base_margin + _sum_by_output(ensemble, leaf_values(to_bins(features)))

    values_per_row = ensemble.n_trees * ensemble.value.shape[1] + len(routing.columns)
    chunk = WORD * max(_VALUES_PER_CHUNK // values_per_row // WORD, 8 if masks else 1)
    few_rows = WORD + int(rows_for_masks) if masks else chunk

    def graph(features: tf.Tensor) -> tf.Tensor:
        result = tf.cond(
            tf.shape(features)[0] <= few_rows,
            lambda: margins(walk, features),
            lambda: _in_chunks(partial(margins, masks or walk), features, chunk),
        )
        return tf.ensure_shape(result, [None, ensemble.n_outputs])

    return graph


@once_per_ensemble
def shared_tables(ensemble: Ensemble) -> tuple[TensorFunction, TreeWalk]:
    """The function from features to bins, and the walk."""
    # Made outside any function, the tables are saved once however many signatures use them.
    with tf.init_scope():
        return _binning(route(ensemble)), TreeWalk(ensemble)


def _in_chunks(function: TensorFunction, rows: tf.Tensor, most: int) -> tf.Tensor:
    """Apply `function` to equal chunks of whole words, padded with zeros."""
    n_rows = tf.shape(rows)[0]
    n_chunks = (n_rows - 1) // most + 1
    size = ((n_rows - 1) // (n_chunks * WORD) + 1) * WORD
    padded = tf.pad(rows, [[0, n_chunks * size - n_rows], [0, 0]])
    chunks = tf.reshape(padded, [n_chunks, size, -1])
    results = tf.map_fn(function, chunks, parallel_iterations=8, infer_shape=False)
    return tf.reshape(results, [n_chunks * size, -1])[:n_rows]


def _sum_by_output(ensemble: Ensemble, values: tf.Tensor) -> tf.Tensor:
    """From leaf values, shape (trees, rows, 1 or outputs), to their sums, shape (rows, outputs)."""
    n_sums = ensemble.n_outputs // ensemble.value.shape[1]
    sums = tf.math.unsorted_segment_sum(values, ensemble.tree_output, n_sums)
    return tf.transpose(sums[:, :, 0]) if n_sums > 1 else sums[0]


def _binning(routing: Routing) -> TensorFunction:
    """A function from features to the Routing's bins, shape (slots, rows)."""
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
        is_code = (values >= 0) & (values < n_categories) & (values == tf.floor(values))
        return tf.cast(tf.where(is_code, values, n_categories.astype(np.float64)), tf.int64)

    def bins(features: tf.Tensor) -> tf.Tensor:
        columns = tf.transpose(features)
        parts = [
            to_bins(tf.gather(columns, routing.columns[slots]))
            for to_bins, slots in ((numbers, is_numeric), (categories, ~is_numeric))
            if slots.any()
        ]
        if len(parts) == 1:
            return parts[0]
        return tf.gather(tf.concat(parts, 0), np.argsort(np.argsort(~is_numeric, kind="stable")))

    return bins


def _ordered(values: tf.Tensor) -> tf.Tensor:
    """Integers in the order of the floats. TensorFlow would compare a subnormal as zero."""
    bits = tf.bitcast(values, tf.int64)
    return bits ^ (tf.bitwise.right_shift(bits, 63) & np.iinfo(np.int64).max)
