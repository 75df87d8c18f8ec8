"""What training does when it is given no number of trees."""

import lightgbm
import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import load_diabetes
from sklearn.metrics import log_loss

from tests.trainer.samples import assert_same_model, fit, grid_rows, margins
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Task


def error(predicted, rows):
    return np.mean((predicted - rows.label) ** 2)


def test_the_defaults_beat_those_of_lightgbm_on_a_small_table():
    X, label = load_diabetes(return_X_y=True)
    rows, new = Batch(X[::2], label[::2]), Batch(X[1::2], label[1::2])
    theirs = lightgbm.LGBMRegressor(n_jobs=1, verbose=-1).fit(rows.features, rows.label)
    assert error(margins(fit(rows), new), new) < error(theirs.predict(new.features), new)


def test_the_chosen_settings_give_the_same_model_from_all_rows():
    rows = grid_rows(200)
    training = fit(rows)
    assert training.ensemble.cover[training.ensemble.tree_start[:-1]] == pytest.approx(200)
    assert training.curve.refitted_rounds == sum(it.n_trees for _, it in training.settings.models())
    assert_same_model(fit(rows, **training.settings.model_dump()).ensemble, training.ensemble)


def test_noise_gets_a_nearly_constant_model_and_an_interaction_deep_trees():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (1200, 5)) * 1.0
    noise = Batch(X, rng.normal(size=1200))
    assert margins(fit(noise), noise).std() < 0.08
    assert fit(Batch(X, X.sum(axis=1) % 2), learning_rate=0.5).settings.max_depth > 3


@pytest.mark.parametrize(
    "given",
    [
        {"max_depth": 2, "row_subsample": 1.0},
        {"max_leaves": 3, "min_samples_leaf": 1},
        {"growth": "layer", "batch_size": 50},
    ],
)
def test_what_the_user_sets_stays(given):
    given = {"learning_rate": 0.5, **given}
    settings = fit(grid_rows(100), **given).settings
    assert {name: getattr(settings, name) for name in given} == given
    assert settings.growth == given.get("growth", "leaf" if "max_leaves" in given else "depth")
    assert TrainerSettings(**settings.model_dump()) == settings


@pytest.mark.parametrize(("noise", "l2"), [(0, 0.1), (20, 1)])
def test_many_classes_get_a_small_l2_unless_they_overlap(noise, l2):
    rng = np.random.default_rng(0)
    label = np.arange(400) % 8.0
    rows = Batch(label[:, None] + noise * rng.normal(size=(400, 1)), label)
    assert fit(rows, Task("softmax", 8), validation_share=0.5, learning_rate=0.1).settings.l2 == l2


def test_an_interaction_among_useless_columns_is_learnt_as_well_as_by_lightgbm():
    X = np.random.default_rng(0).normal(size=(3000, 25))
    label = (X[:, 0] * X[:, 1] > X[:, 2]) * 1.0
    rows, new = Batch(X[:1000], label[:1000]), Batch(X[1000:], label[1000:])
    theirs = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(rows.features, rows.label)
    ours = expit(margins(fit(rows, Task("logistic"), validation_share=0.4), new))
    assert log_loss(new.label, ours) < log_loss(new.label, theirs.predict_proba(new.features))
