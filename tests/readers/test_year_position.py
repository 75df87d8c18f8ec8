"""A two-digit year that comes first is not taken for the day."""

from datetime import date

import pandas as pd
import pytest

from tests.support.reading import read, read_column, write
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.contract.inputs import Spelling
from tfx_boost.errors import DataError
from tfx_boost.examples.writing import write_examples
from tfx_boost.readers import date_column
from tfx_boost.readers.reader import open_table


@pytest.fixture(autouse=True)
def _in_2026(monkeypatch):
    class Fixed(date):
        @classmethod
        def today(cls):
            return cls(2026, 6, 1)

    monkeypatch.setattr(date_column, "date", Fixed)


def days(start, n, step):
    return list(pd.date_range(start, periods=n, freq=step))


CALENDARS = {
    "months": days("2024-01-01", 12, "MS"),
    "months of five years": days("2020-01-01", 60, "MS"),
    "old months": days("2013-01-01", 36, "MS"),
    "ends of months": days("2024-01-31", 12, pd.offsets.MonthEnd()),
    "middles of months": days("2024-01-15", 12, pd.DateOffset(months=1)),
    "first working days": days("2014-01-01", 120, "BMS"),
    "twice a month": days("2023-01-01", 48, "SMS"),
    "quarters": days("2021-01-01", 16, "QS"),
    "years": days("2015-01-01", 10, "YS"),
    "ten days": days("2024-03-10", 10, "D"),
    "ten weeks": days("2024-01-02", 10, "7D"),
    "children's birthdays": days("2013-01-05", 80, "37D"),
    "a year with a stray": [*days("2024-01-01", 60, "5D"), pd.Timestamp("2001-01-01")],
}


@pytest.mark.parametrize("calendar", CALENDARS.values(), ids=CALENDARS)
def test_a_year_that_comes_first_is_asked_for(tmp_path, calendar):
    for form in ("%y/%m/%d", "%y-%m-%d", "%y.%m.%d"):
        texts = [day.strftime(form) for day in calendar]
        with pytest.raises(DataError, match=r"column 'x' .*data\.date_format") as raised:
            read_column(tmp_path, texts, types={"x": "date"})
        assert "is not a date" in str(raised.value) or f'"{form}"' in str(raised.value)
        expected = [f"{day:%Y-%m-%d}" for day in calendar]
        assert read_column(tmp_path, texts, date_format=form)[0] == expected


@pytest.mark.parametrize(
    "calendar", [*CALENDARS.values(), days("1970-01-05", 200, "97D")], ids=[*CALENDARS, "births"]
)
def test_a_year_that_comes_last_is_read(tmp_path, calendar):
    forms = ["%d.%m.%y", "%d-%b-%y"]
    if any(day.day > 12 for day in calendar):
        forms += ["%d/%m/%y", "%m/%d/%y"]
    for form in forms:
        texts = [day.strftime(form) for day in calendar]
        assert read_column(tmp_path, texts)[0] == [f"{day:%Y-%m-%d}" for day in calendar], form


def test_a_year_before_the_name_of_a_month_is_asked_for(tmp_path):
    texts = [f"{day:%y-%b-%d}" for day in CALENDARS["months"]]
    with pytest.raises(DataError, match='"%y %b %d" if the year is first'):
        read_column(tmp_path, texts)
    assert read_column(tmp_path, texts, date_format="%y %b %d")[0][1] == "2024-02-01"


def read_later(folder, texts, spelling):
    path = write(folder, "\n".join(["x", *texts]))
    reader = open_table([path], DataSettings(path="."), {"x": "date"}, spellings={"x": spelling})
    return [day for table in reader for day in table["x"].to_pylist()], list(reader.notes)


def test_a_model_settles_the_order(tmp_path):
    day_first = Spelling(day_first=True)
    assert read_later(tmp_path, ["25/03/24"], day_first) == (["2024-03-25"], [])
    assert read_later(tmp_path, ["25.03.24"], Spelling()) == (["2024-03-25"], [])
    for is_day_first, expected in {True: "2024-02-01", False: "2024-01-02"}.items():
        assert read_later(tmp_path, ["01/02/24"], Spelling(day_first=is_day_first))[0] == [expected]

    months = ["24/01/01", "24/02/01", "24/03/01"]
    values, notes = read_later(tmp_path, months, day_first)
    assert values[0] == "2001-01-24"
    assert "is read with the year last, but may end in the year or the day" in notes[0]
    with pytest.raises(DataError, match="may end in the year or the day"):
        read_later(tmp_path, months, Spelling(first_year=1970))  # It was trained on ISO dates.


def test_all_files_are_judged_together(tmp_path):
    days = CALENDARS["ten weeks"][3:]  # The first, 23.01.24, is in doubt by itself.
    for day in days:
        write(tmp_path / "last", f"x\n{day:%d.%m.%y}\n", f"{day:%j}.csv")
        write(tmp_path / "first", f"x,y\n{day:%y.%m.%d},1\n", f"{day:%j}.csv")
    assert read(tmp_path / "last")[0]["x"] == [f"{day:%Y-%m-%d}" for day in days]
    data = DataSettings(path=str(tmp_path / "first"))
    with pytest.raises(
        DataError, match=r"'24\.01\.23' in column 'x' may end in the year or the day"
    ):
        write_examples(tmp_path / "out", data, SplitSettings(), label="y")
