"""A later file is read as the training files were, and keeps its rows in place."""

import pytest

from tests.readers.test_reader import write
from tfx_boost.config.data import DataSettings
from tfx_boost.errors import DataError
from tfx_boost.readers.reader import open_table

SETTINGS = DataSettings(path=".")


def values_of(reader):
    return [row for table in reader for row in zip(*table.to_pydict().values(), strict=True)]


def read_later(folder, training, later, name="table.csv", label=None):
    first = open_table([write(folder / "first", training, name)], SETTINGS)
    list(first)
    return open_table(
        [write(folder / "later", later, name)],
        SETTINGS,
        first.types,
        list(first.types),
        spellings=first.spellings,
        label=label,
        keeps_blank_rows=True,
    )


@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        ("a\tb\n1.234,5\t1\n", "a\tb\n7.500\t1\n", 7500),
        ("a\tb\n1,234.5\t1\n", "a\tb\n7,500\t1\n", 7500),
        ("a\tb\n1.5\t1\n", "a\tb\n7.500\t1\n", 7.5),
        ("a\tb\n1.234,5\t1\n", "a\tb\n7.25\t1\n", 7.25),
        ("a,b\n18.08.2024,1\n", "a,b\n01.02.2024,1\n", "2024-02-01"),
        ("a,b\n08/18/2024,1\n", "a,b\n01/02/2024,1\n", "2024-01-02"),
        ("a,b\n08/18/2024,1\n", "a,b\n2024-02-01,1\n", "2024-02-01"),
    ],
)
def test_training_decides_only_what_the_file_leaves_open(tmp_path, training, later, expected):
    assert values_of(read_later(tmp_path, training, later)) == [(expected, 1)]


@pytest.mark.parametrize("separator", [";", "\t"])
@pytest.mark.parametrize(
    ("training", "later", "expected"),
    [
        ("a;b\n7,25;beta\n3.695;2.2\n", "a;b\n3.695;2.2\n", (3695, "2.2")),
        ("a;b\n7,25;1\n", "a;b;new\n3.695;1;2.1\n", (3695, 1)),
        ("a;b\n7,25;2.5\n", "a;b\n3.695;2.5\n", (3695, 2.5)),
        ("a;b\n7,25;2.5\n", "a;b\n7,25;2.125\n", (7.25, 2.125)),
        ("a;b\n7,25;2,5\n", "a;b\n7.25;2.125\n", (7.25, 2.125)),
    ],
)
def test_only_columns_that_were_written_alike_speak_for_each_other(
    tmp_path, separator, training, later, expected
):
    texts = (text.replace(";", separator) for text in (training, later))
    assert values_of(read_later(tmp_path, *texts)) == [expected]


def test_a_file_to_score_must_have_day_and_month_in_the_models_order(tmp_path):
    with pytest.raises(DataError, match=r"'03/13/2021'.*another order than the training files"):
        values_of(read_later(tmp_path, "a\n18/08/2024\n", "a\n01/02/2021\n03/13/2021\n"))


def test_a_file_to_train_on_that_shows_the_other_order_is_read_by_its_own(tmp_path):
    later = "a,y\n01/02/2024,1\n25/02/2024,0\n"
    reader = read_later(tmp_path, "a,y\n08/18/2024,1\n", later, label="y")
    assert values_of(reader) == [("2024-02-01", 1), ("2024-02-25", 0)]
    assert "another order" in next(iter(reader.notes))


def test_the_other_order_after_dates_were_already_read_is_an_error(tmp_path):
    later = "a,b\n" + f"01/02/2024,{'x' * 200}\n" * 100_000 + "25/02/2024,x\n"
    with pytest.raises(DataError, match=r"'25/02/2024'.*another order"):
        values_of(read_later(tmp_path, "a,b\n08/18/2024,x\n", later, label="b"))


def test_a_doubt_that_training_never_met_is_an_error(tmp_path):
    with pytest.raises(DataError, match="day or the month first"):
        values_of(read_later(tmp_path, "a\n2024-08-18\n", "a\n01/02/2024\n"))


@pytest.mark.parametrize("blank", [",", " , ", '"",""'])
@pytest.mark.parametrize("gap", ["", " "])
def test_a_blank_row_keeps_its_place_and_those_at_the_end_are_skipped(tmp_path, blank, gap):
    later = f"a,{gap}b\n1,{gap}2\n{blank}\n\n3,{gap}4\n{blank}\n{blank}\n"
    reader = read_later(tmp_path, "a,b\n1,2\n", later)
    assert values_of(reader) == [(1, 2), (None, None), (3, 4)]
    assert list(reader.notes) == ["table.csv: skipped the 2 blank rows at its end."]


def test_an_empty_line_is_a_row_of_a_file_with_one_column(tmp_path):
    assert values_of(read_later(tmp_path, "a\n1\n", "a\n1\n\n3\n")) == [(1,), (None,), (3,)]


def test_libsvm_omits_zeros_also_in_its_last_columns(tmp_path):
    reader = read_later(tmp_path, "1 0:1 2:5\n", "0 0:3\n", "table.svm")
    assert values_of(reader) == [(0, 3, 0, 0)]
    together = open_table(sorted(tmp_path.glob("*/table.svm"), reverse=True), SETTINGS)
    assert values_of(together) == [(0, 3, 0, 0), (1, 1, 0, 5)]
