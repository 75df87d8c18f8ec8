"""Reads all shards of the files, and joins what they found as if one reader had seen it all."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import pyarrow as pa
from upath import UPath

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract.inputs import InputContract, Spelling
from tfx_boost.errors import DataError
from tfx_boost.examples.batches import ShardReader, ShardReading, StoredBatch, check_classes
from tfx_boost.examples.digests import Part
from tfx_boost.examples.info import TypeChange
from tfx_boost.readers.batch_files import load_batch
from tfx_boost.readers.columns import Columns
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.dividing import Shard, divide
from tfx_boost.readers.faults import LateCodeError, WrongTypeError
from tfx_boost.readers.partition_columns import partition_types
from tfx_boost.readers.reader import UnreadableValuesError, no_rows_error
from tfx_boost.readers.source import check_width
from tfx_boost.readers.totals import TotalsFinder, TotalWord
from tfx_boost.sharding.chain import chain
from tfx_boost.sharding.workers import Workers
from tfx_boost.storage.run_folder import make_folder, remove_folder


@dataclass
class TypedTable:
    columns: Columns
    batches: list[StoredBatch] = field(default_factory=list)
    notes: dict[str, None] = field(default_factory=dict)
    head: dict[str, pa.Array] = field(default_factory=dict)
    """The first rows of the last file, as it has them."""
    digests: list[Part] = field(default_factory=list)
    type_changes: list[TypeChange] = field(default_factory=list)


def read_files(
    files: Sequence[DataFile],
    settings: DataSettings,
    label: str | None,
    stored: InputContract,
    scratch: UPath,
    workers: Workers,
) -> TypedTable:
    """Read the files into `scratch`.

    A column that breaks its `stored` type is read again as text and recorded, so that the gate can
    stop the run, and `accept` can let it through.
    """
    shards, folder_types = divide(files, settings), partition_types(files)
    types, spellings = stored.inputs | settings.types, stored.spellings
    changes: list[TypeChange] = []
    while True:
        contract = InputContract(inputs=types, data=settings, spellings=spellings)
        folder = scratch / uuid4().hex
        make_folder(folder)
        try:
            table = read_shards(ShardReader(folder, contract, label, folder_types), shards, workers)
        except UnreadableValuesError as failure:
            changes += _type_changes(failure, stored.inputs, settings, label)
            types |= {fault.column.name: "text" for fault in failure.faults}
            spellings = stored.spellings
        else:
            if not table.batches:
                raise no_rows_error([file.name for file in files])
            if not table.columns.must_read_again:
                table.type_changes = changes
                return table
            spellings = spellings | {
                name: spellings.get(name, Spelling()).model_copy(
                    update={"first_year": it.first_year}
                )
                for name, it in table.columns.spellings.items()
            }
        remove_folder(folder)


def _type_changes(
    failure: UnreadableValuesError,
    stored: dict[str, ColumnType],
    settings: DataSettings,
    label: str | None,
) -> Iterator[TypeChange]:
    """Raises unless reading each of the columns as text is the remedy."""
    for fault in failure.faults:
        name, error = fault.column.name, fault.error
        is_stored = name in stored and name not in settings.types
        # One stray value must not turn a regression into thousands of classes.
        may_change = name != label or error.is_whole_column
        if isinstance(error, WrongTypeError) and is_stored and may_change:
            place = failure.place(fault)
            yield TypeChange(
                column=name, expected=stored[name], place=place, examples=error.examples
            )
        elif not isinstance(error, LateCodeError):
            raise DataError(failure.describe(fault)) from None


def read_shards(
    reader: ShardReader,
    shards: list[Shard],
    workers: Workers,
    take: Callable[[ShardReading], None] = lambda _: None,
) -> TypedTable:
    """`take` gets each shard's reading, in order."""
    table, classes = TypedTable(Columns(reader.contract, reader.label)), set[str]()
    sections = _Sections(reader, workers)
    for shard, (state, reading) in zip(shards, chain(workers, reader, shards), strict=True):
        for path, found in reading.classes:
            classes |= found
            check_classes(path, reader.label, classes)
        table.columns.in_file.clear()
        table.columns.resume(state)
        table.columns.add_findings(reading.findings)
        if shard[0].section:
            check_width(shard[0].name, len(table.columns.in_file))
            sections.add(shard, reading)
            if shard[0].is_ended:
                sections.check_totals()
                sections = _Sections(reader, workers)
        table.batches += reading.batches
        table.notes |= dict.fromkeys(reading.notes)
        table.head = reading.head or table.head
        table.digests += reading.digests
        take(reading)
    table.notes |= dict.fromkeys(table.columns.finish())
    return table


class _Sections:
    """Those of one file, of which none alone can tell a row of totals."""

    def __init__(self, reader: ShardReader, workers: Workers) -> None:
        self._reader, self._workers, self._totals = reader, workers, TotalsFinder()
        self._shards: list[Shard] = []
        self._first_rows = [0]
        self._total_word = TotalWord()

    def add(self, shard: Shard, reading: ShardReading) -> None:
        if reading.sums:
            for batch, sums in zip(reading.batches, reading.sums, strict=True):
                self._totals.add(sums, partial(load_batch, batch.location))
            self._shards.append(shard)
            self._first_rows.append(self._first_rows[-1] + sum(it.n_rows for it in reading.sums))
            self._total_word = self._total_word.followed_by(reading.total_word)

    def check_totals(self) -> None:
        self._totals.check(self._total_word, self._place)

    def _place(self, row: int) -> str:
        index = bisect_right(self._first_rows, row) - 1
        return self._reader.place(self._shards[index], row - self._first_rows[index], self._workers)
