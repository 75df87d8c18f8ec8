"""What type a column of text has, judged by its first values."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.config.data import ColumnType
from tfx_boost.contract import dates, day_formats, numbers, units
from tfx_boost.contract.arrays import flags, holds

# These mean "no value" among numbers and dates, but can be categories among text.
STAND_INS = pa.array(
    [
        *("?", "-", "--", ".", "\u2013", "\u2014", "None", "none", "na", "Null", "NAN", "NaT"),
        *("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
    ]
)
_FEW = 20
_DATE_SAMPLE = 200
_RARE_FORMATS = [
    day_formats.YEAR_FIRST,
    ("%m.%d.%Y", "%m.%d.%y"),
    ("%Y %m %d", "%d %m %Y", "%m %d %Y"),
]
_NAMED_DAY = re.compile(
    r"[0-3]?\d\W{0,2}(?:de )?([^\W\d]{3,11})\W{0,2}(?:de )?((?:19|20)?\d\d)\b.*"
)
_FAR_YEAR = r"(0\d|1[0-5]|2[3-9]|[3-9]\d)\d\d"
# Such as the article 1001-01 and the exposure 1/1000.
_FAR_MONTH = rf"^(\d\d?[-/.]{_FAR_YEAR}|\d\.\d{{4}}|{_FAR_YEAR}[-/]\d\d|\d{{4}}[-/]\d)$"
_CLOCK = r" \d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AP]M)?( [A-Z]{3,4}| [A-Z]\w+/\w+)?( ?[-+]\d\d:?\d\d)?"
_VERSION = r"^(\d\.\d+|\d+\.\d)\.\d\d$"


@dataclass(frozen=True)
class Guess:
    kind: ColumnType | None
    """`float` stands for any number. None if the values say nothing yet."""
    remark: str | None = None
    currency: str | None = None


def guess_type(texts: pa.Array, date_formats: list[tuple[str, ...]], typed: bool) -> Guess:
    """A column of numbers or dates with a few strays gets that type, so that the strays are named.

    `typed` says that the file's format marks these values as text, so that `12` is no number.
    """
    counted = texts.filter(pc.invert(pc.is_in(texts, STAND_INS))).drop_null().value_counts()
    if not len(counted):
        return Guess(None if texts.null_count == len(texts) else "text")
    values, counts = counted.field("values"), np.asarray(counted.field("counts"))

    if _are_dates(values[:_DATE_SAMPLE], date_formats):
        return Guess("date")
    varied = len(values) > _FEW or len(values) == counts.sum() > 2
    unit = units.shared_unit(values)
    if unit and units.is_currency(unit) and (varied or holds(values, ".") or holds(values, ",")):
        return Guess("float", currency=unit)
    # As text, fractions that hardly repeat would be dropped like an id.
    are_amounts = len(values) > max(_FEW, counts.sum() / 2) and _have_fractions(values)
    if typed and not are_amounts:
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
    return Guess("float" if varied and unit else "text")


def _have_fractions(texts: pa.Array) -> bool:
    return flags(pc.match_substring_regex(texts[:_DATE_SAMPLE], r"\d[.,]\d")).mean() > 0.5


def _are_dates(sample: pa.Array, date_formats: list[tuple[str, ...]]) -> bool:
    """Also in a form that cannot be read, so that the user is asked for it."""
    likely = sample.filter(pc.match_substring_regex(sample, r"\d\d"))
    if 2 * len(likely) <= len(sample):
        return False
    likely = pc.utf8_trim_whitespace(pc.replace_substring_regex(likely, _CLOCK, ""))
    doubtful = _FAR_MONTH if len(sample) > _FEW else f"{_FAR_MONTH}|{_VERSION}"
    likely = likely.filter(pc.invert(pc.match_substring_regex(likely, doubtful)))
    if not len(likely):
        return False
    n_dates = []
    rare_formats = _RARE_FORMATS if len(sample) > _FEW else []
    for formats in [*date_formats, *rare_formats]:
        n_dates.append(np.isfinite(dates.parse_dates(likely, formats)).sum())
        if _mostly(n_dates[-1], len(sample) - n_dates[-1]):
            return True
    # Months in another language: a dozen words at most, before a year or like English ones.
    named = list(filter(None, map(_NAMED_DAY.fullmatch, likely.to_pylist())))
    words = {match[1].lower() for match in named}
    has_years = n_dates[0] > 0 or all(len(match[2]) == 4 for match in named)
    return _mostly(len(named), len(sample) - len(named)) and len(words) <= 12 and has_years


def _mostly(n_fitting: int, n_others: int) -> bool:
    return n_fitting > n_others and (n_others <= 5 or n_fitting >= 19 * n_others)
