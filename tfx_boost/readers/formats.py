"""The formats that need no dialect: Parquet, LibSVM and tf.Example, and the choice of a source."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfx_boost.config.data import DataSettings, FileFormat
from tfx_boost.contract.arrays import BATCH_BYTES, batch_rows
from tfx_boost.errors import DataError
from tfx_boost.readers.delimited import DelimitedSource
from tfx_boost.readers.json_lines import JsonLinesSource
from tfx_boost.readers.parquet_footer import check_footer
from tfx_boost.readers.source import MAX_COLUMNS, Source, flattened
from tfx_boost.storage.files import compression_of, format_of

MAX_ROW_BYTES = 64 << 20

_SAMPLED_ROWS = 8


class ParquetSource(Source):
    typed = True

    def tables(self) -> Iterator[pa.Table]:
        check_footer(self.path)
        file = pq.ParquetFile(self.path, buffer_size=1 << 16)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        n_rows = min(batch_rows(file.metadata.num_columns), BATCH_BYTES // self._row_bytes(file))
        for batch in file.iter_batches(n_rows):
            table = pa.Table.from_batches([batch])
            yield flattened(table.drop(list(set(table.column_names) - set(names))))

    def _row_bytes(self, file: pq.ParquetFile) -> int:
        """What a row takes in memory: as declared, or as the first rows show if that is more."""
        columns = [file.schema.column(index) for index in range(file.metadata.num_columns)]
        lists = [index for index, column in enumerate(columns) if column.max_repetition_level]
        size = 1
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            items = sum(group.column(index).num_values for index in lists)
            size = max(size, (group.total_byte_size + 8 * items) // max(group.num_rows, 1))
        # A text that is stored once may stand in every row.
        texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
        if texts and size <= MAX_ROW_BYTES and file.metadata.num_rows:
            head = next(file.iter_batches(_SAMPLED_ROWS, columns=texts))
            size = max(size, head.nbytes // max(len(head), 1))
        _check_row_bytes(self.path, size)
        return size


def _check_row_bytes(path: Path, size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise DataError(
            f"{path} declares rows of {size >> 20:,} MB, and the limit is {MAX_ROW_BYTES >> 20} "
            "MB. Leave out its largest columns, or set data.format if it is another kind of file."
        )


class LibsvmSource(Source):
    """Columns `label`, `qid` if there are queries, and `f<index>`, where absent entries are 0."""

    least_width = 0
    """A file need not show the highest index that a model or another file has."""

    def width(self) -> int:
        ends = (re.search(r"\s(\d{1,18}):\S+\s*$", line.partition("#")[0]) for line in self.lines())
        return max((int(end[1]) + 1 for end in ends if end), default=0)

    def tables(self) -> Iterator[pa.Table]:
        from sklearn.datasets import load_svmlight_file

        try:
            matrix, label, query = load_svmlight_file(self.path, zero_based=True, query_id=True)
        except ValueError as error:
            raise DataError(f"{self.path} cannot be read as LibSVM: {error}") from None
        except OverflowError:
            raise DataError(
                f"{self.path} has an index beyond the limit of {MAX_COLUMNS:,} columns. Number "
                "its features from 0."
            ) from None
        width = max(matrix.shape[1], self.least_width)
        self.check_width(width)
        matrix.resize(len(label), width)
        sizes = Path(f"{self.path}.query")
        if not len(query) and sizes.exists():
            try:
                counts = np.loadtxt(sizes, np.uint32, ndmin=1).astype(np.int64)
            except (ValueError, OverflowError) as error:
                raise DataError(f"{sizes} must hold each query's row count: {error}") from None
            if counts.sum() != len(label):
                raise DataError(f"{sizes} counts {counts.sum()} rows, and there are {len(label)}.")
            query = np.repeat(np.arange(len(counts)), counts)
        if (label == np.round(label)).all():
            label = label.astype(np.int64)

        step = batch_rows(matrix.shape[1])
        for start in range(0, len(label), step):
            rows = slice(start, start + step)
            columns = {"label": label[rows]} | ({"qid": query[rows]} if len(query) else {})
            dense = matrix[rows].toarray(order="F")
            yield pa.table(columns | {f"f{i}": values for i, values in enumerate(dense.T)})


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
        _check_row_bytes(self.path, declared)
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
            raise DataError(f"{self.path} cannot be read as tf.Example records: {error}") from None


_SOURCES: dict[FileFormat, type[Source]] = {
    "csv": DelimitedSource,
    "parquet": ParquetSource,
    "jsonl": JsonLinesSource,
    "libsvm": LibsvmSource,
    "tfrecord": TfRecordSource,
}


def open_sources(
    files: Sequence[Path], settings: DataSettings, columns: Iterable[str]
) -> list[Source]:
    """`columns` are those that the reader knows of."""
    sources = [_SOURCES[settings.format or format_of(path)](path, settings) for path in files]
    for source in sources:
        source.check_expansion()
    if sparse := [source for source in sources if isinstance(source, LibsvmSource)]:
        widths = [int(name[1:]) + 1 for name in columns if re.fullmatch(r"f[0-9]+", name)]
        widths += [source.width() for source in sparse if len(sparse) > 1]
        for source in sparse:
            source.least_width = max(widths, default=0)
    return sources
