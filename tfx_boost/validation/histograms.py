"""Histograms of numeric columns from a sample.

TFDV's own cost more than all its other statistics together, and hold only deciles.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from tensorflow_metadata.proto.v0.statistics_pb2 import Histogram, NumericStatistics

_SAMPLE_SIZE = 8192
N_QUANTILES = 100


class NumberSample:
    """A uniform sample of a column's finite values: all of them while they are few."""

    def __init__(self) -> None:
        self._values: NDArray[np.number] = np.empty(0, np.float32)
        self._rate, self._count = 1.0, 0
        self._low, self._high = np.inf, -np.inf

    def add(self, column: pa.Array, random: np.random.Generator) -> None:
        values = column.flatten().to_numpy()
        if not (finite := np.isfinite(values)).all():
            values = values[finite]
        if not len(values):
            return
        self._count += len(values)
        self._low, self._high = min(self._low, values.min()), max(self._high, values.max())
        if self._count * self._rate > 2 * _SAMPLE_SIZE:
            rate = _SAMPLE_SIZE / self._count
            self._values = _share(self._values, rate / self._rate, random)
            self._rate = rate
        self._values = np.concatenate([self._values, _share(values, self._rate, random)])

    def describe(self, statistics: NumericStatistics) -> None:
        """Add the median and both kinds of histogram, as TFDV would."""
        if not len(self._values):
            return
        values = np.sort(self._values).astype(np.float64)
        edges = values[np.rint(np.linspace(0, len(values) - 1, N_QUANTILES + 1)).astype(int)]
        edges[[0, -1]] = self._low, self._high
        statistics.median = edges[N_QUANTILES // 2]

        even = np.linspace(edges[0], edges[-1], 11 if edges[0] < edges[-1] else 2)
        counts = np.diff([0, *np.searchsorted(values, even[1:-1]), len(values)])
        _add_histogram(statistics, Histogram.STANDARD, even, counts * self._count / len(values))
        shares = np.full(N_QUANTILES, self._count / N_QUANTILES)
        _add_histogram(statistics, Histogram.QUANTILES, edges, shares)


def _share(
    values: NDArray[np.number], rate: float, random: np.random.Generator
) -> NDArray[np.number]:
    if rate == 1:
        return values
    size = random.binomial(len(values), rate)
    return values[random.choice(len(values), size, replace=False, shuffle=False)]


def _add_histogram(
    statistics: NumericStatistics,
    kind: int,
    edges: NDArray[np.float64],
    counts: NDArray[np.float64],
) -> None:
    buckets, ends = statistics.histograms.add(type=kind).buckets, edges.tolist()
    for low, high, count in zip(ends[:-1], ends[1:], counts.tolist(), strict=True):
        buckets.add(low_value=low, high_value=high, sample_count=count)
