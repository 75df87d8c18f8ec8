"""Typed batches held on disk, so that the split can be planned without parsing the files twice."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract.arrays import batch_rows, conform, flags, read_arrow, whole, write_arrow
from tfx_boost.contract.inputs import InputContract, Spelling
from tfx_boost.errors import DataError
from tfx_boost.examples.entities import is_counter
from tfx_boost.examples.hashing import MISSING, combine, mix, unit, value_bits
from tfx_boost.examples.info import FileInfo, TypeChange
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.faults import LateCodeError, WrongTypeError
from tfx_boost.readers.reader import UnreadableValuesError, open_table

MAX_CLASSES = 1_000

Described = Sequence[tuple[DataFile, FileInfo]]


@dataclass(frozen=True)
class Piece:
    """Some labelled rows of one file, or of several that a run treats alike."""

    path: Path
    files: list[FileInfo]
    sizes: list[int]
    """The number of rows from each."""
    is_new: bool
    is_updated: bool
    columns: frozenset[str]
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


@dataclass
class Stage:
    pieces: list[Piece] = field(default_factory=list)
    types: dict[str, ColumnType] = field(default_factory=dict)
    empty: list[str] = field(default_factory=list)
    counters: set[str] = field(default_factory=set)
    """Integer columns that number the rows."""
    type_changes: list[TypeChange] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    spellings: dict[str, Spelling] = field(default_factory=dict)
    as_written: dict[str, pa.Array] = field(default_factory=dict)

    def load(self, piece: Piece, columns: Sequence[str] | None = None) -> pa.Table:
        types = self.types if columns is None else {name: self.types[name] for name in columns}
        return conform(read_arrow(piece.path), types)

    @property
    def sampled_share(self) -> float:
        n_rows = sum(piece.rows for piece in self.pieces if not piece.file.is_eval)
        return min(batch_rows(len(self.types)) / n_rows, 1)

    @cached_property
    def sample(self) -> tuple[pa.Table, NDArray[np.int64]]:
        """One batch of rows from all over the training files, in order, and their serials."""
        pieces = [piece for piece in self.pieces if not piece.file.is_eval and piece.rows]
        share, random = self.sampled_share, np.random.RandomState(0)
        parts, serials = [], []
        for piece in pieces:
            table, chosen = self.load(piece), np.ones(piece.rows, bool)
            if share < 1:
                draws = _draws(table, piece.file) if piece.file.is_snapshot else None
                chosen = (random.rand(piece.rows) if draws is None else draws) < share
            parts.append(table if share == 1 else table.filter(chosen))
            serials.append(piece.serials[chosen])
        return pa.concat_tables(parts).combine_chunks(), np.concatenate(serials)


def stage_rows(
    folder: Path,
    files: Described,
    settings: DataSettings,
    label: str | None,
    contract: InputContract,
    kinds: Mapping[str, Hashable],
) -> Stage:
    """Read the files into `folder`. Those of one of the `kinds`, by path, may share a piece.

    A column that breaks its type in the `contract` is read again as text and recorded, so that the
    gate can stop the run, and `accept` can let it through.
    """
    stored = contract.inputs
    types, changes = stored | settings.types, []
    while True:
        try:
            stage = _stage_once(folder, files, settings, label, types, contract.spellings, kinds)
        except UnreadableValuesError as failure:
            for fault in failure.faults:
                name, error = fault.column.name, fault.error
                is_stored = name in stored and name not in settings.types
                # One stray value must not turn a regression into thousands of classes.
                may_change = name != label or error.is_whole_column
                if isinstance(error, WrongTypeError) and is_stored and may_change:
                    changes.append(
                        TypeChange(
                            column=name,
                            expected=stored[name],
                            place=failure.place(fault),
                            examples=error.examples,
                        )
                    )
                elif not isinstance(error, LateCodeError):
                    raise DataError(failure.describe(fault)) from None
                types[name] = "text"
        else:
            stage.type_changes = changes
            return stage


def _stage_once(
    folder: Path,
    described: Described,
    settings: DataSettings,
    label: str | None,
    types: dict[str, ColumnType],
    spellings: dict[str, Spelling],
    kinds: Mapping[str, Hashable],
) -> Stage:
    files, by_name = [info for _, info in described], {it.name: info for it, info in described}
    reader = open_table(
        [it for it, _ in described], settings, types, label=label, spellings=spellings
    )
    stage, classes = Stage(), set()
    for file in files:
        file.rows = 0
    for runs, batch in reader.by_file():
        if not stage.pieces:
            stage.counters = _counters(batch[: runs[0][1]], runs[0][1])
        aged = (it for file, n_rows in runs for it in _by_age(by_name[file.name], n_rows))
        start = 0
        for (age, *_), group in groupby(
            aged, lambda it: (it[0], it[1].is_eval, kinds.get(it[1].path))
        ):
            _, owners, sizes = zip(*group, strict=True)
            table, start = batch[start : start + sum(sizes)], start + sum(sizes)
            has_label = _has_label(table, label)
            labelled = table if has_label.all() else table.filter(has_label)
            if label in table.column_names and pa.types.is_string(table[label].type):
                classes.update(labelled[label].unique()[: MAX_CLASSES + 1].to_pylist())
                _check_classes(owners[0].path, label, len(classes))
            piece = Piece(
                folder / f"{len(stage.pieces)}.arrow",
                list(owners),
                np.add.reduceat(has_label, np.cumsum(sizes) - sizes, dtype=np.int64).tolist(),
                age == "new",
                age == "updated",
                frozenset(table.column_names),
                len(table) - len(labelled),
            )
            write_arrow(labelled, piece.path)
            stage.pieces.append(piece)

    if reader.must_read_again:
        years = {
            name: spellings.get(name, Spelling()).model_copy(update={"first_year": it.first_year})
            for name, it in reader.spellings.items()
        }
        return _stage_once(folder, described, settings, label, types, spellings | years, kinds)

    found = reader.found_types
    stage.types = {name: kind or "float" for name, kind in found.items()}
    stage.empty = [name for name, kind in found.items() if kind is None]
    stage.notes, stage.spellings = list(reader.notes), reader.spellings
    stage.as_written = {
        name: values
        for name, values in reader.head.items()
        if found[name] in ("text", "date") and values.type == pa.string()
    }
    if files[0].is_snapshot and any(piece.rows for piece in stage.pieces if piece.file is files[0]):
        stage.counters = _counters(stage.sample[0], files[0].rows)
    present: dict[str, set[str]] = {}
    for piece in stage.pieces:
        for file in piece.files:
            present.setdefault(file.path, set()).update(piece.columns)
    for file in files:
        file.absent = [name for name in found if name not in present.get(file.path, found)]
    return stage


def _by_age(file: FileInfo, n_rows: int) -> list[tuple[str, FileInfo, int]]:
    """Counts a file's next rows, and tells how many of them are the same, updated and new."""
    ends = np.array([file.known_rows - file.updated_rows, file.known_rows]) - file.rows
    sizes = np.diff([0, *ends.clip(0, n_rows), n_rows]).tolist()
    file.rows += n_rows
    return [(age, file, n) for age, n in zip(("same", "updated", "new"), sizes, strict=True) if n]


