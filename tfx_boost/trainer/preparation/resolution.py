"""Keeps labels and weights within what sums of 30-bit gradients can tell apart."""

import numpy as np

from tfx_boost.errors import DataError
from tfx_boost.trainer.cluster import Cluster

_SMALLEST = 1e-30
"""Gradients are computed and weighted in float32."""
_LIGHTEST = 2.0**-24
_MOST_RATIO = 1e7
_ENOUGH_ROWS = 100
"""With this many near the largest, the others are rightly faint, as under a decay by age."""


def require_scale(values: np.ndarray, noun: str, cluster: Cluster) -> None:
    largest = cluster.maximum(np.array([values.max(initial=0), -values.min(initial=0)]))
    if 0 < largest < _SMALLEST:
        raise DataError(
            f"The largest {noun} is {largest:g}, too small to train with. Rescale them."
        )


def require_no_giants(values: np.ndarray, noun: str, remedy: str, cluster: Cluster) -> None:
    """A few values must not be so large that all others round to nothing beside them."""
    sizes = np.abs(values)
    largest = cluster.maximum(sizes)
    n_large = cluster.count(np.count_nonzero(sizes >= largest / _MOST_RATIO))
    n_faint = cluster.count(np.count_nonzero(sizes)) - n_large
    if n_large < _ENOUGH_ROWS and n_faint > _ENOUGH_ROWS * n_large:
        raise DataError(
            f"The largest {noun}, {largest:g}, is over {_MOST_RATIO:,.0f} times that of "
            f"{n_faint:,} of the training rows, which could not be learnt beside it. {remedy}"
        )


def within_reach(weight: np.ndarray, cluster: Cluster) -> np.ndarray:
    """With the lightest raised, so that a forest's leaf of only such rows gets their label."""
    return np.maximum(weight, (weight > 0) * (cluster.maximum(weight) * _LIGHTEST))
