"""Dates as people write them, read as `contract/dates.py` reads a file's.

ONNX's patterns capture nothing. So a pattern says which format a text has, and the format says
which of the text's numbers is which.
"""

import itertools
import re

import numpy as np

from tfx_boost.contract.centuries import full_year
from tfx_boost.contract.dates import CLOCK, DAY, EARLIEST, LATEST, SERIAL, SERIAL_OF_1970
from tfx_boost.contract.day_formats import SHORT_MONTHS, day_pattern
from tfx_boost.export.onnx.graph import Tensor, stack
from tfx_boost.export.onnx.strings import before, find, matches
from tfx_boost.transform.calendar import days_since_1970, parts_of

_OFFSET = r"[-+]\d\d:?(?:\d\d)?"
_FIELDS = {"Y": "year", "y": "year", "m": "month", "b": "month", "B": "month", "d": "day"}
_MONTHS = {
    "".join(letters): number
    for number, name in enumerate(SHORT_MONTHS, 1)
    for letters in itertools.product(*zip(name, name.upper(), strict=True))
}


def iso_seconds(texts: Tensor) -> Tensor:
    """Seconds since 1970, for those of the texts that match `calendar.ISO`."""
    return days_since_1970(*_numbers(texts, r"\d{1,4}", 3)) * DAY + _clock(texts)[0]


def parse_dates(
    texts: Tensor, formats: tuple[str, ...], has_serials: bool, first_year: int
) -> tuple[Tensor, Tensor]:
    """Seconds since 1970, and which of the texts are dates at all."""
    days, is_day = _days(before(texts, CLOCK), formats, first_year)
    time, is_time = _clock(texts)
    seconds, is_valid = days * DAY + time, is_day & is_time
    if has_serials:
        is_serial = matches(texts, SERIAL) & ~is_valid
        whole, fraction = find(texts.replaced(~is_serial, "0"), r"\d+", 2)
        moments = ((whole + "." + fraction + "0").cast(np.float64) - SERIAL_OF_1970) * DAY
        seconds = seconds.replaced(is_serial, moments.op("Round").cast(np.int64))
        is_valid |= is_serial
    return seconds, is_valid & (seconds >= EARLIEST) & (seconds <= LATEST)


def to_iso(seconds: Tensor) -> Tensor:
    parts, pairs = parts_of(seconds), seconds.graph.tensor([f"{n:02}" for n in range(100)])
    century, year, month, day, hour, minute, second = (
        pairs.take(number % 100)
        for number in (
            parts["year"] // 100,
            *(parts[it] for it in ("year", "month", "day", "hour", "minute")),
            seconds % 60,
        )
    )
    clock = ("T" + hour + ":" + minute + ":" + second).replaced((seconds % DAY).equals(0), "")
    return century + year + "-" + month + "-" + day + clock


def _clock(texts: Tensor) -> tuple[Tensor, Tensor]:
    """Seconds since the day's start in UTC, and whether there is such a time."""
    (clock,) = find(texts, f"(?:{CLOCK})$")
    hour, minute, second = _numbers(before(clock, _OFFSET), r"\d\d?", 3)
    has_half, is_after_noon = matches(clock, "(?i).*[ap]m.*"), matches(clock, "(?i).*pm.*")
    is_valid = (hour <= 24) & (~has_half | (hour <= 12)) & (minute < 60) & (second <= 60)
    hour = hour.replaced(has_half, hour % 12 + 12 * is_after_noon.cast(np.int64))
    hours, minutes = _numbers(find(clock, _OFFSET)[0], r"\d\d", 2)
    offset = 3600 * hours + 60 * minutes
    offset = offset.replaced(matches(clock, ".*-.*"), offset * -1)
    return 3600 * hour + 60 * minute + second - offset, is_valid


def _days(texts: Tensor, formats: tuple[str, ...], first_year: int) -> tuple[Tensor, Tensor]:
    """Days since 1970, and which of the texts are days at all."""
    numbers = _numbers(texts, r"\d{1,4}", 3)
    name, other_name = find(texts, f"(?i){'|'.join(SHORT_MONTHS)}", 2)
    named = name.replaced(~other_name.equals(""), "").look_up(_MONTHS, 0)
    zero = texts.filled(0, np.int64)
    found = stack([zero] * 3)
    for form in reversed(formats):  # The first that matches has the last word.
        if pattern := day_pattern(form):
            fields = {"year": zero + 1900, "month": zero + 1, "day": zero + 1}
            written = iter(_fixed_width(texts, form) if _runs_on(form) else numbers)
            for letter in re.findall("%(.)", form):
                value = named if letter in "bB" else next(written)
                fields[_FIELDS[letter]] = full_year(value, first_year) if letter == "y" else value
            found = found.replaced(matches(texts, pattern.pattern), stack([*fields.values()]))
    year, month, day = map(found.take, range(3))
    days = days_since_1970(year, month, day)
    is_in_month = days < days_since_1970(year + month // 12, month % 12 + 1, 1)
    return days, is_in_month & (year > 0) & (month > 0) & (day > 0)


def _runs_on(form: str) -> bool:
    """Whether the format has digits that nothing separates, as `%Y%m%d` does."""
    return bool(re.search(r"%[Yymd]%[Yymd]|\d", form))


def _fixed_width(texts: Tensor, form: str) -> list[Tensor]:
    """The numbers of such a format. Unless each has all its digits, they are no date's."""
    widths = [(it, {"%Y": 4}.get(it, len(it))) for it in re.findall(r"%[Yymd]|\d", form)]
    count = sum(width for _, width in widths)
    digits, is_full = iter(find(texts, r"\d", count)), matches(texts, rf"\D*(?:\d\D*){{{count}}}")
    numbers = []
    for token, width in widths:
        text = sum(itertools.islice(digits, width), texts.like("0"))
        if token.startswith("%"):
            numbers.append(text.cast(np.int64).replaced(~is_full, 0))
    return numbers


def _numbers(texts: Tensor, pattern: str, count: int) -> list[Tensor]:
    """Zero where a text has fewer."""
    return [("0" + digits).cast(np.int64) for digits in find(texts, pattern, count)]
