"""How far a share of rows can be trusted."""

from typing import Any

import numpy as np


def wilson_interval(share: Any, size: Any, quantile: float) -> tuple[Any, Any]:
    """For a share of `size` rows, or for arrays of both. It has width even at 0 and 1."""
    pull = quantile**2 / size
    half = np.sqrt(pull * np.maximum(share * (1 - share), 0) + pull**2 / 4)
    return (share + pull / 2 - half) / (1 + pull), (share + pull / 2 + half) / (1 + pull)
