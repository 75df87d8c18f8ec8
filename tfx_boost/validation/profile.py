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


@dataclass(frozen=True)
class Profile:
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
                edges = [histogram.buckets[0].low_value]
                edges += [bucket.high_value for bucket in histogram.buckets]
                return np.array(edges)[np.isfinite(edges)]
        return np.empty(0)

    @cached_property
    def counts(self) -> dict[str, float]:
        """By category, the commonest first."""
        buckets = self.feature.string_stats.rank_histogram.buckets
        return {bucket.label: bucket.sample_count for bucket in buckets}


def profiles(statistics: DatasetFeatureStatistics) -> dict[str, Profile]:
    return {f.path.step[0]: Profile(f) for f in statistics.features}
