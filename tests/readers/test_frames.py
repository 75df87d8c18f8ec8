"""A data frame is read as the same table in a file."""

from datetime import date, datetime
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from tests.support.reading import read
from tfx_boost.config.data import DataSettings
from tfx_boost.errors import DataError
from tfx_boost.readers.frame_file import write_frame

STAMPS = pd.to_datetime(["2024-03-30 23:30", None, "2024-03-31 12:00"])
COLUMNS = {
    "nullable integers": pd.array([1, None, 2**53 + 1], "Int64"),
    "nullable floats": pd.array([1.5, None, 3], "Float64"),
    "nullable text": pd.array(["a", None, "é"], "string"),
    "Arrow text": pd.array(["a", None, "é"], "string[pyarrow]"),
    "categories": pd.Categorical(["b", None, "a"], ["unused", "b", "a"]),
    "numbered categories": pd.Categorical([3, None, 1]),
    "intervals": pd.cut([1, np.nan, 9], [0, 5, 10]),
    "bare intervals": pd.arrays.IntervalArray.from_breaks([0, 1, 2, 3]),
    "times": STAMPS,
    "times with a zone": STAMPS.tz_localize("Europe/Berlin"),
    "days": [date(2024, 2, 29), None, date(1900, 1, 1)],
    "periods": pd.period_range("2024-01-30", periods=3, freq="D"),
    "days and their text": [datetime(2024, 2, 29), "2024-03-01", None],
    "numbers and a marker": [1, "?", 2.5],
    "digits and a marker": ["1", "-999x", "2"],
    "numbers and digits": [1, "2", 3],
    "numbers and words": [1, "a", "b"],
    "codes and numbers": ["02102", 10001, "?"],
    "decimals": [Decimal("1.50"), None, Decimal("2")],
    "identifiers": [UUID(int=1), None, UUID(int=2**127)],
    "sparse": pd.arrays.SparseArray([0.0, 1.5, np.nan]),
    "small floats": np.array([0.5, np.nan, 2], np.float16),
    "nothing": [None, None, None],
}


def written(frame, path, **settings):
    write_frame(frame, path, DataSettings(path=".", **settings))
    return path


def assert_read_as_csv(frame, folder, as_csv=None, **settings):
    (frame if as_csv is None else as_csv).to_csv(folder / "rows.csv", index=False)
    before = frame.copy()
    found = read(written(frame, folder / "rows.parquet", **settings), **settings)
    assert found == read(folder / "rows.csv", **settings)
    assert list(found[1]) == list(read(folder / "rows.csv", **settings)[1])
    assert_frame_equal(frame, before)


@pytest.mark.parametrize("name", COLUMNS)
def test_each_kind_of_column_is_read_as_from_csv(name, tmp_path):
    frame = pd.DataFrame({"x": COLUMNS[name], "y": [1, 2, 3]}, index=[7, 7, 0])
    assert_read_as_csv(frame, tmp_path, missing=["-999x"])


@given(
    st.lists(st.integers(-99, 99) | st.floats(-9, 9, width=16) | st.sampled_from([None, "?", ""]))
)
def test_drawn_mixtures_of_numbers_and_markers_are_read_as_from_csv(tmp_path_factory, cells):
    frame = pd.DataFrame({"x": pd.Series([*cells, 1], dtype=object), "y": 1})
    assert_read_as_csv(frame, tmp_path_factory.mktemp("frame"))


def test_digits_that_were_made_text_stay_text(tmp_path):
    frame = pd.DataFrame({"shop": ["10", "20", None]})
    assert read(written(frame, tmp_path / "rows.parquet"))[1] == {"shop": "text"}


def test_a_number_among_dates_does_not_become_one(tmp_path):
    frame = pd.DataFrame({"day": [datetime(2024, 1, 1), datetime(2024, 1, 2), 5]})
    with pytest.raises(DataError, match="'5' in column 'day' is not a date"):
        read(written(frame, tmp_path / "rows.parquet"))


def test_named_levels_of_the_index_are_columns(tmp_path):
    frame = pd.DataFrame({"shop": ["a", "b"], "week": [1, 2], "y": [5, 6]})
    assert_read_as_csv(frame.set_index(["shop", "week"]), tmp_path, frame)
    assert_read_as_csv(frame.set_index("shop", drop=False), tmp_path, frame)
    assert_read_as_csv(frame.set_index("shop", append=True), tmp_path, frame)


def test_odd_names_are_those_of_a_file(tmp_path):
    frame = pd.DataFrame([["a", 2, "c", 4, 5]], columns=[0, " x ", "a.b", "<€>", ("y", "sum")])
    assert_read_as_csv(frame, tmp_path, frame.set_axis([0, " x ", "a.b", "<€>", "y.sum"], axis=1))


def test_equal_values_give_equal_bytes(tmp_path):
    frame = pd.DataFrame({"a": np.arange(70_000), "b": ["x", "y"] * 35_000})
    alike = [
        frame,
        frame.set_axis(frame.a.to_numpy()[::-1]),
        frame.astype({"a": "Int64", "b": pd.CategoricalDtype(["z", "y", "x"])}),
        pa.concat_tables(pa.table(part) for part in (frame[:5], frame[5:])),
    ]
    assert len({written(it, tmp_path / "rows.parquet").read_bytes() for it in alike}) == 1


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pd.DataFrame({"a": []}), "has no rows"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "two columns are named '1'"),
        (pd.DataFrame({"a": ["\ud800"]}, dtype=object), "column 'a' holds text that is no Unicode"),
    ],
)
def test_a_frame_that_is_no_table_is_refused(frame, message, tmp_path):
    with pytest.raises(DataError, match=message):
        written(frame, tmp_path / "rows.parquet")
