import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

from tfx_boost.validation.leaks import change_over_time, screen


def leaks(columns, change=1.0):
    table = pa.table({name: pa.array(it, from_pandas=True) for name, it in columns.items()})
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    evidence = screen(table, [name for name in columns if name != "y"], "y", change)
    return {name for name in evidence if evidence[name].score < 1}


def of_amounts(rng, n):
    a, b = rng.lognormal(3, 1, (2, n)).round(2)
    y = rng.lognormal(3, 0.5, n)
    corrected = np.where(rng.random(n) < 0.01, y, a + b)
    return {
        "sum": {"a": a, "b": b, "y": a + b},
        "sum with corrections": {"a": a, "b": b, "y": corrected},
        "difference": {"a": 1000 * b + a, "b": 1000 * b, "y": a},
        "product": {"a": a, "b": b, "y": (a * b).round(2)},
        "ratio": {"a": a, "b": b, "y": a / b},
        "noisy copy": {"a": y + rng.normal(0, 0.2 * y.std(), n), "y": y},
        "logarithm": {"a": np.log(y).round(2), "y": y},
        "date of a claim": {"a": np.where(a > 50, b, np.nan), "y": y * (a > 50)},
    }


def of_classes(rng, n):
    y = rng.random(n) < 0.3
    labels = np.where(y, "gone", "here")
    return {
        "recoded": {"a": np.where(y ^ (rng.random(n) < 0.01), "x", "z"), "y": labels},
        "score": {"a": y + rng.normal(0, 0.18, n), "y": labels},
        "filled for some": {"a": np.where(y & (rng.random(n) < 0.6), "2024", None), "y": labels},
        "empty": {"a": np.where(y, np.nan, rng.random(n)), "y": labels},
    }


@given(seed=st.integers(0, 999), n=st.integers(600, 3000))
def test_the_columns_that_give_the_label_away_are_named_and_no_others(seed, n):
    rng = np.random.default_rng(seed)
    for kind, columns in (of_amounts(rng, n) | of_classes(rng, n)).items():
        codes = np.unique(columns["y"], return_inverse=True)[1]
        honest = {"noise": rng.normal(size=n), "hint": codes / codes.std() + rng.normal(size=n)}
        assert leaks(columns | honest) == columns.keys() - {"y"}, kind


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits", "diabetes"])
def test_easy_real_tables_have_no_leak(name):
    features, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
    assert not leaks({f"x{n}": it for n, it in enumerate(features.T)} | {"y": labels})


@pytest.mark.parametrize("n_stores", [1, 20])
def test_the_last_periods_label_is_no_leak(n_stores):
    rng = np.random.default_rng(0)
    levels = rng.normal(size=(n_stores, 2001 // n_stores + 1)).cumsum(axis=1)
    levels += 100 * rng.random((n_stores, 1))
    store, day = (it.ravel() for it in np.indices(levels[:, 1:].shape))
    y = levels[:, 1:].ravel()
    columns = {"store": store, "last": levels[:, :-1].ravel(), "copy": y * 2, "y": y}
    change = change_over_time(pa.table(columns), day, ["store", "last", "copy"], "y")
    assert "last" in leaks(columns)
    assert leaks(columns, change) == {"copy"}
