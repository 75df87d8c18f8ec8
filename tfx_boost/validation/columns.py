"""One column's statistics, in the form that the checks need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    CommonStatistics,
    DatasetFeatureStatistics,
    FeatureNameStatistics,
    Histogram,
)

from tfx_boost.contract.words import plainest


@dataclass(frozen=True)
class ColumnStatistics:
    feature: FeatureNameStatistics

    @property
    def is_text(self) -> bool:
        return bool(self.feature.HasField("string_stats"))

    @property
    def is_integer(self) -> bool:
        return bool(self.feature.type == FeatureNameStatistics.INT)

    @cached_property
    def present(self) -> int:
        return int(self._common.num_non_missing)

    @property
    def rows(self) -> int:
        return self.present + int(self._common.num_missing)

    @property
    def _common(self) -> CommonStatistics:
        return (self.feature.string_stats if self.is_text else self.feature.num_stats).common_stats

    @cached_property
    def quantiles(self) -> NDArray[np.float64]:
        """Evenly spaced quantiles, from the least value to the greatest."""
        for histogram in self.feature.num_stats.histograms:
            if histogram.type == Histogram.QUANTILES and histogram.buckets:
                ends = [bucket.high_value for bucket in histogram.buckets]
                edges = np.array([histogram.buckets[0].low_value, *ends])
                return edges[np.isfinite(edges)]
        return np.empty(0)

    @cached_property
    def counts(self) -> dict[str, float]:
        """By category, the commonest first. Spellings that the model takes for one are one."""
        counts: dict[str, float] = {}
        for bucket in self.feature.string_stats.rank_histogram.buckets:
            name = plainest(bucket.label)
            counts[name] = counts.get(name, 0) + bucket.sample_count
        return counts

    @property
    def only_value(self) -> str | float | None:
        """The value, if all rows that have one have the same."""
        if self.is_text:
            return next(iter(self.counts)) if len(self.counts) == 1 else None
        return float(self.quantiles[0]) if len(set(self.quantiles)) == 1 else None

    def share_of(self, value: str | float) -> float:
        """Exact for a category and for zero, and otherwise no less than the truth."""
        if isinstance(value, str):
            return self.counts.get(value, 0) / self.present
        if value == 0:
            return float(self.feature.num_stats.num_zeros / self.present)
        return min(float((self.quantiles == value).sum() + 1) / max(len(self.quantiles) - 1, 1), 1)


Columns = dict[str, ColumnStatistics]


def by_column(statistics: DatasetFeatureStatistics) -> Columns:
    return {f.path.step[0]: ColumnStatistics(f) for f in statistics.features}
