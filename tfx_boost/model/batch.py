"""Transformed rows, as engines and metrics take them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Feature:
    """One column of the feature matrix."""

    name: str
    n_categories: int = 0
    """Zero for a number. Otherwise the values are the codes 0 to `n_categories - 1`."""


@dataclass(frozen=True)
class Batch:
    """Some rows. Every array has one entry per row."""

    features: NDArray[np.floating]
    """Shape (rows, features), float32 or float64. NaN is missing, or an unseen category.
    For training they may be SciPy's sparse rows."""
    label: NDArray[np.float64]
    """The value to predict, or the index of the class."""
    weight: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None
    """Added to the margin: the log of the exposure."""
    group: NDArray[np.int64] | None = None
    """The query that a row is ranked within. Rows of one query need not be adjacent."""
    position: NDArray[np.float64] | None = None
    """Where the split's rule puts a row in [0, 1). Hold-outs and folds are ranges of it."""

    def __len__(self) -> int:
        return self.features.shape[0]

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        return Batch(**{name: a[rows] for name, a in vars(self).items() if a is not None})
