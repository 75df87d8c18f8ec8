"""CSV, TSV and their relatives, as tables of text."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv as arrow_csv

from tfx_boost.contract.arrays import BATCH_BYTES, batch_rows, flags, holds, whole
from tfx_boost.errors import DataError
from tfx_boost.readers.cuts import MAX_LINE_BYTES, TextSection, after_record
from tfx_boost.readers.dialect import Dialect, Record, find_dialect, is_row, records, swallows_rows
from tfx_boost.readers.text_source import TextSource
from tfx_boost.readers.totals import TotalWord

_HEAD_LINES = 100
_SQLITE_START = b"SQLite format 3\0"
_ARFF_START = re.compile(r"(\s*%.*\n)*\s*@relation\s", re.IGNORECASE)
_ROUND_A_NAME = ' \t"\ufeff'  # A BOM in the middle of a file also keeps quotes from being parsed.


class DelimitedSource(TextSource):
    """Arrow parses the rows. Python's `csv` reads the head, and finds the line of a fault."""

    may_have_totals = True

    def place(self, row: int) -> str:
        line = self._line_of(row)
        return f"{self.name}, line {self.line(line)}" if line else super().place(row)

    def _line_of(self, row: int) -> int | None:
        """The first of its lines."""
        rows = (it for it in self._records() if not self._is_header(it[1]))
        line, values = next(islice(rows, row, None), (None, []))
        return line and line - sum(len(re.findall(r"\r\n?|\n", value)) for value in values)

    def tables(self) -> Iterator[pa.Table]:
        dialect = self._found_dialect
        if dialect is None:
            return
        self.separator = dialect.separator
        self.check_width(len(dialect.names))
        if dialect.title:
            self.notes.append(f"{self.path.name}: skipped the title {dialect.title[0][:60]!r}.")
        if dialect.rule:
            self.notes.append(f"{self.path.name}: skipped the dashes on line {dialect.rule}.")

        named = [index for index, name in enumerate(dialect.names) if name]
        quotes_checked = False
        if self.is_empty_section:
            return
        tables = self._padded_tables() if dialect.is_padded else self._arrow_tables()
        for table in self._without_blank_end(tables) if self.keeps_blank_rows else tables:
            # A quote left open swallows the next lines, and can leave a row of the right width.
            if not quotes_checked and any(holds(whole(texts), "\n") for texts in table.columns):
                self._check_quotes()
                quotes_checked = True
            table = self._without_headers(self._data_rows(table))
            if len(table):
                self.total_word = self.total_word.followed_by(TotalWord.of(table))
                yield table.select(named).rename_columns(list(filter(None, dialect.names)))

    @cached_property
    def _found_dialect(self) -> Dialect | None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        return find_dialect(self.name, self._head(), self.settings)

    @cached_property
    def _dialect(self) -> Dialect:
        dialect = self._found_dialect
        assert dialect
        return replace(dialect, lines_above=1) if self.file.is_continued else dialect

    def _find_extent(self, text: TextSection) -> range:
        separator, is_padded = self._dialect.separator.encode(), self._dialect.is_padded
        find_cut = partial(after_record, separator=separator, is_padded=is_padded)
        return text.extent(find_cut, text.after_lines(_HEAD_LINES))

    def _head(self) -> list[str]:
        with self.open_head(1) as file:
            is_sqlite = file.read(len(_SQLITE_START)) == _SQLITE_START
        if is_sqlite:
            raise DataError(
                f"{self.name} is a SQLite database. Give it as data.database with a data.query, "
                'or in a command add --query "select * from TABLE".'
            )
        head = list(self.head(_HEAD_LINES))
        is_arff = ".arff" in self.path.suffixes or _ARFF_START.match("".join(head))
        if is_arff and not self.settings.columns:
            raise DataError(
                f"{self.name} is an ARFF file, which cannot be read. Save the table as CSV."
            )
        return head

    def _records(self) -> Iterator[Record]:
        dialect = self._dialect
        blank_width = len(dialect.names) if self.keeps_blank_rows else 0
        return records(
            self.lines(),
            dialect.separator,
            self.settings.skip_lines,
            dialect.lines_above,
            blank_width,
        )

    def _full_rows(self) -> Iterator[list[str]]:
        width = len(self._dialect.names)
        for line, values in self._records():
            if max(len(values), 1) != width:
                if any("\n" in value for value in values):
                    self._check_quotes()
                text = self._dialect.separator.join(values)[:80]
                raise DataError(
                    f"{self.name}, line {self.line(line)}: expected {width} values and found "
                    f"{len(values)}: {text!r}. Put quotes round values that hold the separator, or "
                    "name the start of lines that are not data in data.skip_lines."
                )
            yield values or [""]

    def _arrow_tables(self) -> Iterator[pa.Table]:
        dialect, skip_lines = self._dialect, self.settings.skip_lines
        names = [str(index) for index in range(len(dialect.names))]
        try:
            reader = arrow_csv.open_csv(
                self.open(),
                arrow_csv.ReadOptions(
                    use_threads=False,
                    block_size=MAX_LINE_BYTES,
                    skip_rows=dialect.lines_above,
                    column_names=names,
                    encoding=self.settings.encoding,
                ),
                arrow_csv.ParseOptions(
                    delimiter=dialect.separator,
                    newlines_in_values=True,
                    ignore_empty_lines=len(names) > 1 or not self.keeps_blank_rows,
                    invalid_row_handler=lambda row: (
                        "error" if is_row(row.text, dialect.separator, skip_lines) else "skip"
                    ),
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    strings_can_be_null=True,
                    null_values=[""],
                ),
            )
            blocks, n_rows = [], 0
            for block in reader:
                blocks.append(block)
                n_rows += len(block)
                if n_rows >= batch_rows(len(names)) or len(blocks) * MAX_LINE_BYTES >= BATCH_BYTES:
                    yield pa.Table.from_batches(blocks).combine_chunks()
                    blocks, n_rows = [], 0
            if n_rows:
                yield pa.Table.from_batches(blocks).combine_chunks()
        except pa.ArrowInvalid:
            deque(self._full_rows(), maxlen=0)
            self._check_quotes()
            raise

    def _padded_tables(self) -> Iterator[pa.Table]:
        """Arrow cannot skip the spaces before a value, so `csv` reads such files."""
        rows, width = self._full_rows(), len(self._dialect.names)
        while some := list(islice(rows, batch_rows(width))):
            columns = [pa.array(values, pa.string()) for values in zip(*some, strict=True)]
            yield pa.table(columns, [str(index) for index in range(width)])

    def _without_blank_end(self, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """A spreadsheet leaves blank rows below its table, and no score moves without them."""
        waiting: list[pa.Table] = []
        for table in tables:
            filled = np.flatnonzero(~_are_blank(table))
            if len(filled):
                yield from filter(len, [*waiting, table[: filled[-1] + 1]])
                waiting, table = [], table[filled[-1] + 1 :]
            waiting.append(table)
        blank = f'{self._dialect.separator}" \t\r\n'.encode()
        if self._section and not self._section.has_only(blank, self._extent.stop):
            yield from filter(len, waiting)  # The table goes on in a later section.
        elif n_rows := sum(map(len, waiting)):
            rows = "the blank row" if n_rows == 1 else f"the {n_rows:,} blank rows"
            self.notes.append(f"{self.path.name}: skipped {rows} at its end.")

    def _data_rows(self, table: pa.Table) -> pa.Table:
        """The table without lines named in `skip_lines`, and as a rule without blank rows."""
        keeps_blanks = self.keeps_blank_rows or table.num_columns == 1
        skipped = np.zeros(len(table), bool) if keeps_blanks else _are_blank(table)
        if self.settings.skip_lines:
            lines = pc.binary_join_element_wise(
                *map(whole, table.columns), self.separator, null_handling="replace"
            )
            for start in self.settings.skip_lines:
                skipped |= flags(pc.starts_with(lines, start))
        return table.filter(pa.array(~skipped)) if skipped.any() else table

    def _without_headers(self, table: pa.Table) -> pa.Table:
        """The table without the headers of further exports that were appended to the file."""
        if sum(map(bool, self._header)) < 2:
            return table
        names = pa.array(list(filter(None, self._header)))
        suspects, rows = table, np.arange(len(table))
        for index in (index for index, name in enumerate(self._header) if name):
            texts = pc.utf8_trim(whole(suspects.column(index)), _ROUND_A_NAME)
            chosen = flags(pc.is_in(pc.ascii_lower(texts), names))
            if not chosen.any():
                return table
            suspects, rows = suspects.filter(pa.array(chosen)), rows[chosen]
        is_data = np.ones(len(table), bool)
        for row, cells in zip(rows, suspects.to_pylist(), strict=True):
            values = [value or "" for value in cells.values()]
            is_data[row] = not self._is_header(values)
            if is_data[row] and sorted(_bare(values)) == sorted(self._header):
                raise DataError(
                    f"{self.name}: the header comes again with its columns in another order: "
                    f"{self._dialect.separator.join(values)[:80]!r}. Keep each export in a file "
                    "of its own, and give their folder as the path."
                )
        if not is_data.all():
            self.notes.append(f"{self.path.name}: skipped the header where it is repeated.")
        return table.filter(pa.array(is_data))

    @cached_property
    def _header(self) -> list[str]:
        names = enumerate(self._dialect.names, 1)
        return _bare("" if name in (None, f"column_{n}") else str(name) for n, name in names)

    def _is_header(self, values: list[str]) -> bool:
        return sum(map(bool, self._header)) > 1 and _bare(values) == self._header

    def _check_quotes(self) -> None:
        dialect = self._dialect
        reader = csv.reader(
            islice(self.lines(), dialect.lines_above, None),
            delimiter=dialect.separator,
            skipinitialspace=dialect.is_padded,
            strict=True,
        )
        lines_read, above = 0, self.line(dialect.lines_above)
        try:
            for values in reader:
                if reader.line_num > lines_read + 1 and swallows_rows(values, dialect.separator):
                    raise DataError(
                        f"{self.name}, line {above + lines_read + 1}: a quote opens "
                        f"and is closed on line {above + reader.line_num}, so that "
                        "whole rows would become one value. Write a quote that is part of a value "
                        'as "" and put quotes round the value.'
                    )
                lines_read = reader.line_num
        except csv.Error:
            raise DataError(
                f"{self.name}, line {above + lines_read + 1}: a quote opens and is "
                'not closed at the end of its value. Write a quote inside a value as "".'
            ) from None


def _are_blank(table: pa.Table) -> NDArray[np.bool_]:
    are_blank = np.ones(len(table), bool)
    for column in table.columns:
        if not are_blank.any():
            break
        texts = whole(column)
        is_empty = pc.or_(pc.utf8_is_space(texts), pc.equal(texts, ""))
        are_blank &= flags(pc.or_kleene(texts.is_null(), is_empty))
    return are_blank


def _bare(names: Iterable[str]) -> list[str]:
    """Lowered as bytes, which touches only ASCII, as Arrow's quick `ascii_lower` does."""
    return [name.strip(_ROUND_A_NAME).encode().lower().decode() for name in names]
