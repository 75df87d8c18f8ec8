"""Fixed-point sums and one-byte bins must cost no accuracy on awkward data."""

from dataclasses import replace

import numpy as np
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from tests.trainer.samples import LOGISTIC, SOFTMAX, fit, grid_rows, margins
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task

SHARED = {"max_depth": 5, "learning_rate": 0.3, "min_child_weight": 0}


def xgboost_margins(rows, n_trees, objective="reg:squarederror", l2=0.0, base=0.0):
    table = xgboost.DMatrix(rows.features, rows.label, weight=rows.weight, nthread=1)
    settings = {"objective": objective, "lambda": l2, "base_score": base, "nthread": 1, **SHARED}
    return xgboost.train(settings, table, n_trees).predict(table)


def test_small_labels_are_fitted_beside_labels_a_million_times_larger():
    rows = grid_rows(30_000)
    is_wild = rows.features[:, 3] == 19
    rows.label[is_wild] *= 1e6
    ours = margins(fit(rows, n_trees=20, l2=0, center_bias=False, **SHARED), rows)
    errors = [np.mean((m - rows.label)[~is_wild] ** 2) for m in (ours, xgboost_margins(rows, 20))]
    assert errors[0] == pytest.approx(errors[1], rel=0.01)
    assert errors[0] < 1.1


def test_light_rows_are_fitted_beside_rows_a_million_times_heavier():
    rows = grid_rows(30_000)
    is_light = rows.features[:, 3] < 2
    rows.label[is_light] = 5 - rows.label[is_light]
    rows = replace(rows, weight=np.where(is_light, 1, 1e6))
    ours = margins(fit(rows, n_trees=40, l2=0, center_bias=False, **SHARED), rows)
    errors = [np.mean((m - rows.label)[is_light] ** 2) for m in (ours, xgboost_margins(rows, 40))]
    assert errors[0] == pytest.approx(errors[1], rel=0.05)


def test_one_positive_in_a_thousand():
    rows, rng = grid_rows(100_000), np.random.default_rng(0)
    chance = 0.001 * np.exp(rows.features[:, 0] / 4) / np.exp(rows.features[:, 0] / 4).mean()
    rows = replace(rows, label=(rng.random(len(rows)) < chance) * 1.0)
    training = fit(rows, LOGISTIC, n_trees=10, l2=1, **SHARED)
    theirs = xgboost_margins(rows, 10, "binary:logitraw", 1, training.ensemble.base_margin[0])
    losses = [log_loss(rows.label, 1 / (1 + np.exp(-m))) for m in (margins(training, rows), theirs)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


@pytest.mark.parametrize("effect", [0.0, 1.0])
def test_fifty_thousand_categories_are_learnt_if_they_matter_and_ignored_if_not(effect):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 50_000, 350_000), rng.normal(size=350_000)])
    truth = effect * rng.normal(size=50_000)[X[:, 0].astype(int)] + X[:, 1]
    rows = Batch(X, truth + rng.normal(size=len(X)))
    fitted, new = rows.take(np.arange(300_000)), rows.take(np.arange(300_000, 350_000))
    features = [Feature("id", 50_000), Feature("x")]
    training = fit(fitted, features=features, n_trees=12, max_depth=4, learning_rate=0.4)
    # The best estimate of an effect from its six or so labels has an error of 0.28.
    assert np.mean((margins(training, new) - truth[300_000:]) ** 2) < 0.01 + 0.29 * effect


def test_labels_far_from_zero_keep_their_detail():
    rows = grid_rows(1000)
    shifted = fit(replace(rows, label=rows.label + 1e12), n_trees=3, max_depth=2)
    expected = margins(fit(rows, n_trees=3, max_depth=2), rows)
    assert_allclose(margins(shifted, rows) - 1e12, expected, atol=2e-3)


@pytest.mark.parametrize("objective", ["squared", "absolute", "huber", "poisson"])
@pytest.mark.parametrize("settings", [{}, {"n_trees": 2, "growth": "layer", "row_subsample": 0.1}])
@pytest.mark.parametrize("column", [[1.0], [np.nan] * 90, [2.0] * 90, [-np.inf, 0, np.inf] * 30])
def test_a_constant_label_is_predicted_whatever_the_column(objective, settings, column):
    rows = Batch(np.c_[column], np.full(len(column), 7.0))
    expected = np.log(7) if objective == "poisson" else 7
    assert_allclose(margins(fit(rows, Task(objective), **settings), rows), expected, rtol=1e-6)


@pytest.mark.parametrize("multiclass", ["per_class", "diagonal", "full"])
def test_separable_and_absent_classes_give_finite_margins_without_a_penalty(multiclass):
    rows = Batch(np.arange(60.0)[:, None], np.arange(60) // 30 * 2.0)
    settings = {"learning_rate": 1, "l2": 0, "min_child_weight": 0, "multiclass": multiclass}
    found = margins(fit(rows, SOFTMAX, n_trees=100, **settings), rows)
    assert np.isfinite(found).all()
    assert (found.argmax(axis=1) == rows.label).all()
