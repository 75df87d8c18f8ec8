"""Each part of the ONNX graph, in ONNX Runtime, against the code that reads and scores files."""

import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.export.test_request_values import TRICKY, as_the_reader_has_them, dates_and_near_misses
from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import reference_margins
from tests.support.models import as_table, plan_of
from tests.support.onnx import onnx_features, onnx_function
from tfx_boost.contract import dates
from tfx_boost.contract.day_formats import DAY_FIRST, MONTH_FIRST, declared_formats
from tfx_boost.export.onnx import trees
from tfx_boost.export.onnx.dates import parse_dates, to_iso
from tfx_boost.export.onnx.graph import TEXT
from tfx_boost.export.onnx.request_text import clean_text
from tfx_boost.model.prediction import predict_margins
from tfx_boost.transform.arrow_features import ArrowFeatures


def in_onnx(ensemble):
    width = len(ensemble.features)
    margins = onnx_function(
        lambda x: trees.margins_of(x.reshape(-1, width), ensemble), np.float64, [None]
    )
    return lambda rows: margins(rows.ravel())


def with_valid_codes(ensemble, n_rows):
    rows = probing_rows(ensemble, n_rows)
    for values, feature in zip(rows.T, ensemble.features, strict=True):
        if feature.n_categories:
            values[~np.isin(values, np.arange(feature.n_categories))] = np.nan
    return rows


@settings(max_examples=60)
@given(ensembles())
def test_the_trees_equal_the_plain_predictor_on_float64_thresholds(ensemble):
    margins, rows = in_onnx(ensemble), with_valid_codes(ensemble, 70)
    expected = reference_margins(ensemble, rows)
    for n_rows in (70, 1, 0):
        assert_allclose(margins(rows[:n_rows]), expected[:n_rows], rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "shape",
    [
        {"n_categories": (50_000, 0, 4), "max_depth": 5},
        {"n_categories": (300, 70), "max_depth": 10, "split_chance": 0.9, "n_classes": 3},
        {"n_trees": 90, "n_classes": 3, "vector_leaves": True},
    ],
)
def test_large_sets_and_vector_leaves_in_batches_of_many_chunks(shape, monkeypatch):
    monkeypatch.setattr(trees, "_VALUES_PER_CHUNK", 5000)
    ensemble = random_ensemble(**shape)
    margins, rows = in_onnx(ensemble), with_valid_codes(ensemble, 300)
    expected = predict_margins(ensemble, rows)
    for n_rows in (300, *range(40)):
        assert_allclose(margins(rows[:n_rows]), expected[:n_rows], rtol=0, atol=1e-12)


@pytest.fixture(scope="module")
def clean():
    return onnx_function(clean_text, TEXT)


def test_every_character_that_cleaning_may_change(clean):
    characters = [chr(code) for code in range(sys.maxunicode) if not 0xD800 <= code < 0xE000]
    spaces = [f"{c}a{c}b{c}" for c in characters if c.isspace() or ord(c) < 256]
    compound = [c for c in characters if not unicodedata.is_normalized("NFD", c)]
    runs = ["|".join(compound[start : start + 200]) for start in range(0, len(compound), 200)]
    texts = spaces + runs + [unicodedata.normalize("NFD", run) for run in runs]
    assert clean(texts).tolist() == as_the_reader_has_them(texts)


@settings(max_examples=200)
@given(st.lists(st.text(TRICKY + "\n", max_size=7), max_size=4))
def test_any_run_of_marks(clean, texts):
    assert clean(texts).tolist() == (as_the_reader_has_them(texts) if texts else [])


@pytest.mark.parametrize(
    "formats",
    [DAY_FIRST, MONTH_FIRST, *map(declared_formats, ["%Y%m%d", "%B (%y)", "20%y_%d%m"])],
    ids=["day first", "month first", "digits", "months", "a literal century"],
)
def test_dates_and_near_misses_are_read_as_in_a_file(formats):
    def read(texts):
        seconds, is_date = parse_dates(texts, formats, True, 1950)
        return to_iso(seconds).replaced(~is_date, "")

    texts = [*dates_and_near_misses(formats), "Mon, Jan 1st, 2024 12:05am", "45322", "45322,75"]
    seconds = dates.parse_dates(pa.array(texts), formats, 1950)
    seconds = np.where(np.isnan(seconds), dates.parse_serials(pa.array(texts)), seconds)
    expected, found = (
        dates.to_iso(seconds).fill_null("").to_pylist(),
        onnx_function(read, TEXT)(texts),
    )
    differing = [row for row in zip(texts, found, expected, strict=True) if row[1] != row[2]]
    if formats in (DAY_FIRST, MONTH_FIRST) or "%B" in formats[0]:
        assert differing == []
    # Where nothing separates the numbers, one that lacks a digit is refused.
    assert [row for row in differing if row[1]] == []
    assert len(differing) < len(texts) / 100
    assert 0.6 < np.mean(found != "") < 0.95


COLUMNS = [
    {"numeric": "amount"},
    {"numeric": "count"},
    {"numeric": "amount", "log": True},
    {"numeric": "amount", "clip": [-3, 80], "log": True, "z_score": True},
    {"numeric": "count", "z_score": True},
    {"bucketized": "amount", "boundaries": [0.1, 2, 50]},
    {"bucketized": "count"},
    {"categorical": "count"},
    {"categorical": "word"},
    {"indicator": "word"},
    {"indicator": "count"},
    {"date_parts": "stamp", "parts": ["time", "year", "day_of_year", "weekday", "minute"]},
]
WORDS = ["true", "TRUE", "New York", "New\xa0York", "?", "", "Zürich", "a\0b", "-999"]
NUMBERS = st.floats() | st.floats(-3, 9) | st.sampled_from([0.1, 0.5, 2.5, -999, -999.2, 2.0**63])
STAMPS = st.builds(
    "{:.{}}{}".format,
    st.datetimes().map(lambda it: it.isoformat()),
    st.sampled_from([10, 16, 19, 22, 9]),
    st.sampled_from(["", "", "Z", "-05:30", "+0100", "+11"]),
)


@given(
    st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=6),
    st.lists(st.tuples(NUMBERS, NUMBERS, st.sampled_from([*WORDS, "new"]), STAMPS), min_size=1),
)
@example(COLUMNS, [(np.inf, -np.inf, "?", "?"), (1e-30, 1e30, "", "1969-12-31 23:59:60")])
def test_onnx_and_arrow_give_the_same_features_for_any_columns_and_values(columns, rows):
    count = np.arange(90) % len(WORDS)
    known = {"amount": count * 1.5, "count": count, "word": WORDS * 10, "stamp": ["x", "y"] * 45}
    plan = plan_of(as_table(known | {"y": count / 7}), {"columns": columns}, markers=["?", "-999"])
    values = dict(zip(known, zip(*rows, strict=True), strict=True))
    table = pa.table({name: pa.array(cells) for name, cells in values.items()})
    assert_array_equal(onnx_features(plan, values), ArrowFeatures(plan)(table))
