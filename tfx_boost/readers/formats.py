"""tf.Example, and the choice of a source for a file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import pyarrow as pa

from tfx_boost.config.data import DataSettings, FileFormat
from tfx_boost.contract.arrays import BATCH_BYTES, batch_rows
from tfx_boost.errors import DataError
from tfx_boost.readers.data_file import DataFile, as_data_file
from tfx_boost.readers.delimited import DelimitedSource
from tfx_boost.readers.excel import ExcelSource
from tfx_boost.readers.json_lines import JsonLinesSource
from tfx_boost.readers.libsvm import LibsvmSource
from tfx_boost.readers.parquet import ParquetSource, check_row_bytes
from tfx_boost.readers.snapshot import Snapshot, SnapshotSource
from tfx_boost.readers.source import Source
from tfx_boost.storage.files import compression_of, format_of


class TfRecordSource(Source):
    """Serialized tf.Example, as a stock ExampleGen writes it."""

    typed, has_header, keeps_floats = True, False, True

    def tables(self) -> Iterator[pa.Table]:
        import tensorflow as tf
        from google.protobuf.message import DecodeError
        from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

        compression = "GZIP" if compression_of(self.path) else ""
        with self.open() as file:
            declared = int.from_bytes(file.read(8), "little")
        check_row_bytes(self.path, declared)
        n_rows = min(1 << 14, BATCH_BYTES // max(declared, 1))
        names: set[str] = set()

        def has_new_names(records: list[bytes]) -> bool:
            known = len(names)
            for record in records:
                names.update(tf.train.Example.FromString(record).features.feature)
                self.check_width(len(names))
            return len(names) > known

        try:
            for examples in tf.data.TFRecordDataset(str(self.path), compression).batch(n_rows):
                records = examples.numpy().tolist()
                # Decoding takes rows times names, so they are counted first: in every row only
                # if a sample shows that they differ.
                has_new_names(records[:1])
                if has_new_names(records[::32]):
                    has_new_names(records)
                step = batch_rows(len(names))
                for start in range(0, len(records), step):
                    batch = ExamplesToRecordBatchDecoder().DecodeBatch(
                        records[start : start + step]
                    )
                    self.check_width(batch.num_columns)
                    yield pa.Table.from_batches([batch]).select(sorted(batch.schema.names))
        except (tf.errors.OpError, RuntimeError, DecodeError) as error:
            raise DataError(f"{self.name} cannot be read as tf.Example records: {error}") from None


_SOURCES: dict[FileFormat, type[Source]] = {
    "csv": DelimitedSource,
    "parquet": ParquetSource,
    "xlsx": ExcelSource,
    "jsonl": JsonLinesSource,
    "libsvm": LibsvmSource,
    "tfrecord": TfRecordSource,
}


def _source(file: DataFile, settings: DataSettings) -> Source:
    if isinstance(file, Snapshot):
        return SnapshotSource(file, settings)
    return _SOURCES[settings.format or format_of(file.path)](file, settings)


def open_sources(
    files: Sequence[DataFile | Path], settings: DataSettings, columns: Iterable[str]
) -> list[Source]:
    """`columns` are those that the reader knows of."""
    sources = [_source(as_data_file(file), settings) for file in files]
    for source in sources:
        source.check_expansion()
    if sparse := [source for source in sources if isinstance(source, LibsvmSource)]:
        widths = [int(name[1:]) + 1 for name in columns if re.fullmatch(r"f[0-9]+", name)]
        widths += [source.width for source in sparse if len(sparse) > 1]
        for source in sparse:
            source.least_width = max(widths, default=0)
    return sources
