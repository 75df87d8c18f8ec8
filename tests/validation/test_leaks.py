import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import datasets

from tfx_boost.validation.lags import following_the_past
from tfx_boost.validation.leaks import screen


def leaks(columns):
    table = pa.table({name: pa.array(it, from_pandas=True) for name, it in columns.items()})
    table = table.take(np.random.default_rng(0).permutation(len(table)))
    evidence = screen(table, [name for name in columns if name != "y"], "y")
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
        "product with gaps": {"a": np.where(y > 35, np.nan, a), "b": b, "y": a * b},
        "logarithm of a product": {"a": a, "b": b, "y": np.log10(a * b)},
        "quintile": {"a": np.digitize(y, np.quantile(y, [0.2, 0.4, 0.6, 0.8])), "y": y},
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
def test_earlier_labels_are_no_leak(n_stores):
    rng, n_days = np.random.default_rng(0), 2000 // n_stores
    levels = rng.normal(size=(n_stores, n_days + 7)).cumsum(axis=1)
    levels += 200 * rng.random((n_stores, 1)) + 6 * (np.arange(n_days + 7) % 7 == 0)
    store, day = (it.ravel() for it in np.indices((n_stores, n_days)))
    y = levels[:, 7:].ravel()
    past = {"week": levels[:, :-7].ravel(), "mean": (levels[:, 5:-2] + levels[:, 6:-1]).ravel() / 2}
    columns = {"store": store, **past, "copy": y + rng.normal(size=len(y)), "y": y}
    assert leaks(columns) >= {"week", "mean", "copy"}
    assert following_the_past(pa.table(columns), day, [*past, "copy"], "y") == set(past)
