"""Live rows, read once as a model reads them, and kept on disk for several passes.

Unlike rows to train on or to score, they may lack the label in some files or in all, and a lost
column or a changed type is something to report.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract.arrays import ARROW_TYPES, flags, read_arrow, whole, write_arrow
from tfx_boost.contract.inputs import InputContract
from tfx_boost.errors import DataError
from tfx_boost.examples.info import TypeChange
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.faults import WrongTypeError
from tfx_boost.readers.in_memory import TableSource
from tfx_boost.readers.reader import TableReader, UnreadableValuesError, open_table

Mask = NDArray[np.bool_]
SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 4_000_000


@dataclass(frozen=True)
class Piece:
    path: Path
    runs: list[tuple[str, int]]
    """Its files, each with its number of rows."""
    kept: Mask


@dataclass(frozen=True)
class LiveRows:
    pieces: list[Piece]
    schema: pa.Schema
    """The wanted columns that any file has."""
    files: Sequence[DataFile] = ()
    lacking: dict[str, str] = field(default_factory=dict)
    """By wanted column, the first file that does not have it."""
    type_changes: Sequence[TypeChange] = ()
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return sum(np.count_nonzero(piece.kept) for piece in self.pieces)

    def __iter__(self) -> Iterator[pa.Table]:
        return filter(len, map(self._load, self.pieces))

    def has(self, *names: str) -> bool:
        return set(names) <= set(self.schema.names)

    def where(self, holds: Callable[[pa.Table], Mask]) -> "LiveRows":
        pieces = []
        for piece in self.pieces:
            kept = piece.kept.copy()
            if kept.any():
                kept[piece.kept] = holds(self._load(piece))
            pieces.append(replace(piece, kept=kept))
        return self._keeping(pieces)

    def having(self, name: str) -> "LiveRows":
        """The rows in which a column is not missing."""
        if not self.has(name):
            return replace(self, pieces=[])
        return self.where(lambda table: flags(whole(table[name]).is_valid()))

    def after(self, n_first: dict[str, int]) -> "LiveRows":
        """Without the first rows of each file."""
        left, pieces = dict(n_first), []
        for piece in self.pieces:
            is_later = []
            for name, n_rows in piece.runs:
                is_later.append(np.arange(n_rows) >= left[name])
                left[name] -= n_rows
            pieces.append(replace(piece, kept=piece.kept & np.concatenate(is_later)))
        return self._keeping(pieces)

    @cached_property
    def sample(self) -> pa.Table:
        """In random order."""
        size = int(np.clip(_SAMPLE_CELLS // max(len(self.schema), 1), 2000, SAMPLE_ROWS))
        return sample_rows(self, size) if len(self) else self.schema.empty_table()

    def _keeping(self, pieces: list[Piece]) -> "LiveRows":
        """Itself if no row is left out, so that its `sample` is drawn only once."""
        fewer = replace(self, pieces=pieces)
        return self if len(fewer) == len(self) else fewer

    def _load(self, piece: Piece) -> pa.Table:
        table = read_arrow(piece.path)
        if not table.schema.equals(self.schema):
            present = set(table.column_names)
            columns = [
                table[it.name].cast(it.type, safe=False)
                if it.name in present
                else pa.nulls(len(piece.kept), it.type)
                for it in self.schema
            ]
            table = pa.table(columns, schema=self.schema)
        return table if piece.kept.all() else table.filter(piece.kept)


def read_live_rows(
    files: Sequence[DataFile],
    contract: InputContract,
    label: str,
    unwanted: Collection[str],
    scratch: Path,
) -> LiveRows:
    """`contract` has the wanted columns. One that breaks its type is recorded, and left out."""
    types, as_text, changes = dict(contract.inputs), set(unwanted), []
    while True:
        try:
            rows = _read_once(files, contract, types, label, as_text, scratch)
        except UnreadableValuesError as failure:
            for fault in failure.faults:
                name, error = fault.column.name, fault.error
                if name in types and not isinstance(error, WrongTypeError):
                    raise DataError(failure.describe(fault)) from None
                if kind := types.pop(name, None):
                    place, examples = failure.place(fault), error.examples
                    changes.append(
                        TypeChange(column=name, expected=kind, place=place, examples=examples)
                    )
                as_text.add(name)
        else:
            return replace(rows, type_changes=changes)


def _read_once(
    files: Sequence[DataFile],
    contract: InputContract,
    types: dict[str, ColumnType],
    label: str,
    as_text: set[str],
    scratch: Path,
) -> LiveRows:
    settings = contract.settings
    # A reader that knows the label would insist on it, so its classes are read in a second step.
    is_renamed = label in types and (types[label] == "text" or bool(settings.label_map))
    reader = open_table(
        files,
        settings,
        types,
        verbatim={*as_text, *([label] if is_renamed else [])},
        spellings=contract.spellings,
    )
    pieces: list[Piece] = []
    found: dict[str, pa.DataType] = {}
    by_file: dict[str, set[str]] = {}
    for runs, table in reader.by_file():
        columns = {name: table[name] for name in table.column_names if name in types}
        if is_renamed and label in columns:
            columns[label] = _as_label(columns[label], label, contract, settings)
        for name, column in columns.items():
            # Whole numbers that go on with fractions arrive as float64, and stay so.
            if name not in found or column.type == pa.float64():
                found[name] = ARROW_TYPES[types[name]] if column.type == pa.null() else column.type
        for file, _ in runs:
            by_file.setdefault(file.name, set()).update(columns)
        named = [(file.name, n_rows) for file, n_rows in runs]
        pieces.append(Piece(scratch / f"{len(pieces)}.arrow", named, np.ones(len(table), bool)))
        write_arrow(
            pa.table({name: columns[name] for name in types if name in columns}), pieces[-1].path
        )
    lacking = {
        name: Path(file).name
        for file, present in reversed(by_file.items())
        for name in types.keys() - present
    }
    schema = pa.schema([(name, found[name]) for name in types if name in found])
    return LiveRows(pieces, schema, files, lacking, notes=list(reader.notes))


def _as_label(
    texts: pa.ChunkedArray, label: str, contract: InputContract, settings: DataSettings
) -> pa.ChunkedArray:
    source = TableSource(pa.table({label: texts}), settings, contract.inputs)
    (table,) = TableReader([source], contract, [label], label)
    return table[label]
