"""Where the table starts in a delimited file, and what separates its values."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from tfx_boost.config.data import DataSettings
from tfx_boost.errors import DataError

_SEPARATORS = "\t;,|"  # A tie goes to the first: decimal commas are as regular as separators.
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
_DASHES = re.compile(r"\s*[(\[]?[-=_:\u2013\u2014 ]*[)\]]?\s*")

Record = tuple[int, list[str]]
"""The number of a record's last line, and its values."""


@dataclass(frozen=True)
class Dialect:
    separator: str
    names: list[str | None]
    """One for each value of a row. None for the empty columns that a spreadsheet leaves."""
    lines_above: int
    """The lines before the first row, the header among them."""
    title: list[str]
    """The lines that were taken for a title."""
    rule: int | None
    """The line of dashes under the header: a rule, or the units of columns that have none."""
    is_padded: bool
    """Whether spaces stand before quotes, or runs of spaces separate the values."""


def records(
    lines: Iterable[str],
    separator: str,
    skip_lines: list[str],
    above: int = 0,
    blank_width: int = 0,
) -> Iterator[Record]:
    """The records that hold data or `blank_width` blanks, after the first `above` lines."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for values in reader:
        is_kept = max(len(values), 1) == blank_width and not _filled(values)
        if reader.line_num > above and (
            is_kept or is_row(separator.join(values), separator, skip_lines)
        ):
            yield reader.line_num, values


def is_row(line: str, separator: str, skip_lines: list[str]) -> bool:
    return bool(line.replace(separator, "").strip()) and not line.startswith(tuple(skip_lines))


def swallows_rows(values: list[str], separator: str) -> bool:
    """Whether a value's lines would be whole rows, had its quotes been plain characters."""
    for index, value in enumerate(values):
        rows = [line.split(separator) for line in re.split(r"[\r\n]+", value)]
        are_lone_quotes = rows[0][0] == rows[-1][-1] == ""
        rows[0], rows[-1] = values[:index] + rows[0], rows[-1] + values[index + 1 :]
        if len(rows) > 1 and all(len(row) == len(values) for row in rows):
            # An address may have as many commas by chance, but not numbers in the same places.
            numeric = [n for n, text in enumerate(values) if _NUMBER.fullmatch(text.strip())]
            cells = [row[n].strip() for row in rows for n in numeric]
            are_alike = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 0.8 * len(cells)
            if are_lone_quotes or are_alike:
                return True
    return False


def find_dialect(path: str, head: list[str], settings: DataSettings) -> Dialect | None:
    """The dialect of a file that starts with the lines `head`, or None if it has no rows."""
    parsed = {
        separator: list(records(head, separator, settings.skip_lines, settings.skip_rows or 0))
        for separator in settings.separator or _SEPARATORS
    }
    separator = max(parsed, key=lambda candidate: _regularity(parsed[candidate]))
    if not _regularity(parsed[separator]):
        separator = settings.separator or ","
    rows = parsed[separator]
    if not rows:
        return None
    width = _usual_width(rows)
    n_title = 0 if settings.skip_rows is not None else _count_title(rows, width, settings)
    title, (line, first), below = rows[:n_title], rows[n_title], rows[n_title + 1 :]
    first = [value.strip() for value in first]

    rule = None
    if settings.columns and not _is_header(first, settings.columns):
        header, below = settings.columns, rows[n_title:]
        above = title[-1][0] if title else settings.skip_rows or 0
    else:
        header, above = first, line
        if title and _looks_like_data(first):
            raise DataError(
                f"{path}, line {line}: the table starts with values where column names should be. "
                "Give the names in data.columns, or the lines above the header in data.skip_rows."
            )
        if below and width > 1 and all(map(_DASHES.fullmatch, below[0][1])):
            rule, below = below[0][0], below[1:]
    if not below:
        return None
    quoted = re.compile(re.escape(separator) + ' +"')
    return Dialect(
        separator,
        _names(path, header, below, settings),
        rule or above,
        [separator.join(values).strip(separator) for _, values in title],
        rule,
        separator == " " or any(map(quoted.search, head)),
    )


def _usual_width(rows: list[Record]) -> int:
    counts = Counter(len(values) for _, values in rows)
    return max(counts, key=lambda width: (counts[width], width))


def _regularity(rows: list[Record]) -> int:
    """How many rows a separator cuts into the same number of values, if into several."""
    width = _usual_width(rows) if rows else 1
    return sum(len(values) == width for _, values in rows) if width > 1 else 0


def _filled(values: list[str]) -> list[int]:
    return [index for index, value in enumerate(values) if value.strip()]


def _count_title(rows: list[Record], width: int, settings: DataSettings) -> int:
    """How many leading records are too sparse to belong to the table."""
    used = len({index for _, values in rows if len(values) == width for index in _filled(values)})
    for count, (_, values) in enumerate(rows):
        filled = _filled(values)
        if settings.columns:
            is_title = len(values) < min(width, 3) and not _NUMBER.fullmatch(values[0].strip())
        else:
            # pandas and R leave the name of their index column blank.
            after_index = filled == list(range(1, used))
            is_title = not after_index and (
                len(filled) <= used // 2 or len(filled) <= min(2, used - 2)
            )
            # Other lines are a title if they do not fit the table and stand apart from it.
            is_title |= _stands_apart(rows[count:], width, used)
        if not is_title:
            return count
    return 0


def _stands_apart(rows: list[Record], width: int, used: int) -> bool:
    for (line, values), (next_line, _) in pairwise(rows):
        if len(values) == width or len(_filled(values)) == used:
            return False
        if next_line > line + 1:
            return True
    return False


def _is_header(values: list[str], names: list[str]) -> bool:
    return 2 * len(set(values) & set(names)) > len(values)


def _looks_like_data(values: list[str]) -> bool:
    return 3 * sum(bool(_NUMBER.fullmatch(value)) for value in values) >= len(values)


def _names(
    path: str, header: list[str], rows: list[Record], settings: DataSettings
) -> list[str | None]:
    width = _usual_width(rows)
    used = {index for _, values in rows if len(values) == width for index in _filled(values)}
    n_named = _filled(header)[-1] + 1
    if width < n_named or max(used) >= len(header):
        source = "data.columns" if header is settings.columns else "the header"
        line = next(line for line, values in rows if len(values) == width)
        raise DataError(
            f"{path}, line {line}: the row has {width} values, but {source} has {n_named} names. "
            "Check data.separator, data.skip_rows (the lines above the header) and data.columns."
        )
    padded = (header + [""] * width)[:width]
    return [
        name or (f"column_{index + 1}" if index in used or index < n_named else None)
        for index, name in enumerate(padded)
    ]
