"""Parquet files, in batches of a bounded size."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfx_boost.contract.arrays import BATCH_BYTES, batch_rows
from tfx_boost.errors import DataError
from tfx_boost.readers.parquet_footer import check_footer
from tfx_boost.readers.source import Source, flattened

MAX_ROW_BYTES = 64 << 20

_SAMPLED_ROWS = 8


class ParquetSource(Source):
    typed = True

    def tables(self) -> Iterator[pa.Table]:
        check_footer(self.path)
        # Spark's timestamps would otherwise wrap round outside 1677 to 2262.
        file = pq.ParquetFile(self.path, buffer_size=1 << 16, coerce_int96_timestamp_unit="us")
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        n_rows = min(batch_rows(file.metadata.num_columns), BATCH_BYTES // self._row_bytes(file))
        columns = map(file.schema.column, range(file.metadata.num_columns))
        stamps = [
            it.path for it in columns if it.physical_type == "INT96" and not it.max_repetition_level
        ]
        in_nanoseconds = (
            pq.ParquetFile(self.path).iter_batches(n_rows, columns=stamps) if stamps else None
        )
        for batch in file.iter_batches(n_rows, use_threads=file.metadata.num_rows > 10_000):
            table = pa.Table.from_batches([batch])
            table = flattened(table.drop(list(set(table.column_names) - set(names))))
            yield _mended(table, next(in_nanoseconds)) if in_nanoseconds else table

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
        check_row_bytes(self.path, size)
        return size


def _mended(table: pa.Table, in_nanoseconds: pa.RecordBatch) -> pa.Table:
    """Arrow writes INT96 times before 1970 so that, in microseconds, they read 2^64 ns too late."""
    exact = flattened(pa.Table.from_batches([in_nanoseconds]))
    too_late, rest = divmod(2**64, 1000)
    for name in set(exact.column_names) & set(table.column_names):
        micro, nano = (it[name].cast(pa.int64()).fill_null(0).to_numpy() for it in (table, exact))
        rests = nano - 1000 * micro
        has_nanoseconds = not np.isin(rests, [0, rest]).all()  # Then none has wrapped round.
        micro = nano // 1000 if has_nanoseconds else micro - too_late * (rests == rest)
        mended = pa.array(micro, table[name].type, table[name].is_null().to_numpy())
        table = table.set_column(table.schema.get_field_index(name), name, mended)
    return table


def check_row_bytes(path: Path, size: int) -> None:
    if size > MAX_ROW_BYTES:
        raise DataError(
            f"{path} declares rows of {size >> 20:,} MB, and the limit is {MAX_ROW_BYTES >> 20} "
            "MB. Leave out its largest columns, or set data.format if it is another kind of file."
        )
