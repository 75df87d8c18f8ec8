"""Joins small Parquet files, since a batch costs about as much to convert whatever its length."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

import pyarrow as pa

from tfx_boost.contract.arrays import BATCH_BYTES, batch_rows
from tfx_boost.readers.parquet import ParquetSource
from tfx_boost.readers.source import Runs, Source

Part = tuple[Source, pa.Table]

_SMALL_BYTES = 4 << 20


class JoinedSource(Source):
    """Files with the same columns and partition keys, as one table."""

    typed = True

    def __init__(self, parts: list[Part]) -> None:
        super().__init__(parts[0][0].file, parts[0][0].settings)
        self._sources, self._sizes = [it for it, _ in parts], [len(it) for _, it in parts]
        self._table = pa.concat_tables(table for _, table in parts).combine_chunks()

    def tables(self) -> Iterator[pa.Table]:
        yield self._table

    def runs(self, n_rows: int) -> Runs:
        return [(it.file, size) for it, size in zip(self._sources, self._sizes, strict=True)]

    def place(self, row: int) -> str:
        starts = list(accumulate(self._sizes, initial=0))
        index = bisect_right(starts, row) - 1
        return self._sources[index].place(row - starts[index])


def joined(
    sources: Iterable[Source], read: Callable[[Source], Iterator[pa.Table]]
) -> Iterator[Source]:
    """The sources in order, with neighbours that are small and alike as one."""
    parts: list[Part] = []
    n_rows = n_bytes = 0
    for source in sources:
        is_small = isinstance(source, ParquetSource) and source.path.stat().st_size < _SMALL_BYTES
        table = _only(read(source)) if is_small and not source.file.section else None
        is_full = parts and (
            n_rows >= batch_rows(parts[0][1].num_columns) or n_bytes >= BATCH_BYTES
        )
        if parts and (table is None or is_full or not _are_alike(parts[0], (source, table))):
            yield JoinedSource(parts)
            parts, n_rows, n_bytes = [], 0, 0
        if table is None:
            yield source
        else:
            parts.append((source, table))
            n_rows, n_bytes = n_rows + len(table), n_bytes + table.get_total_buffer_size()
    if parts:
        yield JoinedSource(parts)


def _only(tables: Iterator[pa.Table]) -> pa.Table | None:
    first = next(tables, None)
    return first if next(tables, None) is None else None


def _are_alike(*parts: Part) -> bool:
    (keys, schema), (other_keys, other_schema) = (
        ((list(source.file.partition), list(source.file.whole_partition)), table.schema)
        for source, table in parts
    )
    return keys == other_keys and schema.equals(other_schema)
