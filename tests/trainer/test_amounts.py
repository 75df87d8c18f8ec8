"""`gamma` and `log_squared` fit skewed amounts, and predict in the labels' own units."""

import lightgbm
import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from scipy.stats import gmean

from tests.trainer.samples import grid_rows, mixed_rows
from tfx_boost import BoostedTreesRegressor
from tfx_boost.model.task import Task

ENGINES = ["native", "xgboost", "lightgbm"]
SHAPE = {"max_depth": 3, "learning_rate": 0.3, "min_child_weight": 20}


def test_gamma_equals_xgboost_and_lightgbm():
    rows, weight = grid_rows(2000, Task("gamma"), missing=0.1), np.linspace(0.5, 2, 2000)
    X, y = rows.features, 500 * rows.label**0.3  # Mild, so that no step meets our bound.
    ours = BoostedTreesRegressor(objective="gamma", n_trees=8, l2=2.0, **SHAPE).fit(X, y, weight)
    shared = {"n_estimators": 8, "reg_lambda": 2.0, "n_jobs": 1, **SHAPE}
    for peer in (
        xgboost.XGBRegressor(objective="reg:gamma", **shared),
        lightgbm.LGBMRegressor(objective="gamma", min_child_samples=1, verbose=-1, **shared),
    ):
        assert_allclose(ours.predict(X), peer.fit(X, y, sample_weight=weight).predict(X), rtol=1e-4)


@pytest.mark.parametrize("engine", [*ENGINES, "sklearn"])
def test_log_squared_is_squared_error_on_the_log(engine):
    rows = mixed_rows(2000, Task("log_squared"))
    X, y = rows.features, rows.label
    settings = {"engine": engine, "early_stopping": True, "learning_rate": 0.5, "n_threads": 1}
    ours = BoostedTreesRegressor(objective="log_squared", categorical_features=[3, 4], **settings)
    by_hand = BoostedTreesRegressor(categorical_features=[3, 4], **settings).fit(X, np.log(y))
    assert_allclose(ours.fit(X, y).predict(X), np.exp(by_hand.predict(X)))
    assert_allclose(ours.shap_values(X[:9]), by_hand.shap_values(X[:9]))


@pytest.mark.parametrize(
    ("engine", "objective", "mean"),
    [(engine, "gamma", np.mean) for engine in ENGINES]
    + [(engine, "log_squared", gmean) for engine in [*ENGINES, "sklearn"]],
)
@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_each_group_gets_its_mean_for_an_exposure_of_one(engine, objective, mean, scale):
    rng = np.random.default_rng(0)
    kind = rng.integers(3, size=1500)
    rate, exposure = scale * rng.gamma(2, 300.0**kind), rng.uniform(1, 2, 1500) * (1 + 4 * kind)
    settings = {"engine": engine, "n_trees": 80, "learning_rate": 0.5, "n_threads": 1}
    model = BoostedTreesRegressor(objective=objective, **settings)
    model.fit(kind[:, None], rate * exposure, exposure=exposure)
    expected = np.array([mean(rate[kind == it]) for it in range(3)])
    assert_allclose(model.predict([[0], [1], [2]], exposure=[1, 1, 2]), expected * [1, 1, 2], 1e-3)


def test_a_loss_of_ones_own_is_given_the_labels_and_not_their_logs():
    def on_the_log(label, margin):
        return margin - np.log(label), np.ones_like(margin)

    rows = grid_rows(300, Task("log_squared"))
    own, built_in = (
        BoostedTreesRegressor(objective="log_squared", n_trees=5, loss=loss)
        .fit(rows.features, rows.label)
        .predict(rows.features)
        for loss in (on_the_log, None)
    )
    assert_allclose(own, built_in, rtol=1e-5)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("objective", ["poisson", "tweedie"])
def test_tiny_rates_are_learnt_as_well_as_large_ones(engine, objective):
    X = np.random.default_rng(0).normal(size=(300, 3))
    rates = 1e-5 * np.exp(X[:, 0])
    model = BoostedTreesRegressor(engine=engine, objective=objective, n_trees=100, n_threads=1)
    assert model.fit(X, rates).score(X, rates) > 0.9
