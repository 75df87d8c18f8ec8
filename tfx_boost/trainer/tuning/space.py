"""The settings that a search may try, encoded as coordinates from 0 to 1."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.tuner import WHOLE, Range

Values = dict[str, Any]


@dataclass(frozen=True)
class Interval:
    """A number, along one dimension."""

    low: float
    high: float
    log: bool
    integer: bool
    width = 1

    def value(self, point: NDArray) -> float:
        low, high = self._ends
        value = low + float(point[0]) * (high - low)
        value = math.exp(value) if self.log else value
        rounded = round(value) if self.integer else float(f"{value:.{self._digits}g}")
        return type(rounded)(min(max(rounded, self.low), self.high))

    def holds(self, value: Any) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def point(self, value: float) -> list[float]:
        low, high = self._ends
        return [min(max(((math.log(value) if self.log else value) - low) / (high - low), 0), 1)]

    def every_value(self) -> range | None:
        return range(int(self.low), int(self.high) + 1) if self.integer else None

    @property
    def _ends(self) -> tuple[float, float]:
        # Half a step beyond each end gives the ends as much room as the whole numbers between.
        low, high = (self.low - 0.5, self.high + 0.5) if self.integer else (self.low, self.high)
        return (math.log(low), math.log(high)) if self.log else (low, high)

    @property
    def _digits(self) -> int:
        """Enough for dozens of steps, and few enough that a near repeat is a repeat."""
        return 2 + int(math.log10(max(abs(self.low), abs(self.high)) / (self.high - self.low)))


@dataclass(frozen=True)
class Choices:
    """Values without an order. Each has a dimension, and the highest wins."""

    choices: list[Any]

    @property
    def width(self) -> int:
        return len(self.choices)

    def value(self, point: NDArray) -> Any:
        return self.choices[point.argmax()]

    def holds(self, value: Any) -> bool:
        return value in self.choices

    def point(self, value: Any) -> list[float]:
        return [float(value == choice) for choice in self.choices]

    def every_value(self) -> list[Any]:
        return self.choices


class SearchSpace:
    def __init__(self, space: Mapping[str, Range]) -> None:
        self.axes = {name: _axis(name, values) for name, values in space.items()}
        self.dimensions, self.width = {}, 0
        for name, axis in self.axes.items():
            self.dimensions[name] = slice(self.width, self.width + axis.width)
            self.width += axis.width

    def values(self, point: NDArray) -> Values:
        return {name: axis.value(point[self.dimensions[name]]) for name, axis in self.axes.items()}

    def holds(self, values: Values) -> bool:
        return all(name in values and axis.holds(values[name]) for name, axis in self.axes.items())

    def point(self, values: Values) -> NDArray[np.float64]:
        return np.array([x for name, axis in self.axes.items() for x in axis.point(values[name])])

    def grid(self, count: int) -> Iterator[Values]:
        """The first `count` settings of a space that has no fractions, and otherwise none."""
        options = [(axis.every_value() or [])[:count] for axis in self.axes.values()]
        rows = itertools.islice(itertools.product(*options), count)
        return (dict(zip(self.axes, row, strict=True)) for row in rows)


def _axis(name: str, values: Range) -> Interval | Choices:
    if values.low is None or values.high is None:
        return Choices(list(dict.fromkeys(values.choices)))
    return Interval(values.low, values.high, values.log, values.integer or name in WHOLE)
