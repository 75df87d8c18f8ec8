"""What `fit` understood scores the same in any type, and what cannot be understood is named."""

import datetime
import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor
from tfx_boost.errors import DataError

LEVELS = np.arange(60) % 4
DAYS = [datetime.datetime(2024, 1, day) for day in (1, 2, 3)]


def column(values, dtype=object):
    """Three values and a gap, fifteen times."""
    return pd.DataFrame({"c": pd.Series([[*values, None][level] for level in LEVELS], dtype=dtype)})


def fitted(table, **settings):
    model = BoostedTreesRegressor(n_trees=2, learning_rate=1, l2=0, **settings)
    return model.fit(table, LEVELS)


def arrow(values, kind):
    return pa.table({"c": pa.array([[*values, None][level] for level in LEVELS], kind)})


NUMBERS = [
    *(column([10, 20, 30], kind) for kind in ("float32", "Int8", "Float64", "category", object)),
    *(column([10, 20, 30], f"{kind}[pyarrow]") for kind in ("int64", "uint8", "double")),
    column([10, 20, 30], pd.SparseDtype(float)),
    column([10, 20, 30]).fillna(pd.NA),
    column([Decimal(n) for n in (10, 20, 30)]),
    *(column(["10", " 20", "30"], kind) for kind in (object, "string", "category")),
    column([b"10", b"20", b"30"]),
    arrow([10, 20, 30], pa.int16()),
    arrow([10, 20, 30], pa.decimal128(5, 2)),
    arrow(["10", "20", "30"], pa.large_string()),
]
TIMES = [
    *(column(DAYS, kind) for kind in ("datetime64[ns]", "datetime64[ns, UTC]", object)),
    column([day.date() for day in DAYS]),
    column(DAYS, pd.ArrowDtype(pa.timestamp("s"))),
    arrow(DAYS, pa.timestamp("ms")),
    arrow([day.date() for day in DAYS], pa.date32()),
]
WORDS = [
    column(["New York", "Zürich", "true"]),
    column(["New\xa0York ", unicodedata.normalize("NFD", "Zürich"), "TRUE"], "string").fillna(""),
    column(["New York", "Zürich", "true"], pd.ArrowDtype(pa.string())),
    column([b"New York", "Zürich".encode(), True]),
]


@pytest.mark.parametrize("tables", [NUMBERS, TIMES, WORDS], ids=["numbers", "times", "words"])
def test_each_type_of_the_same_values_scores_alike_after_a_fit_on_any_other(tables):
    for table in tables:
        model = fitted(table)
        for other in tables:
            assert_allclose(model.predict(other), LEVELS, atol=1e-6)
            assert_allclose(model.predict(other[:4]), LEVELS[:4], atol=1e-6)


@pytest.mark.parametrize(
    "tables",
    [
        [column([0.1, 0.7, 19.99], kind) for kind in ("float64", "float32", "category")],
        [*TIMES, column([f"{day:%Y-%m-%d}" for day in DAYS])],
        [arrow([2**60 + n for n in range(3)], pa.int64()), column([2**60 + n for n in range(3)])],
        [column([Decimal(n) for n in (10, 20, 30)]), column([10, 20, 30], "Int64")],
    ],
    ids=["fractions", "times", "long ids", "decimals"],
)
def test_categories_match_in_any_type(tables):
    for table in tables:
        model = fitted(table, categorical_features=["c"])
        for other in tables:
            assert_allclose(model.predict(other), LEVELS, atol=1e-6)
            assert_allclose(model.predict(other[:4]), LEVELS[:4], atol=1e-6)


def test_a_code_that_a_parser_made_a_number_of():
    model = fitted(column(["02102", "10", "010"]))
    assert_allclose(model.predict(pd.DataFrame({"c": [2102, 10]})), [0, 1], atol=1e-6)
    assert_allclose(model.predict(pd.DataFrame({"c": ["010", "2102"]})), [2, 3], atol=1e-6)


def test_spellings_of_one_word_are_fitted_as_one_category():
    table = pd.DataFrame({"c": np.where(LEVELS % 2, "gold", " gold")})
    assert np.ptp(fitted(table).predict(table)) == 0


@pytest.mark.parametrize(
    ("known", "given", "named"),
    [
        (column(["a", "b", "c"]), 1, "now holds 1"),
        (column([1, 2, 3], "category"), "gold", "now holds 'gold'"),
        (column([1, 2, 3]), "1,5", "now holds '1,5'"),
        (column([1, 2, 3], float), DAYS[0], "now holds times such as 2024-01-01"),
    ],
)
def test_a_value_of_another_kind_is_an_error_that_names_it(known, given, named):
    with pytest.raises(DataError, match=f"Column 'c'.*{named}"):
        fitted(known).predict(pd.DataFrame({"c": [given]}))


def test_a_cell_that_is_no_value_is_the_type_error_that_scikit_learn_expects():
    with pytest.raises(TypeError, match=r"Column 'c' holds \[1, 2\]"):
        fitted(column([1, 2, 3])).predict(pd.DataFrame({"c": [[1, 2]]}))


@pytest.mark.parametrize("names", [[2023, 2024], [("a", 1), ("a", 2)], ["a", 7]])
def test_columns_are_matched_by_names_of_any_kind(names):
    table = pd.DataFrame(np.column_stack([LEVELS, -LEVELS]), columns=pd.Index(names))
    model = fitted(table)
    assert_array_equal(model.predict(table.iloc[:, ::-1]), model.predict(table))


@pytest.mark.parametrize("kind", ["Int64", "int64[pyarrow]", "category", object])
def test_labels_and_weights_of_any_type(kind):
    table, labels = column([1, 2, 3]), pd.Series(LEVELS + 1, dtype=kind)
    for model in (BoostedTreesRegressor(n_trees=3), BoostedTreesClassifier(n_trees=3)):
        expected = model.fit(table, LEVELS + 1, LEVELS + 1).predict(table)
        assert_array_equal(model.fit(table, labels, labels).predict(table), expected)
        gap = pd.Series([*labels[1:], pd.NA], dtype=kind)
        for arguments in ((gap,), (labels, gap)):
            with pytest.raises(DataError, match=r"(?i)nan"):
                model.fit(table, *arguments)
