"""Finds numbers' bins through an even grid, in a third of the time of a binary search.

A number's cell says how many thresholds lie in lower cells, which leaves those in its own to
compare with. Rounding cannot mislead it: thresholds get their cells by the same rising function.
"""

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.export.tables import look_up
from tfx_boost.transform.missing import is_missing

N_CELLS = 4096
_MOST_IN_A_CELL = 2
_SMALLEST, _LARGEST = 1e-30, 1e30


class Grid:
    """Each feature has a run of places: an unused one, one for missing, then one for each bin."""

    @staticmethod
    def suits(edges: NDArray[np.float64]) -> bool:
        """Whether a feature's thresholds are spread evenly enough, and are of a harmless size."""
        sizes = np.abs(edges)
        if len(edges) < 2 or sizes.min() < _SMALLEST or sizes.max() > _LARGEST:
            return False
        return bool(np.bincount(_cells_of(edges)).max() <= _MOST_IN_A_CELL)

    def __init__(self, edges: list[NDArray[np.float64]]) -> None:
        """The runs follow each other in the order of these features' thresholds."""
        runs = [np.concatenate([[np.inf, np.inf], it, [np.inf]]) for it in edges]
        starts, cells = np.cumsum([0, *map(len, runs[:-1])]), list(map(_cells_of, edges))
        first = [2 + np.searchsorted(it, np.arange(N_CELLS)) for it in cells]
        first_places = starts[:, None] + np.column_stack([first, np.ones_like(starts)])
        self._first_places = tf.constant(first_places.ravel().astype(np.int32))
        self._edges = tf.constant(np.concatenate(runs))
        self._low, self._scale = np.array([_low_and_scale(it) for it in edges]).T[:, :, None]
        self._n_steps = max(np.bincount(it).max() for it in cells)

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        """From numbers of shape (features, rows) to their places, as int32."""
        cells = tf.clip_by_value((values - self._low) * self._scale, 0, N_CELLS - 1)
        cells = tf.cast(tf.where(is_missing(values), np.float64(N_CELLS), cells), tf.int32)
        offsets = (N_CELLS + 1) * np.arange(len(self._low), dtype=np.int32)[:, None]
        places = look_up(self._first_places, cells + offsets)
        for _ in range(self._n_steps):
            places += tf.cast(values > look_up(self._edges, places), tf.int32)
        return places


def _low_and_scale(edges: NDArray[np.float64]) -> tuple[float, float]:
    return edges[0], (N_CELLS - 1) / (edges[-1] - edges[0])


def _cells_of(edges: NDArray[np.float64]) -> NDArray[np.int64]:
    low, scale = _low_and_scale(edges)
    return ((edges - low) * scale).clip(0, N_CELLS - 1).astype(np.int64)
