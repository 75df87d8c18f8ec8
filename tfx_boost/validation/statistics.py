"""TFDV's statistics of each split and each new span, in StatisticsGen's layout."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
from tensorflow_data_validation.statistics import stats_impl
from tensorflow_data_validation.statistics.generators.basic_stats_generator import (
    BasicStatsGenerator,
)
from tensorflow_data_validation.statistics.generators.top_k_uniques_sketch_stats_generator import (
    TopKUniquesSketchStatsGenerator,
)
from tensorflow_data_validation.types import PerFeatureStatsConfig
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    DatasetFeatureStatisticsList,
)

from tfx_boost.tables.arrays import read_ahead
from tfx_boost.tables.examples import columnar, read_info
from tfx_boost.tables.info import SPLITS
from tfx_boost.tables.parts import list_parts, read_lists
from tfx_boost.validation.histograms import NumberSample

MAX_CATEGORIES = 60_000
"""Up to this many categories of a column are counted exactly."""
_FILE = "FeatureStats.pb"
_NO_HISTOGRAMS = PerFeatureStatsConfig([], PerFeatureStatsConfig.INCLUDE)


def write_statistics(examples_uri: Path, out_uri: Path) -> None:
    examples = columnar(examples_uri)
    parts = {split: list_parts(examples, split) for split in SPLITS}
    for split in SPLITS:
        _write(out_uri / f"Split-{split}", _statistics(parts[split].values()))
    info = read_info(examples)
    is_random = info.recipe.method != "time" and info.recipe.training_rows is None
    for index, span in enumerate(info.spans):
        paths = [files[part] for files in parts.values() for part in span.parts if part in files]
        if is_random and len(paths) == sum(map(len, parts.values())):
            statistics = read_statistics(out_uri)  # All is new, and this is a fair part of it.
        else:
            statistics = _statistics(paths)
        _write(out_uri / f"Span-{index}", statistics)


def read_statistics(uri: Path, split: str = "train") -> DatasetFeatureStatistics:
    return _read(Path(uri) / f"Split-{split}")


def read_span_statistics(uri: Path, index: int) -> DatasetFeatureStatistics | None:
    """None if a stock StatisticsGen wrote the artifact, as that knows no spans."""
    folder = Path(uri) / f"Span-{index}"
    return _read(folder) if folder.exists() else None


def as_list(statistics: DatasetFeatureStatistics) -> DatasetFeatureStatisticsList:
    return DatasetFeatureStatisticsList(datasets=[statistics])


def _statistics(paths: Iterable[Path]) -> DatasetFeatureStatistics:
    """Run the generators that StatisticsGen runs, without Beam round them."""
    generators = [
        BasicStatsGenerator(feature_config=_NO_HISTOGRAMS),
        _counter(MAX_CATEGORIES),
        _counter(100),
    ]
    states = [generator.create_accumulator() for generator in generators]
    samples: defaultdict[str, NumberSample] = defaultdict(NumberSample)
    repeats: dict[str, bool] = {}
    random = np.random.default_rng(0)
    for batch in read_ahead(batch for path in paths for batch in read_lists(path)):
        categories: dict[str, pa.Array] = {}
        ids: dict[str, pa.Array] = {}
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if pa.types.is_large_binary(column.type.value_type):
                if name not in repeats:
                    repeats[name] = _repeats(column.flatten())
                (categories if repeats[name] else ids)[name] = column
            else:
                samples[name].add(column, random)
        inputs = [batch, pa.RecordBatch.from_pydict(categories), pa.RecordBatch.from_pydict(ids)]
        states = [g.add_input(*given) for g, *given in zip(generators, states, inputs, strict=True)]
    datasets = stats_impl.extract_statistics_output(states, generators).datasets
    statistics = datasets[0] if datasets else DatasetFeatureStatistics()
    for feature in statistics.features:
        if sample := samples.get(feature.path.step[0]):
            sample.describe(feature.num_stats)
    return statistics


def _counter(n_categories: int) -> TopKUniquesSketchStatsGenerator:
    return TopKUniquesSketchStatsGenerator(
        num_top_values=20,
        num_rank_histogram_buckets=n_categories,
        num_misragries_buckets=max(n_categories, 4096),
        num_kmv_buckets=1 << 14,
        length_counter_sampling_rate=0,
    )


def _repeats(values: pa.Array) -> bool:
    """False for ids and timestamps, whose values are not worth listing."""
    return len(values) < 10_000 or len(values.unique()) < 0.98 * len(values)


def _write(folder: Path, statistics: DatasetFeatureStatistics) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FILE).write_bytes(as_list(statistics).SerializeToString(deterministic=True))


def _read(folder: Path) -> DatasetFeatureStatistics:
    return DatasetFeatureStatisticsList.FromString((folder / _FILE).read_bytes()).datasets[0]
