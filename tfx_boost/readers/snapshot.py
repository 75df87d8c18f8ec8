"""A copy of a query's or a Delta table's rows, which may change or come in another order later."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.contract.arrays import BATCH_BYTES, batch_rows, read_ahead, read_arrow, write_arrow
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.source import Source


@dataclass(frozen=True)
class Snapshot(DataFile):
    """`path` is a folder of numbered Arrow files."""

    typed: bool = True
    notes: list[str] = field(default_factory=list)
    marks: list[Path] = field(default_factory=list)
    """Files with 0 or 1 for each row. Rows with more marks are read later."""

    def write(self, tables: Iterable[pa.Table]) -> None:
        self.path.mkdir(parents=True)
        for number, table in enumerate(read_ahead(tables)):
            write_arrow(table, self.path / f"{number:09}.arrow")

    def tables(self) -> Iterator[pa.Table]:
        return map(read_arrow, sorted(self.path.glob("*.arrow")))


class SnapshotSource(Source):
    def __init__(self, file: Snapshot, settings: DataSettings) -> None:
        super().__init__(file, settings)
        self._snapshot, self.typed, self.notes = file, file.typed, list(file.notes)

    def place(self, row: int) -> str:
        return self.name  # Its rows have no order.

    def tables(self) -> Iterator[pa.Table]:
        marks = self._snapshot.marks
        for n_marks in range(len(marks) + 1):
            start = 0
            for table in self._snapshot.tables():
                self.check_width(table.num_columns)
                if marks:
                    counts = sum(
                        np.fromfile(it, np.uint8, len(table), offset=start) for it in marks
                    )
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
