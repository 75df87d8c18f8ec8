"""A row's score does not depend on its batch in silence."""

import pickle

import pandas as pd
import pyarrow as pa
import pytest

from tests.analysis.models import make_model
from tests.serving.test_scoring import HEADER, score_text
from tests.support.reading import read, write
from tfx_boost.contract.inputs import InputContract, Spelling
from tfx_boost.errors import DataError, DataWarning
from tfx_boost.readers.faults import doubts_among
from tfx_boost.serving.table_reading import RowReader

CONTRACT = InputContract(
    inputs={"day": "date", "a": "float", "b": "float"},
    spellings={
        "day": Spelling(day_first=True, first_year=1930),
        **dict.fromkeys("ab", Spelling(decimal=".")),
    },
)


def read_rows(n_rows, **last):
    """Rows that show no spelling, and then one with these values."""
    usual = {"day": "03/04/2020", "a": "7.500", "b": "2"}
    notes = []
    table = RowReader(CONTRACT)(pa.Table.from_pylist([usual] * n_rows + [usual | last]), notes)
    return table.to_pylist()[0], doubts_among(pickle.loads(pickle.dumps(notes)))


@pytest.mark.parametrize(
    ("n_rows", "last", "message"),
    [
        (14, {"day": "12/25/2020"}, "'12/25/2020'.*data.date_format"),
        (999, {"day": "12/25/2020"}, "'12/25/2020'.*data.date_format"),
        (14, {"a": "1,5"}, "'1,5'.*data.decimal"),
        (999, {"a": "1,5"}, "'1,5'.*data.decimal"),
        (14, {"b": "1,5"}, "'7.500'.*data.decimal"),
    ],
)
def test_one_odd_value_does_not_change_the_others(n_rows, last, message):
    with pytest.raises(DataError, match=message):
        read_rows(n_rows, **last)


def test_rows_that_plainly_have_another_spelling_are_doubted():
    assert read_rows(1, day="25/12/2020", b="1.5") == ({"day": "2020-04-03", "a": 7.5, "b": 2}, [])
    first, doubts = read_rows(1, day="12/25/50", b="1,5")
    assert first == {"day": "2020-03-04", "a": 7500, "b": 2}
    assert "another order" in doubts[0]
    assert "another decimal mark" in doubts[1]


def test_another_mark_that_changes_no_number_is_not_doubted():
    assert read_rows(0, a="7,5")[1] == []


def test_a_doubt_is_a_note_or_a_warning_and_strict_refuses_it(tmp_path):
    model, text = make_model(), f'{HEADER}1,1.250,0,Oslo,0\n2,"1,5",0,Oslo,0\n'
    summary = score_text(tmp_path, text, model)
    assert (summary.warnings, len(summary.notes)) == ([], 1)
    with pytest.raises(DataError, match="another decimal mark"):
        score_text(tmp_path, text, model, strict=True)

    frame = pd.read_csv(tmp_path / "in.csv")
    with pytest.warns(DataWarning, match="another decimal mark"):
        model.predict(frame)
    with pytest.raises(DataError, match=r"In the background: .*another decimal mark"):
        model.predict(frame[:1], explain=True, background=frame, strict=True)


def test_a_bad_byte_is_shown_with_the_text_before_it(tmp_path):
    path = write(tmp_path, "")
    path.write_bytes(b"a,b\n" + b"1,x\n" * 5000 + b"2,caf\xe9\n")
    with pytest.raises(DataError, match=r"byte 0xe9 after .*2,caf'"):
        read(path)