def _has_label(table: pa.Table, label: str | None) -> NDArray[np.bool_]:
    if label in table.column_names:
        return flags(whole(table[label]).is_valid())
    return np.full(len(table), label is None)


def _check_classes(path: str, label: str | None, n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise DataError(
            f"{path}: the label {label!r} has more than {MAX_CLASSES:,} different texts, which is "
            f"the limit on classes. If they are numbers, set data.types: {{{label}: float}}."
        )


def _counters(table: pa.Table, n_rows: int) -> set[str]:
    return {
        name
        for name, column in zip(table.column_names, table.columns, strict=True)
        if len(table) > 2 and not column.null_count and is_counter(column, n_rows)
    }


def _draws(table: pa.Table, file: FileInfo) -> NDArray[np.float64] | None:
    """Numbers in [0, 1) that no order of the rows changes, unless too many rows are alike."""
    names = sorted(table.column_names, key=lambda name: not pa.types.is_floating(table[name].type))
    for chosen in ([file.id_column] if file.id_column in names else names[:4], names):
        hashes = combine((value_bits(table[name], exact=True) for name in chosen), len(table))
        if len(np.unique(hashes)) > 0.99 * len(table):
            return unit(mix(hashes ^ MISSING))  # Unlike the hash that picks a row's side.
    return None
