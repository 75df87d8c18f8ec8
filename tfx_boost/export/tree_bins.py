"""Features to the bins of an Ensemble's Routing, in TensorFlow ops."""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.model.routing import Routing
from tfx_boost.transform.blocks import pick
from tfx_boost.transform.missing import is_missing


class Binning:
    """Features are float64 of shape (features, rows), and bins have the shape (slots, rows)."""

    def __init__(self, routing: Routing, places: NDArray[np.int64]) -> None:
        """`places` has each slot's place among the features."""
        self._routing, self._places = routing, places
        self._n_edges = np.diff(routing.edge_start)
        edges = np.full((len(places), routing.step - 1), np.inf)
        # Adding zero turns -0.0, which is ordered below 0.0, into 0.0.
        edges[np.arange(routing.step - 1) < self._n_edges[:, None]] = routing.edges + 0.0
        self._numeric = np.flatnonzero(routing.n_categories == 0)
        self._categorical = np.flatnonzero(routing.n_categories > 0)
        self._edges = _ordered(tf.constant(edges[self._numeric]))

    def __call__(self, features: tf.Tensor) -> tf.Tensor:
        numeric, categorical, parts = self._numeric, self._categorical, []
        if len(numeric):
            parts.append(self.ranks(features, numeric, self._routing.missing_bin[numeric[0]]))
        if len(categorical):
            parts.append(self.codes(features, categorical))
        return pick(tf.concat(parts, 0), np.argsort(np.append(numeric, categorical)).tolist())

    def values(self, features: tf.Tensor, slots: NDArray[np.int64]) -> tf.Tensor:
        return pick(features, self._places[slots].tolist())

    def ranks(
        self, features: tf.Tensor, slots: NDArray[np.int64], missing: int, dtype: type = np.int64
    ) -> tf.Tensor:
        """How many of its slot's thresholds each number is above."""
        values = self.values(features, slots)
        edges = pick(self._edges, np.searchsorted(self._numeric, slots).tolist())
        rank = tf.searchsorted(edges, _ordered(values), out_type=dtype)
        return tf.where(is_missing(values), dtype(missing), rank)

    def codes(
        self, features: tf.Tensor, slots: NDArray[np.int64], dtype: type = np.int64
    ) -> tf.Tensor:
        values = self.values(features, slots)
        sizes = self._routing.n_categories[slots, None].astype(np.float64)
        is_code = (values >= 0) & (values < sizes) & tf.equal(values, tf.floor(values))
        return tf.cast(tf.where(is_code, values, sizes), dtype)


def _ordered(values: tf.Tensor) -> tf.Tensor:
    """Integers in the order of the floats. TensorFlow would compare a subnormal as zero."""
    bits = tf.bitcast(values, tf.int64)
    return bits ^ (tf.bitwise.right_shift(bits, 63) & np.iinfo(np.int64).max)
