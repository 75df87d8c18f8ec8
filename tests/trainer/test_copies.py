"""The estimators keep a row's copies on one side, and tell them from rows that meet by chance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss, mean_squared_error

from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor
from tfx_boost.model.batch import Batch
from tfx_boost.trainer.copies import find_copies


def noisy(n_columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3400, n_columns))
    return X, X[:, 0] + 2 * rng.normal(size=3400)


@pytest.mark.parametrize("engine", ["native", "xgboost", "lightgbm", "sklearn"])
def test_the_held_out_error_stays_near_the_noise(engine):
    X, y = (np.repeat(array[:400], 4, axis=0) for array in noisy(5))
    model = BoostedTreesRegressor(engine=engine, early_stopping=True, n_threads=1).fit(X, y)
    assert min(model.curve_.validation) > 3  # The noise has a variance of 4.


@pytest.mark.parametrize("n_columns", [1, 5])
def test_repeated_rows_do_about_as_well_as_single_ones(n_columns):
    X, y = noisy(n_columns)

    def error(copies):
        model = BoostedTreesRegressor(n_threads=1)
        model.fit(np.tile(X[:400], (copies, 1)), np.tile(y[:400], copies))
        return mean_squared_error(y[400:], model.predict(X[400:]))

    assert error(4) < 1.07 * error(1)


def test_a_bootstrap_sample_gives_a_better_classifier_than_a_coin():
    X, y = noisy(5)
    drawn = np.random.default_rng(1).integers(400, size=1200)
    model = BoostedTreesClassifier(n_threads=1).fit(X[drawn], y[drawn] > 0)
    assert log_loss(y[400:] > 0, model.predict_proba(X[400:])) < np.log(2)


def test_copies_are_the_rows_that_are_equal_with_gaps_and_zeros_of_any_sign():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=300), np.zeros(300), np.full(300, np.nan)])
    source = np.concatenate([np.arange(300), rng.integers(100, size=200)])
    X = X[source]
    X[300:, 1:] = -X[300:, 1:]
    assert_array_equal(find_copies(Batch(X, source % 2.0), [True] * 3, 2), source)


@pytest.mark.parametrize("table", ["grid", "lookup", "stores"])
def test_rows_that_repeat_by_nature_are_no_copies(table):
    rng = np.random.default_rng(0)
    kind = rng.integers(128, size=5000)
    bits = (kind[:, None] >> np.arange(7) & 1) * 1.0
    X, label = {
        "grid": (bits, bits.sum(axis=1) % 2),
        "lookup": (kind[:, None] * 1.0, rng.normal(size=128)[kind]),
        "stores": (rng.normal(size=(128, 5))[kind], rng.integers(2, size=5000) * 1.0),
    }[table]
    assert find_copies(Batch(X, label), [table != "lookup"] * X.shape[1], 1) is None


@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}])
def test_orders_from_a_catalogue_learn_each_items_price(settings):
    rng = np.random.default_rng(0)
    item, prices = rng.integers(100, size=2000), rng.uniform(5, 100, 100)
    orders = pd.DataFrame({"sku": item.astype(str), "department": (item % 5).astype(str)})
    model = BoostedTreesRegressor(n_threads=1, **settings).fit(orders[:1500], prices[item[:1500]])
    assert model.score(orders[1500:], prices[item[1500:]]) > 0.99


def test_a_classifiers_groups_keep_rows_that_are_only_alike_together():
    X, y = noisy(5)
    customer = np.repeat(np.arange(400), 3)
    lines = np.column_stack([X[customer], np.random.default_rng(1).normal(size=1200)])
    model = BoostedTreesClassifier(n_threads=1).fit(lines, y[customer] > 0, group=customer)
    new = np.column_stack([X[400:], np.zeros(3000)])
    assert log_loss(y[400:] > 0, model.predict_proba(new)) < np.log(2)
