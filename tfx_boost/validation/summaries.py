"""One column's statistics, gathered batch by batch and written in TFDV's form.

TFDV's own generators take several times as long, and their histograms hold only deciles.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    CommonStatistics,
    DatasetFeatureStatistics,
    FeatureNameStatistics,
    Histogram,
    NumericStatistics,
)

from tfx_boost.contract.arrays import whole

N_QUANTILES = 100
MAX_CATEGORIES = 60_000
"""Up to this many categories of a column are counted exactly."""
_N_TOP_VALUES = 20
_N_LISTED_IDS = 200  # Over 100, or TFDV would take the list for a domain.
_LONGEST_CATEGORY, TOO_LONG = 1024, "__LARGE_BYTES__"  # As in TFDV.
_SAMPLE_SIZE = 8192
_RANKS = np.linspace(0, 1, N_QUANTILES + 1)


class TableSummary:
    """The statistics of every column. Numbers among `codes` are counted by value, as text is."""

    def __init__(self, codes: Collection[str] = (), seed: int = 0) -> None:
        """Summaries that will be merged need different seeds."""
        self.rows, self._codes, self._random = 0, codes, np.random.default_rng(seed)
        self._summaries: dict[str, Any] = {}
        self._present: dict[str, int] = {}
        self._types: dict[str, int] = {}

    def add(self, table: pa.Table) -> None:
        self.rows += len(table)
        for name, column in zip(table.column_names, table.columns, strict=True):
            values = whole(column).drop_null()
            if name not in self._summaries:
                is_text = values.type == pa.string()
                is_counted = is_text or name in self._codes
                self._summaries[name] = (
                    CategorySummary() if is_counted else NumberSummary(self._random)
                )
                self._types[name] = (
                    FeatureNameStatistics.STRING if is_text else FeatureNameStatistics.INT
                )
            if pa.types.is_floating(values.type):
                self._types[name] = FeatureNameStatistics.FLOAT
            self._present[name] = self._present.get(name, 0) + len(values)
            self._summaries[name].add(values)

    def merge(self, other: "TableSummary") -> None:
        """Add the summary of other rows, which must not be used again."""
        self.rows += other.rows
        for name, summary in other._summaries.items():
            if name in self._summaries:
                self._summaries[name].merge(summary)
            else:
                self._summaries[name] = summary
            if self._types.get(name) != FeatureNameStatistics.FLOAT:
                self._types[name] = other._types[name]
            self._present[name] = self._present.get(name, 0) + other._present[name]

    def describe(self) -> DatasetFeatureStatistics:
        dataset = DatasetFeatureStatistics(num_examples=self.rows)
        for name, summary in self._summaries.items():
            present = self._present[name]
            in_a_cell = min(present, 1)
            common = CommonStatistics(
                num_non_missing=present,
                num_missing=self.rows - present,
                min_num_values=in_a_cell,
                max_num_values=in_a_cell,
                avg_num_values=in_a_cell,
                tot_num_values=present,
            )
            feature = dataset.features.add(path={"step": [name]}, type=self._types[name])
            summary.describe(feature, common)
        return dataset


class NumberSummary:
    """Exact moments of the finite values, and histograms of a uniform sample of them."""

    def __init__(self, random: np.random.Generator) -> None:
        self._random, self._rate = random, 1.0
        self._sample: NDArray[np.number] = np.empty(0, np.float32)
        self._n_finite = self._n_zeros = 0
        self._mean = self._squares = 0.0
        self._low, self._high = np.inf, -np.inf
        self._infinities: list[float] = []

    def add(self, column: pa.Array) -> None:
        values = column.to_numpy()
        if not (finite := np.isfinite(values)).all():
            self._infinities += np.unique(values[~finite]).tolist()
            values = values[finite]
        if not len(values):
            return
        self._n_zeros += np.count_nonzero(values == 0)
        self._low, self._high = min(self._low, values.min()), max(self._high, values.max())
        mean = values.mean(dtype=np.float64)
        squares = np.square(np.subtract(values, mean, dtype=np.float64)).sum()
        self._add_moments(len(values), mean, squares)
        self._add_sample(values, 1.0)

    def merge(self, other: "NumberSummary") -> None:
        self._infinities = list({*self._infinities, *other._infinities})
        if other._n_finite:
            self._n_zeros += other._n_zeros
            self._low, self._high = min(self._low, other._low), max(self._high, other._high)
            self._add_moments(other._n_finite, other._mean, other._squares)
            self._add_sample(other._sample, other._rate)

    def _add_moments(self, count: int, mean: float, squares: float) -> None:
        self._n_finite += count
        share, shift = count / self._n_finite, mean - self._mean
        self._squares += squares + shift**2 * count * (1 - share)
        self._mean += shift * share

    def _add_sample(self, values: NDArray[np.number], their_rate: float) -> None:
        rate = min(self._rate, their_rate)
        if self._n_finite * rate > 2 * _SAMPLE_SIZE:
            rate = _SAMPLE_SIZE / self._n_finite
        ours, self._rate = self._some(self._sample, rate / self._rate), rate
        self._sample = np.concatenate([ours, self._some(values, rate / their_rate)])

    def describe(self, feature: FeatureNameStatistics, common: CommonStatistics) -> None:
        statistics = feature.num_stats
        statistics.common_stats.CopyFrom(common)
        if self._n_finite:
            statistics.mean, statistics.num_zeros = self._mean, self._n_zeros
            statistics.std_dev = np.sqrt(self._squares / self._n_finite)
            self._add_histograms(statistics)
        if common.num_non_missing:
            statistics.min = min([self._low, *self._infinities])
            statistics.max = max([self._high, *self._infinities])

    def _some(self, values: NDArray[np.number], rate: float) -> NDArray[np.number]:
        if rate == 1:
            return values
        size = self._random.binomial(len(values), rate)
        return values[self._random.choice(len(values), size, replace=False, shuffle=False)]

    def _add_histograms(self, statistics: NumericStatistics) -> None:
        values = np.sort(self._sample).astype(np.float64)
        quantiles = values[np.rint(_RANKS * (len(values) - 1)).astype(int)]
        quantiles[[0, -1]] = self._low, self._high
        statistics.median = quantiles[N_QUANTILES // 2]

        even = np.linspace(quantiles[0], quantiles[-1], 11 if self._low < self._high else 2)
        shares = np.diff([0, *np.searchsorted(values, even[1:-1]), len(values)]) / len(values)
        for kind, edges, counts in (
            (Histogram.STANDARD, even, (shares * self._n_finite).tolist()),
            (Histogram.QUANTILES, quantiles, [self._n_finite / N_QUANTILES] * N_QUANTILES),
        ):
            add, ends = statistics.histograms.add(type=kind).buckets.add, edges.tolist()
            for low, high, count in zip(ends[:-1], ends[1:], counts, strict=True):
                add(low_value=low, high_value=high, sample_count=count)


class CategorySummary:
    """Counts by value. Where they grow too many, the rarest go, and a sketch counts those."""

    def __init__(self) -> None:
        self._values = pa.array([], pa.string())
        self._counts: NDArray[np.number] = np.empty(0)
        self._n_bytes = 0
        self._dropped: Any = None

    def add(self, column: pa.Array) -> None:
        values, counts = column.value_counts().flatten()
        values, counts = values.cast(pa.string()), counts.to_numpy()
        lengths = pc.binary_length(values).to_numpy()
        self._n_bytes += int(lengths @ counts)
        if (too_long := lengths > _LONGEST_CATEGORY).any():
            values = pc.if_else(too_long, TOO_LONG, values)
        self._add_counts(values, counts)

    def merge(self, other: "CategorySummary") -> None:
        self._n_bytes += other._n_bytes
        if self._dropped and other._dropped:
            self._dropped.Merge(other._dropped)
        self._dropped = self._dropped or other._dropped
        self._add_counts(other._values, other._counts)

    def _add_counts(self, values: pa.Array, counts: NDArray[np.number]) -> None:
        encoded = pa.concat_arrays([self._values, values]).dictionary_encode()
        self._values = encoded.dictionary
        self._counts = np.bincount(encoded.indices, np.concatenate([self._counts, counts]))
        if len(self._values) > 2 * MAX_CATEGORIES:
            from tfx_bsl.sketches import KmvSketch  # `predict` starts quicker without it.

            self._dropped = self._dropped or KmvSketch(1 << 14)
            self._dropped.AddValues(self._values)
            kept = np.argpartition(self._counts, -MAX_CATEGORIES)[-MAX_CATEGORIES:]
            self._values, self._counts = self._values.take(kept), self._counts[kept]

    def describe(self, feature: FeatureNameStatistics, common: CommonStatistics) -> None:
        statistics, n_values = feature.string_stats, common.num_non_missing
        statistics.common_stats.CopyFrom(common)
        if not n_values:
            return
        if self._dropped:
            self._dropped.AddValues(self._values)
        statistics.unique = self._dropped.Estimate() if self._dropped else len(self._values)
        statistics.avg_length = self._n_bytes / n_values

        are_ids = n_values >= 1_000 and statistics.unique > 0.95 * n_values
        table = pa.table({"count": self._counts, "value": self._values})
        order = pc.sort_indices(table, [("count", "descending"), ("value", "descending")])
        order = order.to_numpy()[: _N_LISTED_IDS if are_ids else MAX_CATEGORIES]
        labels = self._values.take(order).to_numpy(zero_copy_only=False)
        add = statistics.rank_histogram.buckets.add
        for rank, (label, count) in enumerate(
            zip(labels, self._counts[order].tolist(), strict=True)
        ):
            add(low_rank=rank, high_rank=rank, label=label, sample_count=count)
            if rank < _N_TOP_VALUES:
                statistics.top_values.add(value=label, frequency=count)
