"""Users' files as typed tables. Training and scoring both read through here."""

import csv
import functools
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.config.section import nearest
from tfx_boost.contract.arrays import ARROW_TYPES, finite_float32, flags, plain_values, read_ahead
from tfx_boost.contract.inputs import InputContract, Spelling
from tfx_boost.contract.numbers import decimal_mark
from tfx_boost.contract.words import column_name, folded_name
from tfx_boost.errors import DataError
from tfx_boost.readers.column import ColumnReader
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.faults import BadValueError
from tfx_boost.readers.formats import open_sources
from tfx_boost.readers.joining import joined
from tfx_boost.readers.partition_columns import partition_columns, partition_types
from tfx_boost.readers.snapshot import left_out_note
from tfx_boost.readers.source import Runs, Source
from tfx_boost.readers.totals import TotalsFinder
from tfx_boost.runtime.threads import run_tasks

_HEAD_ROWS = 100


@dataclass(frozen=True)
class Fault:
    column: ColumnReader
    error: BadValueError


class UnreadableValuesError(DataError):
    """Names the first bad value, and holds those of every column in the same batch."""

    def __init__(self, source: Source, first_row: int, faults: list[Fault]) -> None:
        self.faults = sorted(faults, key=lambda fault: fault.error.row)
        self._source, self._first_row = source, first_row
        super().__init__(self.describe(self.faults[0]))

    def describe(self, fault: Fault) -> str:
        value, name = fault.error.examples[0], fault.column.name
        return f"{self.place(fault)}: {value!r} in column {name!r} {fault.error.problem}"

    def place(self, fault: Fault) -> str:
        return self._source.place(self._first_row + fault.error.row)


