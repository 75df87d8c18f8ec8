"""A copy of a query's or a Delta table's rows, which may change or come in another order later."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.contract.arrays import BATCH_BYTES, batch_rows, read_ahead, read_arrow, write_arrow
from tfx_boost.readers.batch_files import load_batch
from tfx_boost.readers.data_file import DataFile, Section
from tfx_boost.readers.source import Source
from tfx_boost.storage.location import locate


@dataclass(frozen=True)
class CopiedShard:
    """The batches that one shard has copied."""

    locations: list[str]
    first_row: int


@dataclass(frozen=True)
class Snapshot(DataFile):
    """`path` is a folder of numbered Arrow files, unless the rows are in `copied_shards`."""

    typed: bool = True
    notes: list[str] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    """Files with 0 or 1 for each row. Rows with more marks are read later."""
    copied_shards: list[CopiedShard] = field(default_factory=list)
    only_marked: int | None = None
    """In a section, how many marks its rows have."""

    def write(self, tables: Iterable[pa.Table]) -> None:
        self.path.mkdir(parents=True)
        for number, table in enumerate(read_ahead(tables)):
            write_arrow(table, self.path / f"{number:09}.arrow")

    def tables(self) -> Iterator[pa.Table]:
        if self.copied_shards:
            return (load_batch(it) for shard in self.copied_shards for it in shard.locations)
        return map(read_arrow, sorted(self.path.glob("*.arrow")))

    def sections(self) -> list["Snapshot"]:
        """In the order of the rows. The marks are put beside the batches, within workers' reach."""
        if not self.copied_shards:
            return [self]
        marks = [f"{self.copied_shards[0].locations[0]}.{Path(it).name}" for it in self.marks]
        for ours, shared in zip(self.marks, map(locate, marks), strict=True):
            shared.fs.put_file(ours, shared.path)
        parts = [(n_marks, it) for n_marks in range(len(marks) + 1) for it in self.copied_shards]
        return [
            replace(
                self,
                section=Section(n, n + 1, len(parts)),
                marks=marks,
                copied_shards=[shard],
                only_marked=n_marks,
            )
            for n, (n_marks, shard) in enumerate(parts)
        ]


class SnapshotSource(Source):
    def __init__(self, file: Snapshot, settings: DataSettings) -> None:
        super().__init__(file, settings)
        self._snapshot, self.typed, self.notes = file, file.typed, list(file.notes)

    def place(self, row: int) -> str:
        return self.name  # Its rows have no order.

    def tables(self) -> Iterator[pa.Table]:
        snapshot, marks = self._snapshot, list(map(locate, self._snapshot.marks))
        only = snapshot.only_marked
        for n_marks in range(len(marks) + 1) if only is None else [only]:
            start = snapshot.copied_shards[0].first_row if snapshot.copied_shards else 0
            for table in snapshot.tables():
                self.check_width(table.num_columns)
                if marks:
                    own = (
                        it.fs.cat_file(it.path, start=start, end=start + len(table)) for it in marks
                    )
                    counts = sum(np.frombuffer(it, np.uint8) for it in own)
                    start += len(table)
                    table = table.filter(pa.array(counts == n_marks))
                yield table


def gathered(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Batches of one schema, as tables of the usual size."""
    waiting: list[pa.RecordBatch] = []
    n_rows = n_bytes = 0
    for batch in batches:
        waiting.append(batch)
        n_rows, n_bytes = n_rows + len(batch), n_bytes + batch.nbytes
        if n_rows >= batch_rows(batch.num_columns) or n_bytes >= BATCH_BYTES:
            yield pa.Table.from_batches(waiting).combine_chunks()
            waiting, n_rows, n_bytes = [], 0, 0
    if n_rows:
        yield pa.Table.from_batches(waiting).combine_chunks()


def left_out_note(name: str, kind: object) -> str:
    return (
        f"Column {name!r} holds {kind}, not one number, text or date in each row, and is left out."
    )


def quoted(name: str) -> str:
    """As an identifier in SQL."""
    return '"' + name.replace('"', '""') + '"'
