"""Parquet files, in batches of a bounded size."""

from collections.abc import Iterator
from itertools import accumulate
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
_MOST_UNCOUNTED_BYTES = 100
"""Old writers left the header of a dictionary out of a column's size."""


class ParquetSource(Source):
    typed = True
    keeps_index = False
    """Whether the column in which pandas stores an unnamed index counts."""

    def place(self, row: int) -> str:
        if self.file.section:
            file = self._open()
            row += sum(it.num_rows for it in _groups_of(file)[: self._own_groups(file)[0]])
        return super().place(row)

    def tables(self) -> Iterator[pa.Table]:
        file = self._open()
        if not (groups := self._own_groups(file)):
            return
        index = [name for name in file.schema_arrow.names if name.startswith("__index_level_")]
        row_bytes = self._row_bytes(file, groups)
        n_rows = min(batch_rows(file.metadata.num_columns), BATCH_BYTES // row_bytes)
        columns = map(file.schema.column, range(file.metadata.num_columns))
        stamps = [
            it.path for it in columns if it.physical_type == "INT96" and not it.max_repetition_level
        ]
        in_nanoseconds = (
            pq.ParquetFile(self.path).iter_batches(n_rows, groups, stamps) if stamps else None
        )
        for batch in file.iter_batches(n_rows, groups, use_threads=file.metadata.num_rows > 10_000):
            table = pa.Table.from_batches([batch])
            table = flattened(table if self.keeps_index else table.drop(list(set(index))))
            yield _mended(table, next(in_nanoseconds)) if in_nanoseconds else table

    def _open(self) -> pq.ParquetFile:
        check_footer(self.path, self.file.section)
        # Spark's timestamps would otherwise wrap round outside 1677 to 2262.
        return pq.ParquetFile(self.path, buffer_size=1 << 16, coerce_int96_timestamp_unit="us")

    def _own_groups(self, file: pq.ParquetFile) -> list[int]:
        """A section has the row groups that start in it."""
        if (section := self.file.section) is None:
            return list(range(file.num_row_groups))
        groups, own = _groups_of(file), []
        starts = (_start_of(it.column(0)) if it.num_rows and it.num_columns else 0 for it in groups)
        for index, start in enumerate(accumulate(starts, max)):
            if section.start <= start and (start < section.stop or section.is_last):
                own.append(index)
                chunks = list(map(groups[index].column, range(groups[index].num_columns)))
                ends = [_start_of(it) + it.total_compressed_size for it in chunks]
                if groups[index].num_rows and chunks:
                    section.require(min(map(_start_of, chunks)), max(ends) + _MOST_UNCOUNTED_BYTES)
        return own

    def _row_bytes(self, file: pq.ParquetFile, groups: list[int]) -> int:
        """What a row takes in memory: as declared, or as the first rows show if that is more."""
        columns = [file.schema.column(index) for index in range(file.metadata.num_columns)]
        lists = [index for index, column in enumerate(columns) if column.max_repetition_level]
        size = 1
        for group in map(file.metadata.row_group, groups):
            items = sum(group.column(index).num_values for index in lists)
            size = max(size, (group.total_byte_size + 8 * items) // max(group.num_rows, 1))
        # A text that is stored once may stand in every row.
        texts = [column.path for column in columns if column.physical_type == "BYTE_ARRAY"]
        if (
            texts
            and size <= MAX_ROW_BYTES
            and (head := next(file.iter_batches(_SAMPLED_ROWS, groups, texts), None))
        ):
            size = max(size, head.nbytes // max(len(head), 1))
        check_row_bytes(self.path, size)
        return size


def _groups_of(file: pq.ParquetFile) -> list[pq.RowGroupMetaData]:
    return list(map(file.metadata.row_group, range(file.num_row_groups)))


def _start_of(chunk: pq.ColumnChunkMetaData) -> int:
    return int(min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset))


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