class TableReader:
    """Tables of plain columns, in the order of the files and of their rows."""

    def __init__(
        self,
        sources: Sequence[Source],
        contract: InputContract,
        columns: Sequence[str] | None,
        label: str | None = None,
        verbatim: Collection[str] = (),
    ) -> None:
        self._sources, self._settings, self._label = sources, contract.settings, label
        self._given, self._spellings, self._verbatim = contract.inputs, contract.spellings, verbatim
        self.head: dict[str, pa.Array] = {}
        """The first rows of the last file so far, as it has them."""
        self._wanted = None if columns is None else dict.fromkeys(columns)
        self._columns: dict[str, ColumnReader] = {}
        self._kinds: dict[str, ColumnType | None] = dict(self._given)
        # Starting a thread takes longer than scoring a row.
        self._ahead: Callable[[Iterator[Any]], Iterator[Any]] = (
            iter if all(source.is_in_memory for source in sources) else read_ahead
        )
        self._partition_types = partition_types(source.file for source in sources)
        self.notes: dict[str, None] = {}
        """What the user should know of how the files were read, in order and once each."""

    @property
    def types(self) -> dict[str, ColumnType]:
        """The types so far. An inferred `integer` becomes `float` at the first fraction."""
        if not self._columns:
            next(self.by_file())
        found = self.found_types
        return {
            name: self._given.get(name) or found.get(name) or "float"
            for name in self._wanted or found
        }

    @property
    def found_types(self) -> dict[str, ColumnType | None]:
        """The types that hold all values so far. None for a column that has had no value."""
        return {name: column.kind for name, column in self._columns.items()}

    @property
    def spellings(self) -> dict[str, Spelling]:
        """What the files so far, or else those of training, show of each column."""
        found = {name: column.found_spelling for name, column in self._columns.items()}
        return {name: spelling for name, spelling in found.items() if spelling != Spelling()}

    @property
    def must_read_again(self) -> bool:
        """Whether the files must be read with `spellings`, as their first rows were misleading."""
        return any(column.dates.must_read_again for column in self._columns.values())

    def __iter__(self) -> Iterator[pa.Table]:
        return (table for _, table in self.by_file())

    def by_file(self) -> Iterator[tuple[Runs, pa.Table]]:
        """Each table with its files. Unless columns were named, it has those of these files."""
        any_rows = False
        for source in self._ahead(joined(self._sources, _explained)):
            n_rows, name = 0, Path(source.name).name
            for table in self._read(source):
                n_rows += len(table)
                yield source.runs(len(table)), table
            self.notes |= dict.fromkeys(source.notes if n_rows else [f"{name} has no rows."])
            any_rows |= n_rows > 0
        if not any_rows:
            first, *rest = self._sources
            others = f", nor do the {len(rest)} other files" if rest else ""
            raise DataError(f"{first.name} has no rows{others}.")
        for name, column in self._columns.items():
            if remark := column.remark or column.dates.remark:
                self.notes[f"Column {name!r} {remark}."] = None

    def _read(self, source: Source) -> Iterator[pa.Table]:
        started: set[str] = set()
        all_names: dict[str, None] = {}
        first_row, marks, totals = 0, {}, TotalsFinder()
        expected = set(map(folded_name, self._expected)) if source.file.whole_partition else set()
        for raw in self._ahead(_explained(source)):
            for key, values in partition_columns(raw, source.runs(len(raw)), expected):
                raw = raw.append_column(key, values)
                self._kinds.setdefault(key, self._partition_types.get(key))
            names = self._names(source, raw.column_names)
            all_names |= dict.fromkeys(names)
            if first_row == 0:
                marks = self._decimal_marks(raw, names, source.typed)
                if source.has_header:
                    self._require(source, list(all_names))
            plain = dict(self._plain_columns(source, names, raw))
            if first_row == 0:
                self.head = {name: values[:_HEAD_ROWS] for name, values in plain.items()}
            for name in plain:
                if name not in started:
                    self._column(name).start(source, marks)
                    started.add(name)
            converted, faults = self._converted(plain, len(raw))
            if faults:
                raise UnreadableValuesError(source, first_row, faults)
            first_row += len(raw)
            table = self._assembled(converted, len(raw))
            if source.may_have_totals:
                totals.add(table)
            yield table
        if (row := totals.find()) is not None:
            raise DataError(
                f"{source.place(row)}: the row looks like totals, as it holds the sums of other "
                "rows. Delete it, or name the start of its line in data.skip_lines."
            )
        if first_row:
            self._require(source, list(all_names))

    def _decimal_marks(
        self, raw: pa.Table, names: list[str], typed: bool
    ) -> dict[str | None, str | None]:
        """What the file shows in the columns that had each mark so far, and under None in all.

        A version such as 2.1, in a column of text or a new one, says nothing of the others.
        """
        groups: dict[str | None, list[int]] = {None: []}
        for index, name in enumerate(names):
            known = (
                self._columns[name].spelling if name in self._columns else self._spellings.get(name)
            )
            kind = self._given.get(name)
            if kind in ("integer", "float") or (kind is None and not (self._spellings or typed)):
                for mark in {None, known.decimal if known else None}:
                    groups.setdefault(mark, []).append(index)
        shown = functools.cache(lambda *indices: decimal_mark(raw.select(indices)))
        return {mark: shown(*indices) for mark, indices in groups.items()}

    def _plain_columns(
        self, source: Source, names: list[str], raw: pa.Table
    ) -> Iterator[tuple[str, pa.Array]]:
        for name, chunks in zip(names, raw.columns, strict=True):
            if self._wanted is None or name in self._wanted:
                if (values := plain_values(chunks)) is None:
                    self._leave_out(source, name, chunks.type)
                else:
                    yield name, values

    def _converted(
        self, plain: dict[str, pa.Array], n_rows: int
    ) -> tuple[dict[str, pa.Array], list[Fault]]:
        names, converted, errors = list(plain), dict(plain), {}

        def convert(index: int) -> None:
            name = names[index]
            if name in self._verbatim:
                converted[name] = plain[name].cast(pa.string())
                return
            is_float = self._columns[name].has_plain_floats and self._given.get(name) != "integer"
            if is_float and (rounded := finite_float32(plain[name])) is not None:
                converted[name] = rounded
                return
            try:
                converted[name] = self._rounded(name, self._columns[name].convert(plain[name]))
            except BadValueError as error:
                errors[name] = error

        # On short columns, threads would only wait for each other's Python.
        run_tasks(convert, len(names), None if n_rows > 10_000 else 1)
        return converted, [Fault(self._columns[it], errors[it]) for it in names if it in errors]

    def _assembled(self, converted: dict[str, pa.Array], n_rows: int) -> pa.Table:
        """The wanted columns in their order. Rows of JSON may lack some."""
        if self._wanted is None:
            return pa.table(converted)
        for name in self._wanted.keys() - converted.keys():
            converted[name] = pa.nulls(n_rows, ARROW_TYPES[self._column(name).kind or "float"])
        return pa.table({name: converted[name] for name in self._wanted})

    def _column(self, name: str) -> ColumnReader:
        if name not in self._columns:
            kind = self._kinds.get(name)
            spelling = self._spellings.get(name)
            self._columns[name] = ColumnReader(
                name, kind, self._settings, name == self._label, spelling, self._label is not None
            )
        return self._columns[name]

    def _rounded(self, name: str, values: pa.Array) -> pa.Array:
        """Floats as float32, except where a model expects exact integers and gets fractions."""
        if values.type != pa.float64():
            return values
        rounded = values.cast(pa.float32())
        # In rows to predict, such a value is harmless: it lies beyond every threshold either way.
        if self._label and pc.any(infinite := pc.is_inf(rounded)).as_py():
            if name != self._label:
                infinite = pc.and_(infinite, pc.is_finite(values))
            if (bad := flags(infinite)).any():
                problem = (
                    "is beyond 3.4e38, the largest float32. Correct it, rescale the column, or "
                    "add it to data.missing."
                )
                raise BadValueError(values, bad, problem)
        return values if self._given.get(name) == "integer" else rounded

    @cached_property
    def _expected(self) -> list[str]:
        settings = self._settings
        by_column = settings.missing if isinstance(settings.missing, dict) else {}
        label = [self._label] if self._label else []
        return [
            *label,
            *self._given,
            *(self._wanted or []),
            *settings.units,
            *by_column,
            *settings.first_year,
        ]

    def _names(self, source: Source, written: list[str]) -> list[str]:
        """The file's column names, each spelt as it is known if only case or spacing differ."""
        names = list(map(column_name, written))
        twice = [name for name, count in Counter(names).items() if count > 1]
        if twice:
            hint = ", or give all names in data.columns, with data.skip_rows: 1 if it has a header"
            raise DataError(
                f"{source.name}: two columns are named {twice[0]!r}. Rename one"
                f"{hint if source.separator else ''}."
            )
        known, present = dict.fromkeys([*self._expected, *self._columns]), set(names)
        lacking = {folded_name(name): name for name in known if name not in present}
        return [name if name in known else lacking.pop(folded_name(name), name) for name in names]

    def _require(self, source: Source, names: list[str]) -> None:
        present = set(names)
        absent = [name for name in self._wanted or [] if name not in present]
        if self._label and self._label not in present:
            absent.insert(0, self._label)
        if absent:
            role = "label column" if absent[0] == self._label else "column"
            more = f" (nor {', '.join(map(repr, absent[1:6]))})" if absent[1:] else ""
            unclaimed = [name for name in names if name not in (self._wanted or [])] or names
            suggestion = nearest(absent[0], unclaimed)
            if role == "column":  # A model's input is not the user's to choose.
                suggestion = suggestion.replace("Choose from", "Its other columns are", 1)
            no_header = any(re.fullmatch(r"-?[\d.]+", name) for name in names)
            hint = " If the file has no header, set data.columns." if no_header else ""
            hint += " If that is several columns, set data.separator." if len(names) == 1 else ""
            raise DataError(f"{source.name} has no {role} {absent[0]!r}{more}. {suggestion}{hint}")

    def _leave_out(self, source: Source, name: str, kind: pa.DataType) -> None:
        if name in self._expected or self.found_types.get(name):
            raise DataError(f"{source.name}: column {name!r} holds {kind}, not single values.")
        self.notes[left_out_note(name, kind)] = None


