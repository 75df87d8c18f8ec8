"""The Parquet files of an Examples artifact, in the layout that stock TFX components read."""

from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tfx_boost.contract.arrays import as_list_batch, batch_rows, from_lists


def split_folder(uri: Path, split: str) -> Path:
    return Path(uri) / f"Split-{split}"


class PartWriter:
    """Writes one split. Small tables are gathered, as readers pay for each row group."""

    def __init__(self, uri: Path, split: str) -> None:
        self._folder = split_folder(uri, split)
        self._folder.mkdir(parents=True, exist_ok=True)
        self._part = -1
        self._writer: pq.ParquetWriter | None = None
        self._waiting: list[pa.Table] = []
        self._n_waiting = 0
        self.rows = 0

    def write(self, part: int, table: pa.Table) -> None:
        if part != self._part:
            self.close()
            self._part = part
        if len(table):
            self._waiting.append(table)
            self._n_waiting += len(table)
            self.rows += len(table)
        if 2 * self._n_waiting >= batch_rows(table.num_columns):
            self._flush()

    def close(self) -> None:
        self._flush()
        if self._writer:
            self._writer.close()
            self._writer = None

    def _flush(self) -> None:
        if not self._waiting:
            return
        lists = as_list_batch(pa.concat_tables(self._waiting))
        self._waiting, self._n_waiting = [], 0
        self._writer = self._writer or pq.ParquetWriter(
            self._folder / f"part-{self._part:05}.parquet",
            lists.schema,
            compression="snappy",
            use_dictionary=[
                f"{column.name}.list.item"
                for column in lists.schema
                if not pa.types.is_floating(column.type.value_type)
            ],
            write_statistics=False,
            use_compliant_nested_type=False,  # tfx_bsl crashes on the compliant field name.
        )
        self._writer.write_batch(lists)


def list_parts(uri: Path, split: str) -> dict[int, Path]:
    files = sorted(split_folder(uri, split).glob("part-*.parquet"))
    return {int(file.stem.removeprefix("part-")): file for file in files}


def count_row_groups(path: Path) -> int:
    return int(pq.read_metadata(path).num_row_groups)


def read_lists(
    path: Path, columns: Collection[str] | None = None, groups: Sequence[int] | None = None
) -> Iterator[pa.RecordBatch]:
    file = pq.ParquetFile(path)
    # By index, because Arrow takes a dot in a name for a path into a struct.
    names = file.schema_arrow.names
    chosen = [index for index, name in enumerate(names) if columns is None or name in columns]
    for group in groups or range(file.num_row_groups):
        yield from file.reader.read_row_group(group, chosen).to_batches()


def read_plain(
    path: Path, columns: Sequence[str] | None = None, groups: Sequence[int] | None = None
) -> Iterator[pa.Table]:
    for batch in read_lists(path, None if columns is None else set(columns), groups):
        plain = {}
        for name, lists in zip(batch.schema.names, batch.columns, strict=True):
            values = from_lists(lists)
            assert values is not None
            is_text = pa.types.is_large_binary(values.type)
            plain[name] = values.cast(pa.binary()).view(pa.string()) if is_text else values
        yield pa.table(plain if columns is None else {name: plain[name] for name in columns})
