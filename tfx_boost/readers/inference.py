"""What type a column of text has, judged by its first values."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.data import ColumnType
from tfx_boost.contract import dates, numbers

# These mean "no value" among numbers and dates, but can be categories among text.
STAND_INS = pa.array(
    [
        *("?", "-", "--", ".", "\u2013", "\u2014", "None", "none", "na", "Null", "NAN", "NaT"),
        *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
    ]
)
_FEW = 20
_DATE_SAMPLE = 200


@dataclass(frozen=True)
class Guess:
    kind: ColumnType | None
    """`float` stands for any number. None if the values say nothing yet."""
    remark: str | None = None


def guess_type(texts: pa.Array, date_formats: list[tuple[str, ...]], typed: bool) -> Guess:
    """A column of numbers or dates with a few strays gets that type, so that the strays are named.

    `typed` says that the file's format marks these values as text, so that digits are not numbers.
    """
    counted = texts.filter(pc.invert(pc.is_in(texts, STAND_INS))).drop_null().value_counts()
    if not len(counted):
        return Guess(None if texts.null_count == len(texts) else "text")
    values, counts = counted.field("values"), np.asarray(counted.field("counts"))

    if _are_dates(values[:_DATE_SAMPLE], date_formats):
        return Guess("date")
    if typed:
        return Guess("text")

    is_number = numbers.are_numbers(values, ".,")
    n_numbers, n_others = int(is_number.sum()), int((~is_number).sum())
    if n_numbers and numbers.first_code(values.filter(pa.array(is_number))):
        return Guess("text")
    # Such as 0, 1, 2 and "3+": few levels, each of them in regular use.
    are_levels = n_others > 0 and n_numbers <= _FEW and counts[~is_number].min() >= 3
    if _mostly(n_numbers, n_others) and not are_levels:
        return Guess("float")
    if 0 < n_others <= n_numbers:
        other = values[int(np.argmin(is_number))].as_py()
        return Guess("text", f"mixes numbers with values such as {other!r}, and is read as text")
    varied = len(values) > _FEW or len(values) == counts.sum() > 2
    return Guess("float" if varied and numbers.shared_unit(values) else "text")


def _are_dates(sample: pa.Array, date_formats: list[tuple[str, ...]]) -> bool:
    likely = sample.filter(pc.match_substring_regex(sample, r"\d\d"))
    if 2 * len(likely) <= len(sample):
        return False
    for formats in date_formats:
        n_dates = np.isfinite(dates.parse_dates(likely, formats)).sum()
        if _mostly(n_dates, len(sample) - n_dates):
            return True
    return False


def _mostly(n_fitting: int, n_others: int) -> bool:
    return n_fitting > n_others and (n_others <= 5 or n_fitting >= 19 * n_others)
