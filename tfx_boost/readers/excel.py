"""A sheet of an Excel workbook, read as the CSV file that its cells would make."""

import csv
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.config.section import nearest
from tfx_boost.errors import DataError, TfxBoostError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.delimited import DelimitedSource
from tfx_boost.readers.source import MAX_EXPANSION

# Such as 00000, 000-00-0000 or 00000\-0000, once their quotes and backslashes are gone.
_CODE_FORMAT = re.compile(r"0[0 -]*0")
_BOOK, _UNCALCULATED = "xl/workbook.xml", re.compile(rb'fullCalcOnLoad="(1|true)"')
_SMALL_BYTES = 16 << 20


class ExcelSource(DelimitedSource):
    decimal = "."

    def __init__(self, file: DataFile, settings: DataSettings) -> None:
        super().__init__(file, settings.model_copy(update={"separator": ",", "encoding": "utf-8"}))
        self._keeps_percent = "%" in settings.units.values()

    def open(self) -> pa.NativeFile:
        return pa.input_stream(str(Path(self._converted.name, "sheet.csv")))

    def place(self, row: int) -> str:
        line, reader = self._line_of(row), csv.reader(self.lines())
        rows = (number for number, _ in enumerate(reader, 1) if reader.line_num == line)
        return f"{self.name}, row {next(rows, row + 1)}"

    def check_expansion(self) -> None:
        if not zipfile.is_zipfile(self.path):
            raise DataError(
                f"{self.name} is not an .xlsx workbook, or is protected by a password. Save it "
                "again without one."
            )
        with zipfile.ZipFile(self.path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > max(MAX_EXPANSION * self.path.stat().st_size, _SMALL_BYTES):
            raise DataError(
                f"{self.name} expands to more than the limit of {MAX_EXPANSION} times its size."
            )

    @cached_property
    def _converted(self) -> "tempfile.TemporaryDirectory[str]":
        from openpyxl import load_workbook

        folder = tempfile.TemporaryDirectory()
        try:
            with self.path.open("rb") as file, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of styles and extensions that it passes over.
                # Libraries that write workbooks leave their formulas' results blank or zero.
                is_calculated = not _UNCALCULATED.search(zipfile.Path(file, _BOOK).read_bytes())
                workbook = load_workbook(file, read_only=True, data_only=is_calculated)
                self._write(self._sheet(workbook), Path(folder.name))
        except TfxBoostError:
            raise
        except Exception as error:  # A damaged workbook fails in the XML, the ZIP or the library.
            raise DataError(f"{self.name} cannot be read as a workbook: {error}") from None
        return folder

    def _sheet(self, workbook: Any) -> Any:
        sheets, wanted = {it.title: it for it in workbook.worksheets}, self.settings.sheet
        for sheet in sheets.values():
            sheet.reset_dimensions()  # Some programs declare too few rows.
        if wanted in sheets:
            return sheets[wanted]
        filled = [
            title
            for title, sheet in sheets.items()
            if sheet.sheet_state == "visible" and any(map(any, sheet.iter_rows(values_only=True)))
        ]
        if len(filled) > 1:
            problem = f"has no sheet {wanted!r}" if wanted else "has several sheets. Set data.sheet"
            raise DataError(f"{self.name} {problem}. {nearest(wanted or '', filled)}")
        title = filled[0] if filled else next(iter(sheets))
        if wanted:
            self.notes.append(f"{self.path.name} has no sheet {wanted!r}, so {title!r} was read.")
        return sheets[title]

    def _write(self, sheet: Any, folder: Path) -> None:
        """A sheet leaves out the cells at a row's end, so a second pass makes the rows even."""
        width = 0
        with (folder / "ragged.csv").open("w+", encoding="utf-8", newline="") as ragged:
            writer = csv.writer(ragged)
            for texts in self._rows(sheet):
                width = max(width, len(texts))
                writer.writerow(texts)
            self.check_width(width)
            ragged.seek(0)
            with (folder / "sheet.csv").open("w", encoding="utf-8", newline="") as even:
                rows = (texts + [""] * (width - len(texts)) for texts in csv.reader(ragged))
                csv.writer(even).writerows(rows)

    def _rows(self, sheet: Any) -> Iterator[list[str]]:
        for cells in sheet.iter_rows():
            texts = list(map(self._text, cells))
            while texts and not texts[-1]:
                texts.pop()
            yield texts

    def _text(self, cell: Any) -> str:
        """A number keeps all its digits, unless its format makes a code of it."""
        value = cell.value
        if value is None:
            return ""
        if cell.data_type == "f":
            raise DataError(
                f"{self.name}: {cell.coordinate} holds a formula that was never calculated. Open "
                "the workbook in a spreadsheet program, and save it."
            )
        if isinstance(value, bool):
            return str(value).upper()
        if isinstance(value, datetime):
            return value.isoformat(timespec="seconds")
        if isinstance(value, timedelta):
            value = value.total_seconds()
        elif not isinstance(value, int | float):
            return str(value)
        elif (shown := cell.number_format) != "General":
            shown = re.sub(r'["\\]', "", shown)
            if _CODE_FORMAT.fullmatch(shown) and value >= 0 and value == int(value):
                return _padded(int(value), shown)
            if self._keeps_percent and "%" in shown:
                value = f"{100 * value:.15g}%"
        return str(value).replace(".", self.settings.decimal or ".")


def _padded(number: int, shown: str) -> str:
    digits = list(str(number).zfill(shown.count("0")))
    backwards = [digits.pop() if mark == "0" else mark for mark in reversed(shown)]
    return "".join(digits + backwards[::-1])
