"""The ways to write a day, as patterns that Python and TensorFlow both apply."""

import re
from dataclasses import dataclass
from functools import lru_cache

# A format with a month's name also stands for its relatives: see `day_pattern`.
_CLEAR = (
    *("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y", "%Y年%m月%d日"),
    *("%d %b %Y", "%d %b %y", "%b %d %Y", "%b %d %y", "%Y %b %d"),
    *("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%m.%Y", "%b %Y", "%Y %b", "%b-%y"),
)
DAY_FIRST = (*_CLEAR, "%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y", "%d-%m-%y")
MONTH_FIRST = (*_CLEAR, "%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y", "%m-%d-%y")
YEAR_FIRST = ("%y-%m-%d", "%y/%m/%d", "%y.%m.%d", "%y %b %d")
"""Read only if the user names them."""

_MONTHS = "january february march april may june july august september october november december"
SHORT_MONTHS = [month[:3] for month in _MONTHS.split()]
_NAME = "|".join([*_MONTHS.split(), "sept", *SHORT_MONTHS])
# Each directive's field and pattern, as in `strptime`.
_DIRECTIVES = {
    "%Y": ("year", r"\d{4}"),
    "%y": ("year", r"\d\d"),
    "%m": ("month", "1[0-2]|0?[1-9]"),
    "%b": ("month", _NAME),
    "%B": ("month", _NAME),
    "%d": ("day", r"3[01]|[12]\d|[0 ]?[1-9]"),
}
_SPACES = " \t\u00a0\u2009\u202f"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"


@dataclass(frozen=True)
class DayPattern:
    pattern: str
    fields: list[str]
    """What each of its groups holds: `year`, `month` or `day`."""


def declared_formats(date_format: str) -> tuple[str, ...]:
    """The user's format, or its part before the time of day, and then the clear ones."""
    for hour in ("%H", "%I"):
        date_format = date_format.split(hour)[0]
    return (date_format.rstrip("T,: "), *_CLEAR)


def known_formats(date_format: str | None, day_first: bool | None) -> tuple[str, ...]:
    """Those that leave no doubt, given the user's format or the order that training found."""
    if date_format:
        return declared_formats(date_format)
    return {True: DAY_FIRST, False: MONTH_FIRST, None: _CLEAR}[day_first]


@lru_cache(maxsize=256)
def day_pattern(form: str) -> DayPattern | None:
    """None for rare directives.

    A month's name may be long or short. Beside one, a space stands for any punctuation or none,
    the day may be an ordinal, and a weekday may come first.
    """
    tokens = re.findall(r"%.?|\s+|.", form)
    names = [index for index, token in enumerate(tokens) if token in ("%b", "%B")]
    pattern, fields = _WEEKDAY if names else "", []
    for index, token in enumerate(tokens):
        if token in _DIRECTIVES:
            field, values = _DIRECTIVES[token]
            pattern += f"({values})" + ("(?:st|nd|rd|th)?" if names and field == "day" else "")
            fields.append(field)
        elif token.startswith("%"):
            return None
        elif token.isspace():
            is_optional = index - 1 in names or index + 1 in names
            pattern += f"[{'-/.,' if names else ''}{_SPACES}]{'*' if is_optional else '+'}"
        else:
            pattern += re.escape(token)
    return DayPattern(f"(?i)^{pattern}$", fields)
