"""Finds the time that a table's rows follow, as opposed to a date that only describes them."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.arrays import as_numbers, ranks, whole
from tfx_boost.contract.dates import to_seconds

Times = dict[str, ColumnType]
"""One column, or a year and then its month and day."""

_PERIOD = r"^(19|20)\d\d\D{0,2}\d[\dT:. -]*$"  # 2024-03, 2024Q1 or 20240301T0930.
_STAMP_NAME = re.compile(r"time|date|(\b|_)(ts|at)$", re.IGNORECASE)
_COUNT_NAME = re.compile(r"(time|date|day|week|month|period|step)[ _]?(id|no|num|index)?", re.I)
_PART_NAMES = [
    re.compile(rf"(.*[ _.])?({words})", re.IGNORECASE)
    for words in ("year|yr", "month|mnth|mon", "day|day[ _]?of[ _]?month")
]
_LONGEST_CYCLE = 53
_SHORT_SECONDS, _MONTH_SECONDS = 100 * 86_400, 27 * 86_400


def moments(table: pa.Table, times: Times) -> NDArray[np.float64]:
    """Numbers that rise with the time. NaN where it is missing."""
    result = np.zeros(len(table))
    for name, kind in times.items():
        values = whole(table[name])
        if kind == "text":
            is_period = pc.match_substring_regex(values, _PERIOD)
            digits = pc.replace_substring_regex(values, r"\D", "")
            values = pc.if_else(is_period, digits, None).cast(pa.float64())
        result = 100 * result + (to_seconds(values) if kind == "date" else as_numbers(values))
    return result


def are_periods(texts: pa.ChunkedArray) -> bool:
    """Whether texts name periods that sort as they are written."""
    distinct = texts.unique().drop_null()
    has_one_length = len(pc.binary_length(distinct).unique()) == 1
    return has_one_length and pc.all(pc.match_substring_regex(distinct, _PERIOD)).as_py()


def find_time(sample: pa.Table, types: dict[str, ColumnType]) -> Times | None:
    """The time in whose order the rows are, or that steps evenly. `sample` is in file order."""
    found = []
    for times, is_calendar in _candidates(sample, types):
        values = moments(sample, times)
        values = values[np.isfinite(values)]
        if len(values) < 0.95 * len(sample) or values.min() == values.max():
            continue
        places = ranks(values)
        order = abs(np.corrcoef(places, np.arange(len(places)))[0, 1])
        if order > 0.7 or _is_regular(values) or (is_calendar and _runs_in_order(places)):
            # Of a date and its own year, both in order, the finer one is meant.
            found.append((round(order, 1), len(np.unique(values)), times))
    return max(found, key=lambda it: it[:2])[2] if found else None


def find_short_period(sample: pa.Table, types: dict[str, ColumnType]) -> Times | None:
    """Dates within a few months, as those of a first span are, in whatever order."""
    for name, kind in types.items():
        if kind == "date" and not sample[name].null_count:
            values = np.unique(moments(sample, {name: kind}))
            if len(values) >= 5 and np.ptp(values) <= _SHORT_SECONDS:
                return {name: kind}
    return None


def is_frequent(sample: pa.Table, times: Times) -> bool:
    """Whether dates step by days or weeks, and not by months."""
    steps = np.diff(np.unique(moments(sample, times)))
    return list(times.values()) == ["date"] and bool(np.nanmedian(steps) < _MONTH_SECONDS)


def fills_its_days(sample: pa.Table, times: Times) -> bool:
    """Whether nearly every day in the dates' range has rows."""
    return bool(np.mean(np.diff(np.unique(moments(sample, times))) <= 86_400) > 0.75)


def _candidates(sample: pa.Table, types: dict[str, ColumnType]) -> Iterator[tuple[Times, bool]]:
    """What could be a time, and whether its values show that and not only its name."""
    integers = [name for name, kind in types.items() if kind == "integer"]
    for name, kind in types.items():
        if sample[name].null_count == len(sample):
            continue
        if kind == "date" or (kind == "text" and _may_be_periods(sample[name])):
            yield {name: kind}, True
        elif kind != "text":
            low, high = (end.as_py() for end in pc.min_max(sample[name]).values())
            is_epoch = any(6e8 < low / unit <= high / unit < 4e9 for unit in (1, 1e3, 1e6, 1e9))
            if 1800 <= low <= high <= 2100 and _PART_NAMES[0].fullmatch(name):
                yield {part: types[part] for part in _with_parts(name, integers)}, True
            elif (is_epoch and _STAMP_NAME.search(name)) or _are_digits(sample[name], low, high):
                yield {name: kind}, True
            elif _COUNT_NAME.fullmatch(name) and high > _LONGEST_CYCLE:
                yield {name: kind}, False


def _may_be_periods(texts: pa.ChunkedArray) -> bool:
    """Order numbers such as 2024-000123 are too long, or do not repeat."""
    return are_periods(texts[:100]) and are_periods(texts) and 2 * len(texts.unique()) < len(texts)


def _with_parts(year: str, integers: Sequence[str]) -> list[str]:
    names = [year]
    for pattern in _PART_NAMES[1:]:
        # `birth_year` does not go with `month`.
        prefix = _PART_NAMES[0].fullmatch(year)
        matches = [pattern.fullmatch(name) for name in integers]
        parts = [match[0] for match in matches if match and prefix and match[1] == prefix[1]]
        if not parts:
            break
        names.append(parts[0])
    return names


def _are_digits(column: pa.ChunkedArray, low: float, high: float) -> bool:
    """Whether whole numbers are written as 202403 or 20240301."""
    for unit in (1, 100):
        if pa.types.is_integer(column.type) and 190_000 * unit < low <= high < 210_000 * unit:
            values = column.drop_null().to_numpy()
            month, day = values // unit % 100, values % unit
            return bool(((month >= 1) & (month <= 12) & (day <= 31)).all())
    return False


def _runs_in_order(places: NDArray[np.float64]) -> bool:
    """Whether neighbours are close in time, as when each store's days follow each other."""
    steps = np.abs(np.diff(places))
    steps = steps[steps > 0]
    return len(steps) >= 10 and bool(np.median(steps) < 0.1)


def _is_regular(values: NDArray[np.float64]) -> bool:
    """Whether times are evenly spaced, and more evenly filled than chance would fill them."""
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.diff(distinct)
    is_even = np.mean(np.abs(gaps / np.median(gaps) - 1) < 0.12) > 0.65
    return bool(is_even and len(distinct) > 2 and counts.var() < 0.2 * counts.mean())
