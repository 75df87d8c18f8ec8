"""The Parquet files of an Examples artifact, in the layout that stock TFX components read.

They lie in the artifact or, on a disk or in an object store, where the artifact points.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.contract.arrays import as_list_batch, batch_rows, from_lists
from tfx_boost.examples.decoded import DECODED, Columns
from tfx_boost.storage.atomic import read_if_there
from tfx_boost.storage.location import locate
from tfx_boost.storage.run_folder import make_folder

Place: TypeAlias = Path | UPath
"""A file or folder, on a disk or in an object store."""

POINTER_FILE = "parts.txt"


def keep_parts_at(uri: Path, root: Place) -> None:
    """Make the artifact at `uri` point to `root`, for readers and writers alike."""
    (uri / POINTER_FILE).write_text(str(root), "utf-8")


def parts_root(uri: Place) -> UPath:
    """What holds the splits' folders. Workers that cannot reach `uri` take this in its place."""
    pointer = read_if_there(locate(str(uri)) / POINTER_FILE)
    return locate(pointer.decode() if pointer else str(uri))


def split_folder(uri: Place, split: str) -> UPath:
    return parts_root(uri) / f"Split-{split}"


class PartWriter:
    """Writes one split. Small tables are gathered, as readers pay for each row group."""

    def __init__(self, uri: Place, split: str) -> None:
        self._folder = split_folder(uri, split)
        make_folder(self._folder)
        self._open = contextlib.ExitStack()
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
        self._open.close()
        self._writer = None

    def _flush(self) -> None:
        if not self._waiting:
            return
        lists = as_list_batch(pa.concat_tables(self._waiting))
        self._waiting, self._n_waiting = [], 0
        self._writer = self._writer or self._begin_part(lists.schema)
        self._writer.write_batch(lists)

    def _begin_part(self, schema: pa.Schema) -> pq.ParquetWriter:
        path = self._folder / f"part-{self._part:05}.parquet"
        writer = pq.ParquetWriter(
            self._open.enter_context(path.open("wb")) if is_remote(str(path)) else str(path),
            schema,
            compression="snappy",
            use_dictionary=[
                f"{column.name}.list.item"
                for column in schema
                if not pa.types.is_floating(column.type.value_type)
            ],
            write_statistics=False,
            use_compliant_nested_type=False,  # tfx_bsl crashes on the compliant field name.
        )
        return self._open.enter_context(writer)


def list_parts(uri: Place, split: str) -> dict[int, Place]:
    folder = split_folder(uri, split)
    # Not `glob`, which in a store takes brackets in the folder's name for a pattern.
    files = [it for it in folder.iterdir() if it.match("part-*.parquet")] if folder.exists() else []
    return dict(sorted((int(file.stem.removeprefix("part-")), file) for file in files))


@contextlib.contextmanager
def _opened(path: Place) -> Iterator[pq.ParquetFile]:
    if not is_remote(str(path)):
        yield pq.ParquetFile(str(path))
        return
    # Nothing is read ahead, and columns that lie side by side come in one request.
    with locate(str(path)).open("rb", cache_type="none") as stream:
        yield pq.ParquetFile(stream, pre_buffer=True)


def group_sizes(path: Place) -> list[int]:
    """The rows of each row group."""
    with _opened(path) as file:
        return [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]


def count_rows(path: Place) -> int:
    return sum(group_sizes(path))


def read_lists(path: Place, columns: Collection[str] | None = None) -> Iterator[pa.RecordBatch]:
    with _opened(path) as file:
        chosen = _places(file, columns)
        for group in range(file.num_row_groups):
            yield from file.reader.read_row_group(group, chosen).to_batches()


def read_plain(
    path: Place, columns: Sequence[str] | None = None, groups: Sequence[int] | None = None
) -> Iterator[pa.Table]:
    for batch in _read_groups(path, None if columns is None else set(columns), groups):
        yield pa.table(batch if columns is None else {name: batch[name] for name in columns})


def _read_groups(
    path: Place, columns: Collection[str] | None, groups: Sequence[int] | None
) -> Iterator[Columns]:
    """They may have more than these `columns`."""
    kept = [DECODED.get(str(path), group) for group in groups or ()]
    if kept and all(kept):
        yield from chain.from_iterable(filter(None, kept))
        return
    with _opened(path) as file:
        chosen = _places(file, columns)
        for group in groups or range(file.num_row_groups):
            if (batches := DECODED.get(str(path), group)) is None:
                batches = list(map(_plain, file.reader.read_row_group(group, chosen).to_batches()))
                if columns is None:
                    DECODED.add(str(path), group, batches)
            yield from batches


def _places(file: pq.ParquetFile, columns: Collection[str] | None) -> list[int]:
    """Columns are asked for by index, because Arrow takes a dot in a name for a path."""
    names = file.schema_arrow.names
    return [index for index, name in enumerate(names) if columns is None or name in columns]


def _plain(batch: pa.RecordBatch) -> Columns:
    plain = {}
    for name, lists in zip(batch.schema.names, batch.columns, strict=True):
        values = from_lists(lists)
        assert values is not None
        is_text = pa.types.is_large_binary(values.type)
        plain[name] = values.cast(pa.binary()).view(pa.string()) if is_text else values
    return plain
