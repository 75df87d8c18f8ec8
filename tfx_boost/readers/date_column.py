"""A column of dates: in which order it has day and month, and in which century it lies."""

from datetime import date
from math import log

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.config.data import DataSettings
from tfx_boost.contract import centuries, dates, day_formats
from tfx_boost.contract.arrays import flags
from tfx_boost.contract.inputs import Spelling
from tfx_boost.errors import DataError
from tfx_boost.readers.faults import (
    BadValueError,
    Doubt,
    WrongTypeError,
    are_few,
    remedies,
    weightier,
)
from tfx_boost.readers.year_position import YearFirst, ends_in_days, year_first, year_first_format

Formats = tuple[str, ...]
Seconds = NDArray[np.float64]
Learnt = tuple[bool | None, bool, int | None]

_START_OF_1990 = 631_152_000
_YEAR_SECONDS = 31_556_952
_RECENT_YEARS = 30
_IN_DOUBT, _LIKELY = -log(3), log(20)
"""Log odds that the year comes first."""
_SET_FORMAT = 'Set data.date_format, such as "%d/%m/%Y" or "%m/%d/%Y".'


class DateReader:
    def __init__(
        self, name: str, settings: DataSettings, known: Spelling, is_training: bool, is_stored: bool
    ) -> None:
        """`is_stored` says that a model has the column as dates."""
        self._name, self._settings, self._known = name, settings, known
        self._day_first, self._has_serials = known.day_first, known.has_serials
        self.formats: list[Formats] = (
            [day_formats.declared_formats(settings.date_format)]
            if settings.date_format
            else [day_formats.DAY_FIRST, day_formats.MONTH_FIRST]
        )
        self._first_year = settings.first_year.get(name) or known.first_year
        self._finds_century = is_training and self._first_year is None
        self._is_stored = is_stored or known != Spelling()
        self._short_years: dict[str, int] = {}
        self._years: set[int] = set()
        self._remark: str | None = None
        self.assumed_order = False
        """Whether rows of this file were read in the order that earlier files had."""

    @property
    def spelling(self) -> Spelling:
        first_year = self._found_first_year() if self._finds_century else self._known.first_year
        return Spelling(
            day_first=self._day_first, has_serials=self._has_serials, first_year=first_year
        )

    @property
    def must_read_again(self) -> bool:
        """Whether later rows showed that the first were put in the wrong century."""
        found = self._found_first_year() if self._finds_century else None
        return found is not None and self._placed(found) != self._placed(self._first_year)

    @property
    def remark(self) -> str | None:
        if isinstance(self._remark, Doubt):
            return self._remark
        years, this_year = self._placed(self._first_year), date.today().year
        if self._name in self._settings.first_year or all(
            0 <= this_year - year <= _RECENT_YEARS for year in years
        ):
            return self._remark
        return (
            f"has two-digit years, which are read as {min(years)} to {max(years)}. For another "
            f"century, set data.first_year: {{{self._name}: YEAR}}"
        )

    @property
    def learnt(self) -> Learnt:
        return self._day_first, self._has_serials, self._first_year

    @learnt.setter
    def learnt(self, learnt: Learnt) -> None:
        self._day_first, self._has_serials, self._first_year = learnt

    @property
    def findings(self) -> tuple[str | None, dict[str, int], set[int]]:
        return self._remark, self._short_years, self._years

    def add_findings(
        self, remark: str | None, short_years: dict[str, int], years: set[int]
    ) -> None:
        self._remark = weightier(self._remark, remark)
        self._short_years |= short_years
        self._years |= years

    def from_stamps(self, values: pa.Array) -> pa.Array:
        return self._written(
            dates.to_seconds(values),
            values.cast(pa.int64() if values.type.bit_width == 64 else pa.int32()),
        )

    def from_text(self, texts: pa.Array) -> pa.Array:
        encoded = texts.dictionary_encode()
        if not len(distinct := encoded.dictionary):
            return texts
        try:
            formats = self.formats[0]
            # ISO dates leave neither the order nor the century in doubt.
            if not pc.all(pc.match_substring_regex(distinct, r"^\d{4}-")).as_py():
                formats = self._formats_of(distinct, encoded.indices)
                self._learn_century(distinct, formats)
            seconds = self._parsed(distinct, formats)
            if (bad := np.isnan(seconds)).any():  # 29.02.00, in a column of the 1900s.
                raise self._no_date(distinct, bad)
            return self._written(seconds, distinct).take(encoded.indices)
        except BadValueError as error:
            error.row = pc.index(encoded.indices, error.row).as_py()
            raise

    def check_year_is_last(self) -> None:
        """After the last row, as the first files or batches may hold only a few days."""
        if (other := self._year_first) is None:
            return
        problem = _may_end_in_day(other.date_format)
        if not self._model_settles_order:
            raise DataError(f"{other.example!r} in column {self._name!r} {problem}.")
        if other.log_odds > _LIKELY:
            self._remark = Doubt(f"is read with the year last, but {problem}")

    @property
    def _year_first(self) -> YearFirst | None:
        """That reading of the rows so far, if it is plausible."""
        if self._settings.date_format or not self._short_years:
            return None
        formats = day_formats.MONTH_FIRST if self._day_first is False else day_formats.DAY_FIRST
        other = year_first(sorted(self._short_years), formats, date.today().year)
        return other if other and other.log_odds > _IN_DOUBT else None

    @property
    def _model_settles_order(self) -> bool:
        """A model stores no order for 31.01.24 or 31-Jan-24, and an old one may store nothing."""
        may_be_unstored = self._day_first is None or self._known.first_year is None
        return self._known.day_first is not None or (self._is_stored and may_be_unstored)

    def _parsed(self, texts: pa.Array, formats: Formats) -> Seconds:
        seconds = dates.parse_dates(texts, formats, self._first_year)
        if self._has_serials and np.isnan(seconds).any():
            return np.where(np.isnan(seconds), dates.parse_serials(texts), seconds)
        return seconds

    def _formats_of(self, texts: pa.Array, rows: pa.Array) -> Formats:
        """`rows` has each row's index into the distinct `texts`."""
        readings = {formats: self._parsed(texts, formats) for formats in self.formats}
        complete = [formats for formats in readings if np.isfinite(readings[formats]).all()]
        if not complete and np.isfinite(serials := dates.parse_serials(texts)).all():
            self._accept_serials(texts, serials)
            return self.formats[0]
        if not complete:
            raise self._no_date(texts, min(map(np.isnan, readings.values()), key=np.count_nonzero))
        if not self._settings.date_format and ends_in_days(texts):
            problem = f"{_may_end_in_day(year_first_format(texts[0].as_py()))}."
            raise BadValueError(texts, np.ones(len(texts), bool), problem)

        known = (
            None if self._day_first is None else day_formats.known_formats(None, self._day_first)
        )
        if len(complete) < len(readings):
            if known and known not in complete:
                self._accept_other_order(texts, rows, readings[known], readings[complete[0]])
            self._day_first = complete[0] == day_formats.DAY_FIRST
        elif (differ := readings[complete[0]] != readings[complete[-1]]).any():
            if known is None:
                problem = f"may have the day or the month first. {_SET_FORMAT}"
                raise BadValueError(texts, differ, problem)
            self.assumed_order = True
            return known
        return complete[0]

    def _accept_other_order(
        self, texts: pa.Array, rows: pa.Array, usual: Seconds, other: Seconds
    ) -> None:
        showing = np.isnan(usual)
        counts = np.bincount(rows.drop_null().to_numpy(), minlength=len(texts))
        n_swapped = counts[~showing & (usual != other)].sum()
        if self.assumed_order or are_few(counts[showing].sum(), n_swapped):
            problem = (
                "has day and month in another order than earlier dates had. Correct it, or if all "
                'rows have that order, set data.date_format, such as "%d/%m/%Y" or "%m/%d/%Y".'
            )
            raise BadValueError(texts, showing, problem)
        self._remark = Doubt("has day and month in another order than earlier files had")

    def _no_date(self, texts: pa.Array, bad: NDArray[np.bool_]) -> WrongTypeError:
        remedy = 'give its form in data.date_format, such as "%d/%m/%Y"'
        return WrongTypeError(texts, bad, f"is not a date. {remedies(self._name, remedy)}")

    def _accept_serials(self, texts: pa.Array, seconds: Seconds) -> None:
        # Other programs count days from 1960 or 1970. Today's would read as dates before 1990.
        if seconds.max() < _START_OF_1990 and self._name not in self._settings.types:
            problem = (
                "is not a date. If it is a spreadsheet's serial date, "
                f"set data.types: {{{self._name}: date}}."
            )
            raise WrongTypeError(texts, flags(texts.is_valid()), problem)
        self._has_serials = True
        remark = "holds a spreadsheet's serial dates, which are read as dates"
        self._remark = weightier(self._remark, remark)

    def _written(self, seconds: Seconds, shown: pa.Array) -> pa.Array:
        if (bad := (seconds < dates.EARLIEST) | (seconds > dates.LATEST)).any():
            raise BadValueError(shown, bad, "is a time outside the years 1 to 9999.")
        if self._finds_century:
            # Far years, such as 9999 for "never", say nothing of what two digits would mean.
            years = 1970 + seconds // _YEAR_SECONDS
            if len(near := years[np.abs(years - date.today().year + 30) < 90]):
                self._years |= {int(near.min()), int(near.max())}
        return dates.to_iso(seconds)

    def _learn_century(self, texts: pa.Array, formats: Formats) -> None:
        self._short_years |= dates.short_years(texts, formats)
        if self._finds_century and self._short_years and self._first_year is None:
            self._first_year = self._found_first_year()

    def _found_first_year(self) -> int | None:
        this_year = date.today().year
        if self._short_years:
            earliest, latest = centuries.place_years(set(self._short_years.values()), this_year)
            return centuries.first_year_round(earliest, latest, this_year)
        if self._years:
            return centuries.first_year_round(min(self._years), max(self._years), this_year)
        return None

    def _placed(self, first_year: int | None) -> list[int]:
        first_year = first_year or centuries.USUAL_FIRST_YEAR
        return [
            centuries.full_year(year, first_year) for year in sorted({*self._short_years.values()})
        ]


def _may_end_in_day(form: str) -> str:
    return (
        f'may end in the year or the day. Set data.date_format, such as "{form}" if the year is '
        f'first, or "%d{form[2:-2]}%y" if it is last'
    )
