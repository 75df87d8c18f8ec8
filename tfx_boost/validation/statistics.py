"""TFDV's statistics of each split and each new span, in StatisticsGen's layout."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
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
from tensorflow_metadata.proto.v0.schema_pb2 import INT, Schema
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    DatasetFeatureStatisticsList,
)

from tfx_boost.tables.arrays import read_ahead
from tfx_boost.tables.examples import columnar, read_info
from tfx_boost.tables.info import SPLITS
from tfx_boost.tables.parts import list_parts, read_lists
from tfx_boost.validation.beam_statistics import write_on_beam
from tfx_boost.validation.histograms import NumberSample

MAX_CATEGORIES = 60_000
"""Up to this many categories of a column are counted exactly."""
_FILE = "FeatureStats.pb"
_NO_HISTOGRAMS = PerFeatureStatsConfig([], PerFeatureStatsConfig.INCLUDE)


def write_statistics(
    examples_uri: Path,
    out_uri: Path,
    beam_args: Sequence[str] = (),
    categories: Collection[str] = (),
) -> None:
    """With `beam_args`, TFDV's own pipeline does the work on that runner.

    Integer columns among `categories` are counted by value, as text is.
    """
    examples = columnar(examples_uri)
    info = read_info(examples)
    codes = Schema()
    for name in categories:
        if info.types.get(name) == "integer":
            codes.feature.add(name=name, type=INT).int_domain.is_categorical = True
    parts = {split: list_parts(examples, split) for split in SPLITS}
    jobs = {out_uri / f"Split-{split}": list(parts[split].values()) for split in SPLITS}
    is_random = info.recipe.method != "time" and info.recipe.training_rows is None
    like_train = []
    for index, span in enumerate(info.spans):
        paths = [files[part] for files in parts.values() for part in span.parts if part in files]
        if is_random and len(paths) == sum(map(len, parts.values())):
            like_train.append(out_uri / f"Span-{index}")  # All is new, and train is a fair sample.
        elif paths:
            jobs[out_uri / f"Span-{index}"] = paths

    for folder in jobs:
        folder.mkdir(parents=True, exist_ok=True)
    if beam_args:
        write_on_beam(
            {folder / _FILE: jobs[folder] for folder in jobs}, codes, MAX_CATEGORIES, beam_args
        )
    else:
        for folder, paths in jobs.items():
            statistics = as_list(_statistics(paths, codes))
            (folder / _FILE).write_bytes(statistics.SerializeToString(deterministic=True))
    for folder in like_train:
        shutil.copytree(out_uri / "Split-train", folder, dirs_exist_ok=True)


def read_statistics(uri: Path, split: str = "train") -> DatasetFeatureStatistics:
    return _read(Path(uri) / f"Split-{split}")


def read_span_statistics(uri: Path, index: int) -> DatasetFeatureStatistics | None:
    """None for a span without rows, or from a stock StatisticsGen, which knows no spans."""
    folder = Path(uri) / f"Span-{index}"
    return _read(folder) if folder.exists() else None


def as_list(statistics: DatasetFeatureStatistics) -> DatasetFeatureStatisticsList:
    return DatasetFeatureStatisticsList(datasets=[statistics])


def _statistics(paths: Iterable[Path], codes: Schema) -> DatasetFeatureStatistics:
    """Run the generators that StatisticsGen runs, without Beam round them."""
    generators = [
        BasicStatsGenerator(schema=codes, feature_config=_NO_HISTOGRAMS),
        _counter(MAX_CATEGORIES, codes),
        _counter(200, codes),  # Over 100, or TFDV would take the list for a domain.
    ]
    states = [generator.create_accumulator() for generator in generators]
    samples: defaultdict[str, NumberSample] = defaultdict(NumberSample)
    coded = {feature.name for feature in codes.feature}
    repeats: dict[str, bool] = {}
    random = np.random.default_rng(0)
    for batch in read_ahead(batch for path in paths for batch in read_lists(path)):
        categories: dict[str, pa.Array] = {}
        ids: dict[str, pa.Array] = {}
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            if name in coded or pa.types.is_large_binary(column.type.value_type):
                if name not in repeats:
                    repeats[name] = _repeats(column.flatten())
                (categories if repeats[name] else ids)[name] = column
            else:
                samples[name].add(column, random)
        inputs = [batch, pa.RecordBatch.from_pydict(categories), pa.RecordBatch.from_pydict(ids)]
        states = [g.add_input(*given) for g, *given in zip(generators, states, inputs, strict=True)]
    (statistics,) = stats_impl.extract_statistics_output(states, generators).datasets
    for feature in statistics.features:
        if sample := samples.get(feature.path.step[0]):
            sample.describe(feature.num_stats)
    return statistics


def _counter(n_categories: int, codes: Schema) -> TopKUniquesSketchStatsGenerator:
    return TopKUniquesSketchStatsGenerator(
        schema=codes,
        num_top_values=20,
        num_rank_histogram_buckets=n_categories,
        num_misragries_buckets=max(n_categories, 4096),
        num_kmv_buckets=1 << 14,
        length_counter_sampling_rate=0,
    )


def _repeats(values: pa.Array) -> bool:
    """False for ids and timestamps, whose values are not worth listing."""
    return len(values) < 1_000 or len(values.unique()) < 0.98 * len(values)


def _read(folder: Path) -> DatasetFeatureStatistics:
    return DatasetFeatureStatisticsList.FromString((folder / _FILE).read_bytes()).datasets[0]
