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
from tfx_boost.contract.words import column_name, folded_name
from tfx_boost.errors import DataError
from tfx_boost.readers.column import ColumnReader, ShownMark
from tfx_boost.readers.columns import Columns
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.faults import BadValueError
from tfx_boost.readers.formats import open_sources
from tfx_boost.readers.joining import joined
from tfx_boost.readers.partition_columns import partition_columns, partition_types
from tfx_boost.readers.snapshot import left_out_note
from tfx_boost.readers.source import Runs, Source
from tfx_boost.readers.totals import Sums, TotalsFinder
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
        self._place, self._first_row = functools.cache(source.place), first_row
        super().__init__(self.describe(self.faults[0]))

    def describe(self, fault: Fault) -> str:
        value, name = fault.error.examples[0], fault.column.name
        return f"{self.place(fault)}: {value!r} in column {name!r} {fault.error.problem}"

    def place(self, fault: Fault) -> str:
        return self._place(self._first_row + fault.error.row)

    def find_places(self) -> None:
        """Before a downloaded file is removed."""
        for fault in self.faults:
            self.place(fault)


class TableReader:
    """Tables of plain columns, in the order of the files and of their rows."""

    def __init__(
        self,
        sources: Sequence[Source],
        contract: InputContract,
        columns: Sequence[str] | None,
        label: str | None = None,
        verbatim: Collection[str] = (),
        folder_types: Mapping[str, ColumnType] | None = None,
    ) -> None:
        """`folder_types` are the `partition_types` of all files, if the sources are only some."""
        self.sources, self._settings, self._label = sources, contract.settings, label
        self._given, self._spellings, self._verbatim = contract.inputs, contract.spellings, verbatim
        self.head: dict[str, pa.Array] = {}
        """The first rows of the last file so far, as it has them."""
        self._wanted = None if columns is None else dict.fromkeys(columns)
        self.columns = Columns(contract, label)
        self._kinds: dict[str, ColumnType | None] = {}
        # Starting a thread takes longer than scoring a row.
        self._ahead: Callable[[Iterator[Any]], Iterator[Any]] = (
            iter if all(source.is_in_memory for source in sources) else read_ahead
        )
        self._partition_types = folder_types or partition_types(it.file for it in sources)
        self.notes: dict[str, None] = {}
        """What the user should know of how the files were read, in order and once each."""

    @property
    def types(self) -> dict[str, ColumnType]:
        """The types so far. An inferred `integer` becomes `float` at the first fraction."""
        if not self.columns:
            next(self.by_file())
        found = self.found_types
        return {
            name: self._given.get(name) or found.get(name) or "float"
            for name in self._wanted or found
        }

    @property
    def found_types(self) -> dict[str, ColumnType | None]:
        """The types that hold all values so far. None for a column that has had no value."""
        return self.columns.types

    @property
    def spellings(self) -> dict[str, Spelling]:
        return self.columns.spellings

    def __iter__(self) -> Iterator[pa.Table]:
        return (table for _, table in self.by_file())

    def by_file(self) -> Iterator[tuple[Runs, pa.Table]]:
        """Each table with its files. Unless columns were named, it has those of these files."""
        any_rows = False
        for runs, table in self.batches():
            any_rows = True
            yield runs, table
        if not any_rows:
            raise no_rows_error([source.name for source in self.sources])
        self.notes |= dict.fromkeys(self.columns.finish())

    def batches(self) -> Iterator[tuple[Runs, pa.Table]]:
        """For a shard of the files. Whoever joins sections must check them for a row of totals."""
        for source in self._ahead(joined(self.sources, _explained)):
            if not source.file.is_continued:
                self.columns.in_file.clear()
            totals = TotalsFinder() if source.may_have_totals and not source.file.section else None
            for table in self._read(source):
                if totals:
                    totals.add(Sums.of(table), table.slice)
                yield source.runs(len(table)), table
            if totals:
                totals.check(source.total_word, source.place)
            if self.columns.in_file:
                self.notes |= dict.fromkeys(source.notes)
                if source.file.is_ended:
                    self._require(source, list(self.columns.in_file))
            elif source.file.is_ended:
                self.notes[f"{Path(source.name).name} has no rows."] = None

    def _read(self, source: Source) -> Iterator[pa.Table]:
        first_row, marks, is_started = 0, {}, self.columns.in_file
        expected = set(map(folded_name, self._expected)) if source.file.whole_partition else set()
        for raw in self._ahead(_explained(source)):
            for key, values in partition_columns(raw, source.runs(len(raw)), expected):
                raw = raw.append_column(key, values)
                self._kinds.setdefault(key, self._partition_types.get(key))
            names = self._names(source, raw.column_names)
            starts_file = not is_started
            is_started |= {name: False for name in names if name not in is_started}
            if first_row == 0 and (starts_file or not source.has_header):
                marks = self._decimal_marks(raw, names, source.typed)
            if starts_file and source.has_header:
                self._require(source, names)
            plain = dict(self._plain_columns(source, names, raw))
            if starts_file:
                self.head = {name: values[:_HEAD_ROWS] for name, values in plain.items()}
            for name in plain:
                if not is_started[name]:
                    self._column(name).start(source, marks)
                    is_started[name] = True
            converted, faults = self._converted(plain, len(raw))
            if faults:
                raise UnreadableValuesError(source, first_row, faults)
            first_row += len(raw)
            yield self._assembled(converted, len(raw))

    def _decimal_marks(
        self, raw: pa.Table, names: list[str], typed: bool
    ) -> dict[str | None, ShownMark]:
        """What the file shows in the columns that had each mark so far, and under None in all.

        A version such as 2.1, in a column of text or a new one, says nothing of the others.
        """
        groups: dict[str | None, list[int]] = {None: []}
        for index, name in enumerate(names):
            known = (
                self.columns[name].spelling if name in self.columns else self._spellings.get(name)
            )
            kind = self._given.get(name)
            if kind in ("integer", "float") or (kind is None and not (self._spellings or typed)):
                for mark in {None, known.decimal if known else None}:
                    groups.setdefault(mark, []).append(index)
        shown = functools.cache(lambda *indices: ShownMark.of(raw.select(indices)))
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
            is_float = self.columns[name].has_plain_floats and self._given.get(name) != "integer"
            if is_float and (rounded := finite_float32(plain[name])) is not None:
                converted[name] = rounded
                return
            try:
                converted[name] = self._rounded(name, self.columns[name].convert(plain[name]))
            except BadValueError as error:
                errors[name] = error

        # On short columns, threads would only wait for each other's Python.
        run_tasks(convert, len(names), None if n_rows > 10_000 else 1)
        return converted, [Fault(self.columns[it], errors[it]) for it in names if it in errors]

    def _assembled(self, converted: dict[str, pa.Array], n_rows: int) -> pa.Table:
        """The wanted columns in their order. Rows of JSON may lack some."""
        if self._wanted is None:
            return pa.table(converted)
        for name in self._wanted.keys() - converted.keys():
            converted[name] = pa.nulls(n_rows, ARROW_TYPES[self._column(name).kind or "float"])
        return pa.table({name: converted[name] for name in self._wanted})

    def _column(self, name: str) -> ColumnReader:
        return self.columns.reader(name, self._kinds.get(name))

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
        known, present = dict.fromkeys([*self._expected, *self.columns]), set(names)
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
    folder_types: Mapping[str, ColumnType] | None = None,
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
    return TableReader(sources, contract, columns, label, verbatim, folder_types)


def no_rows_error(names: Sequence[str]) -> DataError:
    others = f", nor do the {len(names) - 1} other files" if names[1:] else ""
    return DataError(f"{names[0]} has no rows{others}.")


def _explained(source: Source) -> Iterator[pa.Table]:
    try:
        yield from (table for table in source.tables() if len(table))
    except (UnicodeError, csv.Error) as error:
        cause = str(error)
        if isinstance(error, UnicodeDecodeError):  # Its position is one in a buffer.
            before = error.object[max(error.start - 20, 0) : error.start]
            cause = (
                f"byte {error.object[error.start]:#04x} after {before.decode(errors='replace')!r}"
            )
        raise DataError(
            f"{source.name} cannot be read as {source.settings.encoding} text ({cause}). "
            "Set data.encoding, for example to cp1252 or utf-16, or set data.format."
        ) from None
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"{source.name} cannot be read: {error}") from None
