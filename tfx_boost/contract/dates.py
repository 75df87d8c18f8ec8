"""Dates as people write them, and their one ISO form."""

import re
from datetime import datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags

_CLEAR = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%y", "%d-%b-%Y"),
    *("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"),
)
DAY_FIRST = (*_CLEAR, "%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y")
MONTH_FIRST = (*_CLEAR, "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y")

STAMP = (
    r"^(?P<day>.+?)(?:(?:T|,? +)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r"[ \x{202f}]?(?P<half>[AaPp][Mm])? ?"
    r"(?:Z|UTC|GMT|(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?)?$"
)
SERIAL = r"^(?P<days>[1-7]\d{4}(?:[.,]\d+)?)$"
_NO_MARK = re.compile(r"[^\W_]|[\s%]")
_DAY = 86_400
SERIAL_OF_1970 = 25_569


def declared_formats(date_format: str) -> tuple[str, ...]:
    """The user's format, or its part before the time of day, and then the clear ones."""
    for hour in ("%H", "%I"):
        date_format = date_format.split(hour)[0]
    return (date_format.rstrip("T, "), *_CLEAR)


def known_formats(date_format: str | None, day_first: bool | None) -> tuple[str, ...]:
    """Those that leave no doubt, given the user's format or the order that training found."""
    if date_format:
        return declared_formats(date_format)
    return {True: DAY_FIRST, False: MONTH_FIRST, None: _CLEAR}[day_first]


def parse_dates(texts: pa.Array, formats: tuple[str, ...]) -> NDArray[np.float64]:
    """Seconds since 1970, in UTC where there is an offset. NaN for what is not a date."""
    found = pc.extract_regex(texts, STAMP)
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    days = pc.fill_null(parts["day"], "").dictionary_encode()
    starts = np.array([_start_of(day, formats) for day in days.dictionary.to_pylist()])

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
    return np.asarray(np.rint((days - SERIAL_OF_1970) * _DAY))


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


@lru_cache(maxsize=1 << 16)
def _start_of(day: str, formats: tuple[str, ...]) -> float:
    # Arrow's strptime would take 31 February for a day in March.
    for spelling in _candidates(_NO_MARK.sub("", day), formats):
        try:
            return float((datetime.strptime(day, spelling) - datetime(1970, 1, 1)).days * _DAY)
        except ValueError:
            continue
    return np.nan


@lru_cache(maxsize=256)
def _candidates(marks: str, formats: tuple[str, ...]) -> list[str]:
    """The formats with this punctuation, as strptime is slow to fail. The user's may hide some."""
    fitting = [spelling for spelling in formats if _NO_MARK.sub("", spelling) == marks]
    return fitting if formats[0] in (*fitting, *_CLEAR) else [formats[0], *fitting]
