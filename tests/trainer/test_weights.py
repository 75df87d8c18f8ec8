"""Defaults do not depend on the scale of the weights, and their spread loses no row silently."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.trainer.samples import LOGISTIC, SQUARED, fit, grid_rows, margins, numbers
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.errors import DataError
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Task
from tfx_boost.trainer.tuning.search import tune

WEIGHT = np.random.default_rng(0).lognormal(size=400)
SCALES = [2.0**-40, 2.0**40]  # Powers of two round nothing, so no tie is broken another way.


@pytest.mark.parametrize("task", [SQUARED, LOGISTIC, Task("huber")], ids=lambda it: it.objective)
@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0.5},
        *({"n_trees": 10, "engine": it} for it in ("native", "xgboost", "lightgbm", "sklearn")),
    ],
    ids=str,
)
def test_weights_of_any_scale_give_one_model(task, settings):
    rows = grid_rows(400, task)
    expected, *others = (
        margins(fit(replace(rows, weight=scale * WEIGHT), task, n_threads=1, **settings), rows)
        for scale in (1, *SCALES)
    )
    for found in others:
        assert_allclose(found, expected, atol=1e-6)


def test_equal_class_weights_give_the_unweighted_model_with_many_classes_too():
    label = np.arange(400) % 8.0
    rows, task = Batch(label[:, None], label), Task("softmax", 8)
    settings = {"validation_share": 0.5, "learning_rate": 0.3, "n_threads": 1}
    weighted = fit(rows, task, class_weight=dict.fromkeys("01234567", 2.0**-20), **settings)
    assert_allclose(margins(weighted, rows), margins(fit(rows, task, **settings), rows), atol=1e-6)
    assert weighted.settings.l2 == 0.1 * 2.0**-20


def test_one_heavy_row_does_not_flatten_the_model_of_the_others():
    rows = grid_rows(400)
    training = fit(replace(rows, weight=np.where(np.arange(400), 1, 1e6)), n_trees=50)
    assert np.mean((margins(training, rows) - rows.label) ** 2) < 1


def test_the_tuners_usual_space_follows_the_weights():
    rows, tuner = grid_rows(400), TunerSettings(trials=3, folds=2)
    trainer = TrainerSettings(n_trees=10, n_threads=1)
    plain, light = (
        tune([replace(rows, weight=weight)], numbers(4), SQUARED, trainer, tuner).trials
        for weight in (None, np.full(400, 1e-6))
    )
    assert_allclose([it.score for it in light], [it.score for it in plain], rtol=0.03)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_forest_learns_the_classes_of_rows_whose_weights_have_decayed(n_classes):
    age = np.arange(3000.0)
    rows = Batch(age[:, None] // 100, age // 100 % n_classes, 0.98**age)
    task = LOGISTIC if n_classes == 2 else Task("softmax", n_classes)
    shares = margins(fit(rows, task, learner="random_forest", n_trees=5), rows)
    assert np.mean(shares.argmax(axis=1) == rows.label) == 1


@pytest.mark.parametrize(
    ("label", "weight", "learner", "message"),
    [
        ([0, 1, 5], [1, 1, 1e10], "boosting", r"largest weight, 1e\+10, is over .* of 400 of"),
        ([0.5, 1, -1e9], [1, 1, 1], "random_forest", r"largest label, 1e\+09, is over"),
        ([0, -1e-45, 0], [1, 1, 1], "boosting", "largest label is 1e-45, too small"),
    ],
)
def test_what_the_sums_would_round_away_is_refused(label, weight, learner, message):
    group = np.repeat([0, 1, 2], [200, 200, 1])
    rows = Batch(
        group[:, None] * 1.0, np.array(label, float)[group], np.array(weight, float)[group]
    )
    with pytest.raises(DataError, match=message):
        fit(rows, learner=learner, n_trees=2)
