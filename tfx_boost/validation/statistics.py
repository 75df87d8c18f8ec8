"""The statistics of each split and each new span, in StatisticsGen's layout."""

import shutil
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    DatasetFeatureStatisticsList,
)

from tfx_boost.contract.arrays import read_ahead
from tfx_boost.examples.info import SPLITS
from tfx_boost.examples.parts import list_parts, read_lists
from tfx_boost.examples.reading import columnar, read_info
from tfx_boost.validation.summaries import TableSummary

_FILE = "FeatureStats.pb"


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
    codes = [name for name in categories if info.types.get(name) == "integer"]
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
        from tfx_boost.validation.beam_statistics import write_on_beam  # Seconds to import.

        write_on_beam({folder / _FILE: jobs[folder] for folder in jobs}, codes, beam_args)
    else:
        for folder, paths in jobs.items():
            (folder / _FILE).write_bytes(_statistics(paths, codes).SerializeToString())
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


def _statistics(paths: Iterable[Path], codes: Collection[str]) -> DatasetFeatureStatisticsList:
    summary = TableSummary(codes)
    for batch in read_ahead(batch for path in paths for batch in read_lists(path)):
        values = (column.flatten() for column in batch.columns)
        summary.add_values(len(batch), zip(batch.schema.names, values, strict=True))
    return as_list(summary.describe())


def _read(folder: Path) -> DatasetFeatureStatistics:
    return DatasetFeatureStatisticsList.FromString((folder / _FILE).read_bytes()).datasets[0]
