"""Dates as people write them, and their one ISO form."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags
from tfx_boost.contract.centuries import USUAL_FIRST_YEAR, full_year
from tfx_boost.contract.day_formats import SHORT_MONTHS, day_pattern

CLOCK = (
    r"(?:[T:]|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d)"
    r"(?:[:.](?P<second>\d\d)(?:[.,]\d+)?)?"
    r"[ \x{202f}]?(?P<half>[AaPp][Mm])? ?"
    r"(?:Z|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
STAMP = rf"^(?P<day>.+?)(?:{CLOCK})?$"
CANONICAL = (
    r"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9])"
    r"-((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
    r"(T(([01][1-9]|10|2[0-3]):[0-5]\d:[0-5]\d|00:([0-5][1-9]|[1-5]0):[0-5]\d"
    r"|00:00:([0-5][1-9]|[1-5]0)))?)?"
)
"""What `to_iso` would leave as it is, but for 29 February."""
SERIAL = r"^(?P<days>[1-7]\d{4}(?:[.,]\d+)?)$"
DAY = 86_400
SERIAL_OF_1970 = 25_569
EARLIEST, LATEST = -62_135_596_800, 253_402_300_799
"""The first second of the year 1, and the last of 9999."""


def parse_dates(
    texts: pa.Array, formats: tuple[str, ...], first_year: int | None = None
) -> NDArray[np.float64]:
    """Seconds since 1970, in UTC where there is an offset. NaN for what is not a date."""
    parts = _stamp_parts(texts)
    days = pc.fill_null(parts["day"], "").dictionary_encode()
    first_year = first_year or USUAL_FIRST_YEAR
    starts = np.array([_start_of(day, formats, first_year) for day in days.dictionary.to_pylist()])

    def number(part: str) -> NDArray[np.int64]:
        digits = pc.utf8_lpad(pc.fill_null(parts[part], ""), 1, "0")
        return np.asarray(digits.cast(pa.int64()))

    hour, minute, second = number("hour"), number("minute"), number("second")
    half = pc.ascii_lower(parts["half"])
    after_noon = flags(pc.equal(half, "pm"))
    twelve_hours = after_noon | flags(pc.equal(half, "am"))
    valid = (hour <= np.where(twelve_hours, 12, 24)) & (minute < 60) & (second <= 60)
    hour = np.where(twelve_hours, hour % 12 + 12 * after_noon, hour)
    offset = 3600 * number("hours") + 60 * number("minutes")
    offset = np.where(flags(pc.equal(parts["sign"], "-")), -offset, offset)
    seconds = starts[np.asarray(days.indices)] + 3600 * hour + 60 * minute + second - offset
    return np.where(valid, seconds, np.nan)


def parse_serials(texts: pa.Array) -> NDArray[np.float64]:
    """Seconds since 1970 of a spreadsheet's counts of days, 1927 to 2119. NaN for other texts."""
    found = pc.extract_regex(texts, SERIAL).flatten()[0]
    days = pc.replace_substring(found, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.asarray(np.rint((days - SERIAL_OF_1970) * DAY))


def to_iso(seconds: NDArray[np.float64]) -> pa.Array:
    """`2024-01-31T09:30:00`, or `2024-01-31` for midnight, so that an instant has one spelling."""
    absent = np.isnan(seconds)
    stamps = pa.array(np.where(absent, 0, seconds).astype(np.int64), mask=absent)
    texts = stamps.cast(pa.timestamp("s")).cast(pa.string())
    return pc.replace_substring(pc.replace_substring(texts, " 00:00:00", ""), " ", "T")


def to_seconds(values: pa.Array) -> NDArray[np.float64]:
    """Seconds since 1970 of Arrow's dates and timestamps, or of the ISO form. NaN for null."""
    if not pa.types.is_timestamp(values.type):
        values = values.cast(pa.timestamp("s"))
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[values.type.unit]
    ticks = np.asarray(pc.fill_null(values.cast(pa.int64()), 0))
    return np.where(flags(values.is_valid()), ticks // per_second, np.nan)


def short_years(texts: pa.Array, formats: tuple[str, ...]) -> dict[str, int]:
    """The years that are written with two digits, each by its day as written."""
    days = _stamp_parts(texts)["day"].unique().drop_null().to_pylist()
    return {day: it.year for day in days if (it := _fields(day, formats)) and it.is_short}


class _Day(NamedTuple):
    year: int
    month: int
    day: int
    is_short: bool


def _stamp_parts(texts: pa.Array) -> dict[str, pa.Array]:
    found = pc.extract_regex(texts, STAMP)
    return dict(zip((field.name for field in found.type), found.flatten(), strict=True))


def _start_of(text: str, formats: tuple[str, ...], first_year: int) -> float:
    if found := _fields(text, formats):
        year = full_year(found.year, first_year) if found.is_short else found.year
        with suppress(ValueError):
            return float((date(year, found.month, found.day) - date(1970, 1, 1)).days * DAY)
    return np.nan


@lru_cache(maxsize=1 << 17)
def _fields(text: str, formats: tuple[str, ...]) -> _Day | None:
    for form, pattern in zip(formats, _compiled(formats), strict=True):
        if pattern is None:
            with suppress(ValueError, re.error):
                moment, is_short = datetime.strptime(text, form), "%y" in form
                year = moment.year % 100 if is_short else moment.year
                return _Day(year, moment.month, moment.day, is_short)
        elif match := pattern[0].match(text):
            found = dict(zip(pattern[1], match.groups(), strict=True))
            written, month = found.get("year", "1900"), found.get("month", "1")
            number = int(month) if month.isdigit() else SHORT_MONTHS.index(month[:3].lower()) + 1
            return _Day(int(written), number, int(found.get("day", 1)), len(written) == 2)
    return None


@lru_cache(maxsize=256)
def _compiled(formats: tuple[str, ...]) -> list[tuple[re.Pattern[str], list[str]] | None]:
    patterns = map(day_pattern, formats)
    return [(re.compile(it.pattern, re.ASCII), it.fields) if it else None for it in patterns]
