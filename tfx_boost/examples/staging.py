"""Typed batches held on disk, so that the split can be planned without parsing the files twice."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import groupby

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.arrays import batch_rows, conform
from tfx_boost.contract.inputs import Spelling
from tfx_boost.examples.batches import StoredBatch, has_label
from tfx_boost.examples.entities import is_counter
from tfx_boost.examples.hashing import MISSING, combine, mix, unit, value_bits
from tfx_boost.examples.info import FileInfo, TypeChange
from tfx_boost.examples.typed_table import TypedTable
from tfx_boost.readers.batch_files import load_batch
from tfx_boost.sharding.workers import Workers, in_runs

SHARD_BATCHES = 8

Types = dict[str, ColumnType]


@dataclass(frozen=True)
class Piece:
    """Some labelled rows of one file, or of several that a run treats alike."""

    batch: StoredBatch
    start: int
    """Where it starts in the batch."""
    label: str | None
    files: list[FileInfo]
    sizes: list[int]
    """The number of rows from each."""
    is_new: bool
    is_updated: bool
    unlabelled: int

    @property
    def file(self) -> FileInfo:
        return self.files[0]

    @property
    def rows(self) -> int:
        return sum(self.sizes)

    @property
    def serials(self) -> NDArray[np.int64]:
        """That of each row's file."""
        return np.repeat([file.serial for file in self.files], self.sizes)

    def load(self, types: Types) -> pa.Table:
        stored = load_batch(self.batch.location).slice(self.start, self.rows + self.unlabelled)
        table = conform(stored, types)
        return table.filter(has_label(stored, self.label)) if self.unlabelled and types else table


@dataclass
class Stage:
    pieces: list[Piece]
    types: Types
    workers: Workers
    empty: list[str] = field(default_factory=list)
    counters: set[str] = field(default_factory=set)
    """Integer columns that number the rows."""
    type_changes: list[TypeChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spellings: dict[str, Spelling] = field(default_factory=dict)
    as_written: dict[str, pa.Array] = field(default_factory=dict)

    def types_of(self, columns: Sequence[str]) -> Types:
        return {name: self.types[name] for name in columns}

    def shards(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        return in_runs(
            pieces, lambda piece: piece.rows, SHARD_BATCHES * batch_rows(len(self.types))
        )

    @property
    def sampled_share(self) -> float:
        n_rows = sum(piece.rows for piece in self.pieces if not piece.file.is_eval)
        return min(batch_rows(len(self.types)) / n_rows, 1)

    @cached_property
    def sample(self) -> tuple[pa.Table, NDArray[np.int64]]:
        """One batch of rows from all over the training files, in order, and their serials."""
        pieces = [piece for piece in self.pieces if not piece.file.is_eval and piece.rows]
        share, random = self.sampled_share, np.random.RandomState(0)
        shards = [
            [(piece, np.flatnonzero(random.rand(piece.rows) < share)) for piece in shard]
            for shard in self.shards(pieces)
        ]
        parts, serials = zip(
            *self.workers.map_light(partial(_sample, self.types, share), shards), strict=True
        )
        return pa.concat_tables(parts).combine_chunks(), np.concatenate(serials)


def stage_rows(
    table: TypedTable,
    files: list[FileInfo],
    label: str | None,
    kinds: Mapping[str, Hashable],
    workers: Workers,
) -> Stage:
    """Completes `files`. Those of one of the `kinds`, by path, may share a piece."""
    found, by_path = table.columns.types, {file.path: file for file in files}
    stage = Stage(
        [piece for batch in table.batches for piece in _pieces(batch, by_path, label, kinds)],
        {name: kind or "float" for name, kind in found.items()},
        workers,
        empty=[name for name, kind in found.items() if kind is None],
        type_changes=table.type_changes,
        notes=list(table.notes),
        spellings=table.columns.spellings,
        as_written={
            name: values
            for name, values in table.head.items()
            if found[name] in ("text", "date") and values.type == pa.string()
        },
    )
    if files[0].is_snapshot and any(piece.rows for piece in stage.pieces if piece.file is files[0]):
        stage.counters = _counters(stage.sample[0], files[0].rows)
    else:
        first, n_rows = table.batches[0], table.batches[0].runs[0][1]
        stage.counters = _counters(load_batch(first.location)[:n_rows], n_rows)
    present: dict[str, set[str]] = {}
    for batch in table.batches:
        for path, *_ in batch.runs:
            present.setdefault(path, set()).update(batch.columns)
    for file in files:
        file.absent = [name for name in found if name not in present.get(file.path, found)]
    return stage


def _pieces(
    batch: StoredBatch,
    files: Mapping[str, FileInfo],
    label: str | None,
    kinds: Mapping[str, Hashable],
) -> Iterator[Piece]:
    start, aged = 0, _aged_runs(batch, files, label)
    for (age, *_), group in groupby(aged, lambda it: (it[0], it[1].is_eval, kinds.get(it[1].path))):
        _, owners, sizes, labelled = map(list, zip(*group, strict=True))
        unlabelled = sum(sizes) - sum(labelled)
        yield Piece(
            batch, start, label, owners, labelled, age == "new", age == "updated", unlabelled
        )
        start += sum(sizes)


def _aged_runs(
    batch: StoredBatch, files: Mapping[str, FileInfo], label: str | None
) -> Iterator[tuple[str, FileInfo, int, int]]:
    """Counts each file's rows, and cuts its run where they turn from same to updated and to new."""
    start = 0
    for path, n_rows, n_labelled in batch.runs:
        file = files[path]
        ends = np.array([file.known_rows - file.updated_rows, file.known_rows]) - file.rows
        sizes = np.diff([0, *ends.clip(0, n_rows), n_rows]).tolist()
        file.rows += n_rows
        for age, size in zip(("same", "updated", "new"), sizes, strict=True):
            if size == n_rows:
                yield age, file, size, n_labelled
            elif size:
                rows = load_batch(batch.location).slice(start, size)
                yield age, file, size, int(has_label(rows, label).sum())
            start += size


def _counters(table: pa.Table, n_rows: int) -> set[str]:
    return {
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if len(table) > 2 and not column.null_count and is_counter(column, n_rows)
    }


def _sample(
    types: Types, share: float, shard: list[tuple[Piece, NDArray[np.intp]]]
) -> tuple[pa.Table, NDArray[np.int64]]:
    """Each piece comes with rows drawn by their place, which a snapshot's rows do not keep."""
    parts, serials = [], []
    for piece, chosen in shard:
        table = piece.load(types)
        draws = _draws(table, piece.file) if share < 1 and piece.file.is_snapshot else None
        rows = chosen if draws is None else np.flatnonzero(draws < share)
        parts.append(table if share == 1 else table.take(rows))
        serials.append(piece.serials[rows])
    return pa.concat_tables(parts), np.concatenate(serials)


def _draws(table: pa.Table, file: FileInfo) -> NDArray[np.float64] | None:
    """Numbers in [0, 1) that no order of the rows changes, unless too many rows are alike."""
    names = sorted(table.column_names, key=lambda name: not pa.types.is_floating(table[name].type))
    for chosen in ([file.id_column] if file.id_column in names else names[:4], names):
        hashes = combine((value_bits(table[name], exact=True) for name in chosen), len(table))
        if len(np.unique(hashes)) > 0.99 * len(table):
            return unit(mix(hashes ^ MISSING))  # Unlike the hash that picks a row's side.
    return None
