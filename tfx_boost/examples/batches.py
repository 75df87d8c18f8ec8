"""Reads one shard of the files into typed batches, in a folder that all workers reach."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from upath import UPath

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.arrays import flags, whole
from tfx_boost.contract.inputs import MAX_CLASSES, InputContract
from tfx_boost.errors import DataError
from tfx_boost.examples.digests import Part, digest_copies
from tfx_boost.readers.batch_files import store_batch
from tfx_boost.readers.column import Findings
from tfx_boost.readers.columns import State, between_files
from tfx_boost.readers.dividing import Shard, count_lines, has_lines, on_this_disk
from tfx_boost.readers.formats import open_sources
from tfx_boost.readers.reader import TableReader, UnreadableValuesError
from tfx_boost.readers.snapshot import Snapshot
from tfx_boost.readers.source import Runs, Source
from tfx_boost.readers.totals import Sums, TotalWord
from tfx_boost.sharding.chain import Link
from tfx_boost.sharding.workers import Workers


@dataclass(frozen=True)
class StoredBatch:
    """Rows with and without a label."""

    location: str
    columns: frozenset[str]
    runs: list[tuple[str, int, int]]
    """Each file's name, its number of rows, and how many of them have a label."""


@dataclass
class ShardReading:
    batches: list[StoredBatch] = field(default_factory=list)
    classes: list[tuple[str, set[str]]] = field(default_factory=list)
    """The label's texts as they first appear, each time with the file."""
    notes: list[str] = field(default_factory=list)
    findings: list[tuple[str, Findings]] = field(default_factory=list)
    head: dict[str, pa.Array] = field(default_factory=dict)
    """Of the last file that starts here, the first rows as written."""
    sums: list[Sums] = field(default_factory=list)
    """Of each batch, in a section of a file that may have a row of totals."""
    total_word: TotalWord = field(default_factory=TotalWord)
    digests: list[Part] = field(default_factory=list)


@dataclass(frozen=True)
class ShardReader(Link[Shard, ShardReading]):
    folder: UPath
    contract: InputContract
    label: str | None
    folder_types: dict[str, ColumnType]

    def run(self, shard: Shard, state: State) -> tuple[State, ShardReading]:
        with on_this_disk(shard) as copies:
            reading = self._begin(shard, copies)
            try:
                return self._read(copies, state, reading), reading
            except UnreadableValuesError as error:
                if copies is not shard:
                    error.find_places()
                raise

    def run_here(self, shard: Shard, state: State, workers: Workers) -> tuple[State, ShardReading]:
        try:
            return self.run(shard, state)
        except DataError:
            if (numbered := self._numbered(shard, workers)) is shard:
                raise
        return self.run(numbered, state)

    def entering(self, shard: Shard, state: State) -> State:
        return state if shard[0].is_continued else between_files(state)

    def may_travel(self, shard: Shard) -> bool:
        return not isinstance(shard[0], Snapshot) or bool(shard[0].copied_shards)

    def place(self, shard: Shard, row: int, workers: Workers) -> str:
        """Of one of a section's rows."""
        with on_this_disk(self._numbered(shard, workers)) as copies:
            return self._sources(copies)[0].place(row)

    def _begin(self, shard: Shard, copies: Shard) -> ShardReading:
        return ShardReading(digests=digest_copies(shard, copies))

    def _read(self, files: Shard, state: State, reading: ShardReading) -> State:
        sources, classes = self._sources(files), set[str]()
        reader = TableReader(sources, self.contract, None, self.label, (), self.folder_types)
        reader.columns.resume(state)
        for runs, table in reader.batches():
            if found := _classes(table, self.label) - classes:
                classes |= found
                check_classes(runs[0][0].name, self.label, classes)
                reading.classes.append((runs[0][0].name, found))
            reading.batches.append(self._stored(table, runs, reading.batches[-1:]))
            if files[0].section and sources[0].may_have_totals:
                reading.sums.append(Sums.of(table))
        reading.notes, reading.findings = list(reader.notes), reader.columns.findings
        reading.total_word = sources[0].total_word
        # A slice would be pickled with all that it is a part of.
        reading.head = {name: pa.concat_arrays([head]) for name, head in reader.head.items()}
        return reader.columns.state

    def _numbered(self, shard: Shard, workers: Workers) -> Shard:
        """So that messages give the lines of the whole file."""
        file, section = shard[0], shard[0].section
        if not (section and section.start and has_lines(file, self.contract.settings)):
            return shard
        step = section.stop - section.start
        before = [
            replace(section, start=it, stop=it + step) for it in range(0, section.start, step)
        ]
        n_lines = sum(workers.map(count_lines, [[replace(file, section=it)] for it in before]))
        return [replace(file, section=replace(section, lines_before=n_lines))]

    def _sources(self, files: Shard) -> list[Source]:
        return open_sources(files, self.contract.settings, self.contract.inputs)

    def _stored(self, table: pa.Table, runs: Runs, before: list[StoredBatch]) -> StoredBatch:
        sizes = [size for _, size in runs]
        starts = np.cumsum(sizes) - sizes
        labelled = np.add.reduceat(has_label(table, self.label), starts, dtype=np.int64).tolist()
        columns = frozenset(table.column_names)
        return StoredBatch(
            store_batch(table, self.folder),
            next((it.columns for it in before if it.columns == columns), columns),
            list(zip((file.name for file, _ in runs), sizes, labelled, strict=True)),
        )


def has_label(table: pa.Table, label: str | None) -> NDArray[np.bool_]:
    if label in table.column_names:
        return flags(whole(table[label]).is_valid())
    return np.full(len(table), label is None)


def check_classes(path: str, label: str | None, classes: Collection[str]) -> None:
    if len(classes) > MAX_CLASSES:
        raise DataError(
            f"{path}: the label {label!r} has more than {MAX_CLASSES:,} different texts, which is "
            f"the limit on classes. If they are numbers, set data.types: {{{label}: float}}."
        )


def _classes(table: pa.Table, label: str | None) -> set[str]:
    if label not in table.column_names or not pa.types.is_string(table[label].type):
        return set()
    return set(table[label].unique().drop_null()[: MAX_CLASSES + 1].to_pylist())
