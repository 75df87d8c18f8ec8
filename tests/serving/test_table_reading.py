"""A model that has seen other frames reads a frame as the reader alone does."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tfx_boost.config.data import DataSettings
from tfx_boost.contract.inputs import InputContract
from tfx_boost.errors import DataError
from tfx_boost.serving.table_reading import RowReader

CONTRACT = InputContract(
    inputs={"word": "text", "size": "text", "count": "integer", "amount": "float", "age": "float"},
    data=DataSettings(path=".", missing={"age": ["-1"], "word": ["ç"]}, units={"size": "cm"}),
)
WORDS = ["a", " a", "c\u0327", "ç", "NA", "", "1", "3 cm", "3 cm cm", "a\0b", "a\0c", None, np.nan]
NUMBERS = [0, -1, 2.5, 2.0**60, 1e300, 1e-50, -np.inf, np.nan]


def drawn_column(rng, kind, n_rows):
    def some(values, dtype):
        return pd.Series(rng.choice(np.array(values, object), n_rows), dtype=dtype)

    if kind == "text":
        forms = [(WORDS, object), (WORDS, "category"), (WORDS, "string"), ([1, 2], int)]
        forms += [(["a", 1, 1.0, True], object), ([np.nan], float)]
    else:
        forms = [([0, -1, 2**62], np.int64), ([0, -1], np.int8), ([1, None], "Int64")]
        forms += [(NUMBERS, float), ([0.1, np.nan], np.float32), (["1", " 2.5", "NA"], object)]
    return some(*forms[rng.integers(len(forms))])


def test_drawn_frames_are_read_alike():
    rng, practised = np.random.default_rng(0), RowReader(CONTRACT)
    for n_rows in rng.choice([1, 2, 30], 400):
        columns = {name: drawn_column(rng, kind, n_rows) for name, kind in CONTRACT.inputs.items()}
        frame = pd.DataFrame(columns)
        assert practised(frame) == RowReader(CONTRACT)(frame), frame


def test_known_words_and_plain_numbers_need_no_reader(monkeypatch):
    frame = pd.DataFrame({"word": [" a", "NA", None], "count": [1, 2, 3], "other": 0})
    read = RowReader(InputContract(inputs={"count": "integer", "word": "text"}))
    for _ in range(2):
        read(frame)
    monkeypatch.setattr(read, "_read", None)
    assert read(frame[::-1]) == pa.table({"count": [3, 2, 1], "word": [None, None, "a"]})


def test_a_frame_with_other_labels_is_checked_anew():
    frame = pd.DataFrame({"count": [1], "other": 0})
    read = RowReader(InputContract(inputs={"count": "integer"}))
    read(frame)
    with pytest.raises(DataError, match="two columns are named"):
        read(frame.rename(columns={"other": "count "}))
    with pytest.raises(DataError, match="has no column 'count'"):
        read(frame[["other"]])
