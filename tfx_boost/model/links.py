"""From margins to predictions."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.task import Link


def apply_link(link: Link, margins: NDArray[np.float64]) -> NDArray[np.float64]:
    """Predictions for `margins`, shape (rows, outputs). `logit` gives a column for each class."""
    if link == "identity":
        return margins
    if link == "log":
        return np.exp(margins)
    if link == "logit":
        # Each class from its own exponential: `1 - p` would round a small probability to zero.
        odds = np.exp(np.minimum(np.concatenate([-margins, margins], axis=1), 0.0))
        return odds / (odds[:, :1] + odds[:, 1:])
    odds = np.exp(margins - margins.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
