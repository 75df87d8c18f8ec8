"""When two probabilities count as equal in a decision.

A forest's votes often equal the threshold, or each other, but for rounding in its leaves and sums.
"""

from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

TIE = 1e-6
"""It is relative, so that a threshold near 0 or 1 keeps its meaning."""

Threshold = TypeVar("Threshold", float, NDArray[np.float64])


def beyond_ties(threshold: Threshold) -> Threshold:
    """What the positive one of two classes must exceed to win at this `threshold`."""
    return threshold / (1 - TIE * (1 - threshold))


def first_best(probabilities: NDArray[np.float64], weights: ArrayLike) -> NDArray[np.intp]:
    """For each row, the first class whose probability times its weight ties with the largest."""
    scores = probabilities * np.asarray(weights)
    return np.minimum(scores, scores.max(axis=1, keepdims=True) * (1 - TIE)).argmax(axis=1)
