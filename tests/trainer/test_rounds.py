"""How many trees a model gets: as asked, by early stopping, or on top of an earlier model."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.trainer.samples import (
    LOGISTIC,
    MIXED,
    SOFTMAX,
    SQUARED,
    fit,
    grid_rows,
    margins,
    mixed_rows,
    numbers,
)
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import DataError, ModelError
from tfx_boost.model.batch import Feature
from tfx_boost.model.prediction import predict_margins
from tfx_boost.trainer.boosting.rounds import run_rounds
from tfx_boost.trainer.curve import rounds_to_keep
from tfx_boost.trainer.preparation.data import prepare
from tfx_boost.trainer.resolved_settings import resolve_for
from tfx_boost.trainer.training import train, validate

STOPPING = {"n_trees": 300, "early_stopping": True, "learning_rate": 0.3, "patience": 7}


def test_n_trees_alone_gives_that_many_trees_on_all_rows():
    reports = []
    settings = TrainerSettings(n_trees=40)
    training = train(
        [grid_rows(200)], numbers(4), SQUARED, settings, on_round=lambda *r: reports.append(r)
    )
    assert training.ensemble.n_trees == 40
    assert training.ensemble.cover[0] == 200
    assert reports == [(done, 40) for done in range(1, 41)]


def test_early_stopping_holds_out_the_last_positions_and_cuts_at_the_best_round():
    rows = replace(grid_rows(1000), position=np.random.default_rng(0).random(1000))
    training = fit(rows, validation_share=0.25, **STOPPING)
    curve, held = training.curve, rows.take(np.flatnonzero(rows.position >= 0.75))
    assert training.ensemble.n_trees == curve.best_round == len(curve.validation) - 7
    assert np.mean((margins(training, held) - held.label) ** 2) == pytest.approx(
        min(curve.validation)
    )
    assert training.ensemble.cover[0] == len(rows) - len(held)


def test_positions_that_cannot_divide_the_rows_are_replaced():
    training = fit(replace(grid_rows(500), position=np.full(500, 0.3)), **STOPPING)
    assert 350 < training.ensemble.cover[0] < 450


def test_held_out_labels_teach_nothing_even_through_many_categories():
    rows, settings = mixed_rows(3000), TrainerSettings(n_trees=5)
    held_out = np.arange(3000) % 3 == 0
    spoilt = replace(rows, label=np.where(held_out, 99, rows.label))
    datas = [prepare([given], MIXED, SQUARED, settings) for given in (rows, spoilt)]
    one, other = (run_rounds(d, resolve_for(d, settings), [held_out])[1] for d in datas)
    assert validate(datas[0], settings, held_out).validation == one.validation
    assert one.train == other.train
    assert one.validation[-1] < one.validation[0] < other.validation[0]


@pytest.mark.parametrize("task", [SQUARED, LOGISTIC, SOFTMAX])
def test_continuing_equals_training_in_one_go(task):
    rows = grid_rows(800, task, missing=0.1)
    first = fit(rows, task, n_trees=4).ensemble
    continued, whole = fit(rows, task, n_trees=3, base=first), fit(rows, task, n_trees=7)
    assert continued.ensemble.n_trees == whole.ensemble.n_trees
    assert_allclose(margins(continued, rows), margins(whole, rows), atol=1e-6)


def test_old_trees_predict_as_before_with_new_categories_columns_and_a_lost_class():
    old = mixed_rows(1000, SOFTMAX)
    base = fit(old, SOFTMAX, MIXED, n_trees=4).ensemble
    new = mixed_rows(1000, SOFTMAX, seed=1)
    new = new.take(np.flatnonzero(new.label > 0))
    new.features[::3, 3] = 6
    expected = predict_margins(base, new.features)
    new = replace(new, features=np.column_stack([new.label, new.features[:, ::-1]]))
    features = [Feature("added"), MIXED[4], Feature("few", 7), *MIXED[2::-1]]
    settings = {"n_trees": 1, "learning_rate": 1e-12, "multiclass": "diagonal"}
    assert_allclose(
        margins(fit(new, SOFTMAX, features, base=base, **settings), new), expected, atol=1e-9
    )


def test_continuing_adds_nothing_if_nothing_helps():
    rows = grid_rows(500)
    base = fit(rows, n_trees=3).ensemble
    exact = replace(rows, label=predict_margins(base, rows.features)[:, 0])
    assert fit(exact, base=base).ensemble.n_trees == 3


@pytest.mark.parametrize(
    ("task", "features", "message"),
    [
        (LOGISTIC, MIXED, "squared model"),
        (SQUARED, [Feature("renamed"), *MIXED[1:]], "lost feature 'a'"),
        (SQUARED, [*MIXED[:3], Feature("few"), MIXED[4]], "had 6 categories"),
    ],
)
def test_a_model_that_does_not_fit_cannot_be_continued(task, features, message):
    base = fit(mixed_rows(500), features=MIXED, n_trees=3).ensemble
    with pytest.raises(ModelError, match=message):
        fit(mixed_rows(100, task), task, features, base=base)


def test_the_first_least_loss_ends_the_model_and_no_finite_one_is_an_error():
    assert rounds_to_keep([3.0, 1.0, 1.0, np.nan]) == 2
    with pytest.raises(DataError, match="not finite"):
        rounds_to_keep([np.nan, np.nan])
