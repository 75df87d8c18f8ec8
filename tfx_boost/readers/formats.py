"""The formats that need no dialect: Parquet, JSON Lines, LibSVM and tf.Example."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import json as arrow_json

from tfx_boost.config.data import DataSettings, FileFormat
from tfx_boost.contract.arrays import batch_rows
from tfx_boost.errors import DataError
from tfx_boost.readers.delimited import DelimitedSource
from tfx_boost.readers.source import Source
from tfx_boost.storage.files import compression_of, format_of


class ParquetSource(Source):
    typed = True

    def tables(self) -> Iterator[pa.Table]:
        file = pq.ParquetFile(self.path, buffer_size=1 << 16)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        self.check_width(len(names))
        for batch in file.iter_batches(batch_rows(len(names))):
            table = pa.Table.from_batches([batch])
            yield flattened(table.drop(list(set(table.column_names) - set(names))))


class JsonLinesSource(Source):
    has_header = False

    def tables(self) -> Iterator[pa.Table]:
        lines = self._objects()
        while first := next(lines, None):
            some = [first, *islice(lines, min(1 << 16, (16 << 20) // len(first[1])))]
            text = "\n".join(line for _, line in some).encode()
            try:
                options = arrow_json.ReadOptions(use_threads=False, block_size=len(text) + 1)
                table = arrow_json.read_json(pa.BufferReader(text), options)
            except pa.ArrowInvalid:
                table = self._as_text(some)
            self.check_width(table.num_columns)
            yield flattened(table)

    def place(self, row: int) -> str:
        return f"{self.path}, line {next(islice(self._objects(), row, None))[0]}"

    def _objects(self) -> Iterator[tuple[int, str]]:
        for number, line in enumerate(self.lines(), 1):
            if line.lstrip().startswith("{"):
                yield number, line
            elif not line.isspace():  # Arrow crashes on a line that is just `null`.
                raise self._not_an_object(number, line)

    def _not_an_object(self, number: int, line: str) -> DataError:
        return DataError(
            f"{self.path}, line {number}: {line.strip()[:60]!r} is not a JSON object. "
            "JSON Lines has one whole object on each line."
        )

    def _as_text(self, lines: list[tuple[int, str]]) -> pa.Table:
        """Arrow refuses a key whose values differ in type, such as numbers with an "NA"."""
        rows = []
        for number, line in lines:
            try:
                row = json.loads(line, parse_int=str, parse_float=str, parse_constant=str)
            except json.JSONDecodeError:
                raise self._not_an_object(number, line) from None
            rows.append(dict(_leaves(row)))
        names = dict.fromkeys(name for row in rows for name in row)
        return pa.table({name: [row.get(name) for row in rows] for name in names})


class LibsvmSource(Source):
    """Columns `label`, `qid` if there are queries, and `f<index>`, where absent entries are 0."""

    least_width = 0
    """A file need not show the highest index that a model or another file has."""

    def width(self) -> int:
        ends = (re.search(r"\s(\d+):\S+\s*$", line.partition("#")[0]) for line in self.lines())
        return max((int(end[1]) + 1 for end in ends if end), default=0)

    def tables(self) -> Iterator[pa.Table]:
        from sklearn.datasets import load_svmlight_file

        try:
            matrix, label, query = load_svmlight_file(self.path, zero_based=True, query_id=True)
        except ValueError as error:
            raise DataError(f"{self.path} cannot be read as LibSVM: {error}") from None
        matrix.resize(len(label), max(matrix.shape[1], self.least_width))
        self.check_width(matrix.shape[1])
        sizes = Path(f"{self.path}.query")
        if not len(query) and sizes.exists():
            counts = np.loadtxt(sizes, np.int64, ndmin=1)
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
        from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

        compression = "GZIP" if compression_of(self.path) else ""
        try:
            for examples in tf.data.TFRecordDataset(str(self.path), compression).batch(1 << 14):
                batch = ExamplesToRecordBatchDecoder().DecodeBatch(examples.numpy().tolist())
                yield pa.Table.from_batches([batch]).select(sorted(batch.schema.names))
        except (tf.errors.OpError, RuntimeError) as error:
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
    if sparse := [source for source in sources if isinstance(source, LibsvmSource)]:
        widths = [int(name[1:]) + 1 for name in columns if re.fullmatch(r"f[0-9]+", name)]
        widths += [source.width() for source in sparse if len(sparse) > 1]
        for source in sparse:
            source.least_width = max(widths, default=0)
    return sources


def flattened(table: pa.Table) -> pa.Table:
    """The table with a column `a.b` for each field of a struct."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _leaves(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, [str(item) for item in value]
        else:
            yield prefix + key, json.dumps(value) if isinstance(value, bool) else value
