"""Statistics on an Apache Beam runner, for Examples that outgrow one machine."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import tensorflow_data_validation as tfdv
from tensorflow_metadata.proto.v0.schema_pb2 import INT, Schema

from tfx_boost.examples.parts import count_row_groups, read_lists
from tfx_boost.storage.location import locate
from tfx_boost.validation.summaries import MAX_CATEGORIES, N_QUANTILES


def write_on_beam(
    jobs: dict[Path, list[Path]], codes: Sequence[str], beam_args: Sequence[str]
) -> None:
    """Write to each key the statistics of its Parquet files, which the workers must see too."""
    schema = Schema()
    for code in codes:
        schema.feature.add(name=code, type=INT).int_domain.is_categorical = True
    options = tfdv.StatsOptions(
        schema=schema,
        num_quantiles_histogram_buckets=N_QUANTILES,
        num_rank_histogram_buckets=MAX_CATEGORIES,
    )
    with beam.Pipeline(argv=list(beam_args)) as pipeline:
        for target, paths in jobs.items():
            name = target.parent.name
            groups = [
                (str(path), group) for path in paths for group in range(count_row_groups(path))
            ]
            _ = (
                pipeline
                | f"List[{name}]" >> beam.Create(groups)
                | f"Read[{name}]" >> beam.FlatMapTuple(_read_group)
                | f"Count[{name}]" >> tfdv.GenerateStatistics(options)
                | f"Write[{name}]" >> tfdv.WriteStatisticsToBinaryFile(str(target))
            )


def _read_group(path: str, group: int) -> Iterator[pa.RecordBatch]:
    return read_lists(locate(path), groups=[group])
