"""The statistics of each split and each new span, in StatisticsGen's layout."""

import shutil
from collections.abc import Collection, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    DatasetFeatureStatisticsList,
)

from tfx_boost.contract.arrays import batch_rows, read_ahead
from tfx_boost.examples.info import SPLITS
from tfx_boost.examples.parts import list_parts, parts_root, read_plain
from tfx_boost.examples.reading import columnar, read_info
from tfx_boost.examples.shards import RowGroup, list_row_groups
from tfx_boost.sharding.workers import Workers, in_runs
from tfx_boost.validation.summaries import TableSummary

SHARD_BATCHES = 16

_FILE = "FeatureStats.pb"


def write_statistics(
    examples_uri: Path,
    out_uri: Path,
    beam_args: Sequence[str] = (),
    categories: Collection[str] = (),
) -> None:
    """With `beam_args` that runner's workers do the work, and the result is the same.

    Integer columns among `categories` are counted by value, as text is.
    """
    examples = columnar(examples_uri)
    info = read_info(examples)
    codes = [name for name in categories if info.types.get(name) == "integer"]
    groups = {split: list_row_groups(examples, [split]) for split in SPLITS}
    jobs = {out_uri / f"Split-{split}": groups[split] for split in SPLITS}
    parts = {path: part for split in SPLITS for part, path in list_parts(examples, split).items()}
    everything = [(parts[group.path], group) for split in SPLITS for group in groups[split]]
    is_random = info.recipe.method != "time" and info.recipe.training_rows is None
    like_train = []
    for index, span in enumerate(info.spans):
        own = set(span.parts)
        chosen = [group for part, group in everything if part in own]
        if is_random and len(chosen) == len(everything):
            like_train.append(out_uri / f"Span-{index}")  # All is new, and train is a fair sample.
        elif chosen:
            jobs[out_uri / f"Span-{index}"] = chosen

    enough = SHARD_BATCHES * batch_rows(len(info.types))
    shards = [
        (folder, (seed, run))
        for folder, chosen in jobs.items()
        for seed, run in enumerate(in_runs(chosen, lambda group: len(group.rows), enough) or [[]])
    ]
    workers = Workers(beam_args, str(parts_root(examples)))
    summaries = workers.map_threaded(partial(_summarise, codes), [shard for _, shard in shards])
    for folder, of_job in groupby(zip(shards, summaries, strict=True), lambda it: it[0][0]):
        summary = TableSummary()
        for _, part_of_it in of_job:
            summary.merge(part_of_it)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _FILE).write_bytes(as_list(summary.describe()).SerializeToString())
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


def _summarise(codes: Collection[str], shard: tuple[int, list[RowGroup]]) -> TableSummary:
    seed, groups = shard
    summary = TableSummary(codes, seed)
    tables = (
        table
        for path, of_file in groupby(groups, lambda group: group.path)
        for table in read_plain(path, groups=[group.index for group in of_file])
    )
    for table in read_ahead(tables):
        summary.add(table)
    return summary


def _read(folder: Path) -> DatasetFeatureStatistics:
    return DatasetFeatureStatisticsList.FromString((folder / _FILE).read_bytes()).datasets[0]
