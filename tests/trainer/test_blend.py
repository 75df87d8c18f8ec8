"""Blends and additive starts, against the models that they are made of and scikit-learn's."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

from tests.trainer.samples import (
    LOGISTIC,
    MIXED,
    SOFTMAX,
    SQUARED,
    assert_same_model,
    cut,
    fit,
    margins,
    mixed_rows,
    numbers,
    on_workers,
)
from tfx_boost import BoostedTreesRegressor
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.importance import gain_importance
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.task import Task
from tfx_boost.model.tree_shap import tree_shap
from tfx_boost.trainer.additive import fitting
from tfx_boost.trainer.additive.trees import additive_trees
from tfx_boost.trainer.preparation.data import prepare
from tfx_boost.trainer.resolved_settings import resolve_for
from tfx_boost.trainer.training import train

BLEND = [
    {"weight": 0.7, "additive_start": 0.5},
    {"weight": 0.4, "max_leaves": 5, "n_trees": 3, "learning_rate": 0.3},
]


def additive_fit(rows, features, task, **settings):
    settings = TrainerSettings(**settings)
    data = prepare([rows], features, task, settings)
    return fitting.fit_additive(data, resolve_for(data, settings)), data


@pytest.mark.parametrize("task", [SQUARED, LOGISTIC, Task("poisson")], ids=lambda it: it.objective)
def test_the_additive_fit_of_categories_is_scikit_learns_ridge_fit(task, monkeypatch):
    monkeypatch.setattr(fitting, "_SETTLED", 1e-12)
    monkeypatch.setattr(fitting, "_ROUNDING_LOSS", 0)
    rows = mixed_rows(500, task)
    codes = np.column_stack([np.digitize(rows.features[:, at], [-1, 0, 1]) for at in (0, 1)])
    features = [Feature("a", 4), Feature("b", 4)]
    additive, data = additive_fit(Batch(codes * 1.0, rows.label), features, task, additive_l2=9)
    ours = additive.margins()[0] + data.objective.over(data.targets).best_constant()

    mean = rows.label.mean()
    peer = {
        "squared": Ridge(9),
        "logistic": LogisticRegression(C=1 / (9 * mean * (1 - mean)), tol=1e-9),
        "poisson": PoissonRegressor(alpha=9 * mean / 500, tol=1e-9),
    }[task.objective]
    one_hot = np.eye(4)[codes].reshape(500, 8)
    peer.fit(one_hot, rows.label)
    assert_allclose(ours, one_hot @ peer.coef_.ravel() + peer.intercept_, atol=1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_the_additive_trees_give_each_row_the_margins_that_boosting_started_from(seed):
    task = [SQUARED, LOGISTIC, SOFTMAX][seed % 3]
    rows = mixed_rows(60 * 2**seed, task, seed)
    rows.features[::7, 0], rows.features[:, 1] = [np.inf, -1e300][seed % 2], rows.features[:, 1] > 0
    additive, data = additive_fit(rows, MIXED, task, additive_l2=2)
    trees = additive_trees(additive, data)
    assert np.ptp(additive.margins()) > 0.5
    assert_allclose(predict_margins(trees, rows.features).T, additive.margins(), atol=1e-12)
    assert_allclose(trees.cover[trees.tree_start[:-1]], len(rows))


@pytest.mark.parametrize("task", [SQUARED, SOFTMAX], ids=lambda it: it.objective)
def test_a_blend_is_the_weighted_sum_of_its_models_with_exact_shap(task):
    rows = mixed_rows(400, task)
    blended = fit(rows, task, MIXED, n_trees=5, blend=BLEND)
    first = fit(rows, task, MIXED, n_trees=5, additive_start=0.5)
    second = fit(rows, task, MIXED, n_trees=3, max_leaves=5, learning_rate=0.3)
    constant = second.ensemble.base_margin
    expected = 0.7 * margins(first, rows) + 0.4 * margins(second, rows) - 0.1 * constant
    assert_allclose(margins(blended, rows), expected, atol=1e-12)
    values, base = tree_shap(blended.ensemble, rows.features)
    assert_allclose((values.sum(axis=1) + base).squeeze(), expected, atol=1e-10)
    again = fit(rows, task, MIXED, **blended.settings.model_dump())
    assert_same_model(again.ensemble, blended.ensemble)


def test_a_blend_continues_a_model_without_weighting_its_trees():
    rows = mixed_rows(400)
    base = fit(rows, SQUARED, MIXED, n_trees=4)
    continued = fit(rows, SQUARED, MIXED, n_trees=5, blend=BLEND, base=base.ensemble)
    old = len(base.ensemble.value)
    assert (continued.ensemble.value[:old] == base.ensemble.value).all()
    errors = [np.std(margins(it, rows) - rows.label) for it in (continued, base)]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize("task", [LOGISTIC, SOFTMAX, Task("gamma")], ids=lambda it: it.objective)
def test_the_default_model_is_the_same_on_any_workers_and_from_its_settings(task):
    rows = replace(mixed_rows(300, task), weight=np.linspace(1, 2, 300))
    settings = TrainerSettings(validation_share=0.5, patience=3, n_threads=1)
    expected = train([rows], MIXED, task, settings)
    assert expected.settings.additive_l2
    shards = [[shard] if len(shard) else [] for shard in cut(rows, [0, 123])]
    for training in on_workers(
        [0, 0, 123], lambda it: train(shards[it.rank], MIXED, task, settings, cluster=it)
    ):
        assert_same_model(training.ensemble, expected.ensemble)
    again = TrainerSettings.model_validate_json(expected.settings.model_dump_json())
    assert_same_model(train([rows], MIXED, task, again).ensemble, expected.ensemble)


@pytest.mark.parametrize("settings", [{}, {"n_trees": 5, "additive_start": 1.0}])
def test_monotone_holds_against_a_wavy_label(settings):
    rng = np.random.default_rng(0)
    X = rng.uniform(-3, 3, (400, 2))
    rows = Batch(X, X[:, 0] + 2 * np.sin(3 * X[:, 0]) + X[:, 1] + rng.normal(size=400))
    model = fit(rows, monotone={"x0": 1, "x1": -1}, validation_share=0.5, **settings)
    grid = np.stack(np.meshgrid(*[np.linspace(-4, 4, 90)] * 2, indexing="ij"), axis=-1)
    surface = predict_margins(model.ensemble, grid.reshape(-1, 2)).reshape(90, 90)
    assert np.diff(surface, axis=0).min() > -1e-12
    assert np.diff(surface, axis=1).max() < 1e-12
    assert np.ptp(surface) > 3


def test_the_default_model_follows_slopes_and_credits_their_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 10))
    signal = X @ np.linspace(3, 0, 10)
    model = fit(Batch(X[:300], signal[:300] + rng.normal(size=300)), features=numbers(10))
    assert np.std(predict_margins(model.ensemble, X[300:])[:, 0] - signal[300:]) < 0.8
    truth = np.linspace(3, 0, 10) ** 2
    assert_allclose(gain_importance(model.ensemble), truth / truth.sum(), atol=0.06)


def test_a_bound_on_the_trees_holds_for_every_tree_of_the_default_model():
    model = fit(mixed_rows(200), SQUARED, MIXED, max_depth=2, validation_share=0.5).ensemble
    assert len(list(model.levels())) == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"blend": [{"weight": 1}]}, "needs n_trees"),
        ({"n_trees": 2, "blend": [{"weight": -1}]}, "weight above 0"),
        ({"n_trees": 2, "blend": [{"weight": 1, "max_bins": 3}]}, "cannot vary 'max_bins'"),
        ({"n_trees": 2, "blend": [{"weight": 1, "max_depth": 0}]}, "blend: max_depth"),
        ({"n_trees": 2, "blend": [{"weight": 1}], "engine": "lightgbm"}, "does not support blend"),
        ({"additive_start": 1, "learner": "random_forest"}, "is for boosting"),
        ({"additive_start": 1, "objective": "quantile"}, "cannot be used with 'quantile'"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    rows = mixed_rows(60)
    with pytest.raises(ConfigError, match=message):
        BoostedTreesRegressor(**settings).fit(rows.features, rows.label)
