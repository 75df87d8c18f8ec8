"""Which hundred years a column's two-digit years stand for."""

from collections.abc import Collection
from typing import Any

USUAL_FIRST_YEAR = 1969
"""That of `strptime`, and of models that store none."""

_FUTURE_WEIGHT = 4
_NEAR_FUTURE = 5


def full_year(short: Any, first_year: int) -> Any:
    """For numbers, NumPy's arrays and TensorFlow's alike."""
    return first_year + (short - first_year) % 100


def place_years(short: Collection[int], this_year: int) -> tuple[int, int]:
    """The earliest and the latest of some two-digit years.

    They are kept as close together as they can be. They reach into the future only if they start
    about now or before, and then not much farther than they would otherwise reach into the past.
    """
    years = sorted(short)
    gaps = {year: (year - years[index - 1] - 1) % 100 for index, year in enumerate(years)}
    if max(gaps.values()) < 2:
        return this_year - 99, this_year
    start = max(gaps, key=gaps.__getitem__)
    length = 99 - gaps[start]
    first = full_year(start, this_year + _NEAR_FUTURE - 99)
    if _FUTURE_WEIGHT * (first + length - this_year) > this_year - (first - 100):
        first -= 100
    return first, first + length


def first_year_round(earliest: int, latest: int, this_year: int) -> int:
    """The start of a hundred years that hold these, with room on both sides and for next year."""
    last = min(max((earliest + latest + 100) // 2, this_year + 1), earliest + 99)
    return max(last, latest) - 99
