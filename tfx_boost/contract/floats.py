"""The precision of a model's inputs, which is the same in every back end."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

SMALLEST = float(np.finfo(np.float32).tiny)
"""Anything nearer to zero is zero, since TensorFlow's CPU kernels cannot tell the two apart."""
LARGEST_INTEGER = 2.0**63 - 1024
"""The largest float64 that fits an int64."""


def narrowed(values: ArrayLike) -> NDArray[np.float64]:
    """Rounded to float32."""
    with np.errstate(over="ignore"):
        rounded = np.array(values, np.float32)
    rounded[np.abs(rounded) < SMALLEST] = 0
    return rounded.astype(np.float64)
