"""Defaults do not depend on the scale of the weights."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.trainer.samples import LOGISTIC, SQUARED, fit, grid_rows, margins, numbers
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import TunerSettings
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
