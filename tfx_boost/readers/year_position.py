"""Whether dates such as 24/01/05 start or end with the year.

Both readings are often valid, so each is judged by how unusual its days and years would be in a
table. A surprise is the negative logarithm of a rough probability.
"""

import re
from dataclasses import dataclass
from math import log

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract import dates
from tfx_boost.contract.day_formats import YEAR_FIRST

Days = NDArray[np.datetime64]

_ANY_DAY, _USUAL_DAY = log(31), log(3)
_OLD_YEARS = 15
_ODDS_AGAINST_NAMES = 20  # 24-Jan-05 is how spreadsheets and databases write a day first.
_SHORT_FIELDS = re.compile(r"(?:(\d\d)\W\w+\W|[A-Za-z]+-)(\d\d)(?![-\d])")


@dataclass(frozen=True)
class YearFirst:
    log_odds: float
    """Of this reading, against the one with the year last."""
    example: str
    date_format: str


def year_first(days: list[str], formats: tuple[str, ...], this_year: int) -> YearFirst | None:
    """None if the days cannot start with their two-digit year, or would then mean the same."""
    texts = pa.array(days)
    first, last = dates.parse_dates(texts, YEAR_FIRST), dates.parse_dates(texts, formats)
    if np.isnan(first + last).any() or (first == last).all():
        return None
    example = days[np.argmax(first != last)]
    form = year_first_format(example)
    log_odds = _surprise(last, this_year) - _surprise(first, this_year)
    if "%b" in form:
        log_odds -= log(_ODDS_AGAINST_NAMES)
    return YearFirst(log_odds, example, form)


def year_first_format(text: str) -> str:
    """The format that reads this date with its year first, or else an example of one."""
    fitting = (it for it in YEAR_FIRST if dates.short_years(pa.array([text]), (it,)))
    return next(fitting, "%y/%m/%d")


def ends_in_days(texts: pa.Array) -> bool:
    """Whether the field that is read as a short year, and it alone, runs through a month's days."""
    found = [_SHORT_FIELDS.match(text) for text in texts[:1000].to_pylist()]
    if not all(found):
        return False
    firsts, lasts = {it[1] for it in found if it}, {int(it[2]) for it in found if it}
    are_days = min(lasts) >= 1 and 28 <= max(lasts) <= 31 and len(lasts) >= 15
    return are_days and 2 * len(firsts) < len(lasts)


def _surprise(seconds: NDArray[np.float64], this_year: int) -> float:
    days = np.unique(seconds.astype("datetime64[s]").astype("datetime64[D]"))
    return _surprise_of_years(days, this_year) + _surprise_of_days(days)


def _surprise_of_years(days: Days, this_year: int) -> float:
    """Years tend to follow each other, and to end about now."""
    years = np.unique(days.astype("datetime64[Y]").astype(int)) + 1970
    span, n_gaps = years[-1] - years[0] + 1, np.count_nonzero(np.diff(years) > 1)
    of_gaps = min(len(days) * log(span / len(years)), n_gaps * log(span))
    age = this_year - years[-1]
    of_age = log(1 + age) + max(age - _OLD_YEARS, 0) / 4 if age >= 0 else 2 * log(1 - age)
    return of_gaps + log(span) + of_age


def _surprise_of_days(days: Days) -> float:
    """Days tend to be spread over the month, or else to be its first, fifteenth or last."""
    numbers, following = _day_of_month(days), _day_of_month(days + 1)
    n_possible = min(31, int((days[-1] - days[0]).astype(int)) + 1)
    if_spread = len(days) * log(n_possible / len(set(numbers))) + log(31 / n_possible)
    fixed = set(np.where(following == 1, 31, numbers))
    if_fixed = sum(_USUAL_DAY if day in (1, 15, 31) else _ANY_DAY for day in fixed)
    return min(if_spread, if_fixed)


def _day_of_month(days: Days) -> NDArray[np.int64]:
    return (days - days.astype("datetime64[M]")).astype(np.int64) + 1