def open_table(
    files: Sequence[DataFile | Path],
    settings: DataSettings,
    types: dict[str, ColumnType] | None = None,
    columns: Sequence[str] | None = None,
    *,
    label: str | None = None,
    verbatim: Collection[str] = (),
    spellings: Mapping[str, Spelling] | None = None,
    keeps_blank_rows: bool = False,
) -> TableReader:
    """Read `columns`, or all of them. A type is taken from `types`, the settings or the values.

    An `integer` column in `types` that turns out to hold fractions arrives as float64.
    Columns in `verbatim` are text as written, with no missing markers. `spellings` are those of
    the training files, and decide where a file leaves a doubt.
    """
    given = settings.types | (types or {})
    given.update(dict.fromkeys(verbatim, "text"))
    sources = open_sources(files, settings, given)
    for source in sources:
        source.keeps_blank_rows = keeps_blank_rows
    contract = InputContract(inputs=given, data=settings, spellings=dict(spellings or {}))
    return TableReader(sources, contract, columns, label, verbatim)


def _explained(source: Source) -> Iterator[pa.Table]:
    try:
        yield from (table for table in source.tables() if len(table))
    except (UnicodeError, csv.Error) as error:
        raise DataError(
            f"{source.name} cannot be read as {source.settings.encoding} text ({error}). "
            "Set data.encoding, for example to cp1252 or utf-16, or set data.format."
        ) from None
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{source.name} cannot be read: {error}") from None
