"""What every metric takes and gives.

A metric gives its value and each row's influence on it: the row's weight times the derivative of
the metric by that weight. The squares of the influences add up to the sampling variance (the
infinitesimal jackknife), and two models' influences subtract to give a paired comparison.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A metric's value, which is NaN where the rows do not define it."""

    value: float
    influence: Floats = field(default_factory=lambda: np.zeros(0))
    """One entry for each row or, once pooled, for each independent unit."""
    support: float = math.inf
    """For a share, the number of rows that it is a share of."""

    @property
    def is_defined(self) -> bool:
        return math.isfinite(self.value)

    @property
    def standard_error(self) -> float:
        n_units = len(self.influence)
        if n_units < 2:
            return math.inf
        return math.sqrt(np.square(self.influence).sum() * n_units / (n_units - 1))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The paired difference of two estimates from the same rows."""
        if not (self.is_defined and other.is_defined):
            return UNDEFINED
        return Estimate(self.value - other.value, self.influence - other.influence)


UNDEFINED = Estimate(math.nan)


@dataclass(frozen=True)
class Outcomes:
    """Labels beside a model's predictions. Of two classes, the second is the positive one."""

    label: Floats
    """The value, or the index of the class."""
    predicted: Floats
    """Shape (rows, classes) of probabilities, or (rows, 1) of predicted values."""
    weight: Floats
    group: NDArray[np.int64] | None = None
    decided: NDArray[np.intp] | None = None
    """The class that is served as each row's prediction. By default, the likeliest."""
    stands_for: Floats | None = None
    """In a sample, for how many rows each one stands. That is a factor of its weight."""

    def __len__(self) -> int:
        return len(self.label)

    def take(self, rows: NDArray[np.intp]) -> "Outcomes":
        group = None if self.group is None else self.group[rows]
        decided = None if self.decided is None else self.decided[rows]
        stands_for = None if self.stands_for is None else self.stands_for[rows]
        return Outcomes(
            self.label[rows], self.predicted[rows], self.weight[rows], group, decided, stands_for
        )

    def count(self, rows: NDArray | slice = slice(None)) -> int:
        """How many rows these, or all, stand for."""
        if self.stands_for is None:
            return len(self.label[rows])
        return round(self.stands_for[rows].sum())

    @property
    def value(self) -> Floats:
        """The predicted value or, of two classes, the probability of the second."""
        return self.predicted[:, -1]

    @cached_property
    def rank(self) -> NDArray[np.intp]:
        """How many distinct values are above each row's `value`."""
        return np.unique(-self.value, return_inverse=True)[1]

    @cached_property
    def predicted_class(self) -> NDArray[np.intp]:
        return self.predicted.argmax(axis=1) if self.decided is None else self.decided

    @cached_property
    def unit(self) -> NDArray[np.intp]:
        """Numbers the independently drawn units from 0: the groups, or else the rows."""
        if self.group is None:
            return np.arange(len(self))
        return np.unique(self.group, return_inverse=True)[1]


def sums(index: NDArray[np.intp], values: NDArray, size: int = 0) -> Floats:
    """The sum of the `values` at each `index`."""
    return np.asarray(np.bincount(index, values, size), float)


def ratio(above: NDArray, below: NDArray, weight: Floats) -> Estimate:
    """The weighted sum of `above` over the weighted sum of `below`."""
    above, below = above * weight, below * weight
    total = below.sum()
    if total == 0:
        return UNDEFINED
    value = above.sum() / total
    return Estimate(float(value), (above - value * below) / total, np.count_nonzero(below))


def mean(values: NDArray, weight: Floats) -> Estimate:
    return ratio(values, np.ones(1), weight)
