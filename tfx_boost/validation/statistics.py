"""TFDV's statistics of each split and each new span, in StatisticsGen's layout."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tensorflow_data_validation.statistics import stats_impl
from tensorflow_data_validation.statistics.generators.basic_stats_generator import (
    BasicStatsGenerator,
)
from tensorflow_data_validation.statistics.generators.top_k_uniques_sketch_stats_generator import (
    TopKUniquesSketchStatsGenerator,
)
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    DatasetFeatureStatisticsList,
)

from tfx_boost.tables.arrays import read_ahead
from tfx_boost.tables.examples import columnar, read_info
from tfx_boost.tables.info import SPLITS
from tfx_boost.tables.parts import list_parts, read_lists

MAX_CATEGORIES = 60_000
"""Up to this many categories of a column are counted exactly."""
_FILE = "FeatureStats.pb"


def write_statistics(examples_uri: Path, out_uri: Path) -> None:
    examples = columnar(examples_uri)
    parts = {split: list_parts(examples, split) for split in SPLITS}
    for split in SPLITS:
        _write(out_uri / f"Split-{split}", _statistics(parts[split].values()))
    for index, span in enumerate(read_info(examples).spans):
        paths = [files[part] for files in parts.values() for part in span.parts if part in files]
        if len(paths) == sum(map(len, parts.values())):
            statistics = read_statistics(out_uri)  # All is new, and this is most of it.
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
    generators: list[Any] = [
        BasicStatsGenerator(num_quantiles_histogram_buckets=100),
        TopKUniquesSketchStatsGenerator(
            num_top_values=20,
            num_rank_histogram_buckets=MAX_CATEGORIES,
            num_kmv_buckets=1 << 14,
            length_counter_sampling_rate=0,
        ),
    ]
    states = [generator.create_accumulator() for generator in generators]
    for batch in read_ahead(batch for path in paths for batch in read_lists(path)):
        states = [g.add_input(state, batch) for g, state in zip(generators, states, strict=True)]
    datasets = stats_impl.extract_statistics_output(states, generators).datasets
    return datasets[0] if datasets else DatasetFeatureStatistics()


def _write(folder: Path, statistics: DatasetFeatureStatistics) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _FILE).write_bytes(as_list(statistics).SerializeToString(deterministic=True))


def _read(folder: Path) -> DatasetFeatureStatistics:
    return DatasetFeatureStatisticsList.FromString((folder / _FILE).read_bytes()).datasets[0]
