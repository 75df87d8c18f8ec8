import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from pydantic import ValidationError
from sklearn.metrics import log_loss

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import Range, TunerSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.task import Task
from tfx_boost.trainer.preparation import data as training_data
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.training import train
from tfx_boost.trainer.tuning.cross_validation import CrossValidation
from tfx_boost.trainer.tuning.folds import make_folds
from tfx_boost.trainer.tuning.learners import candidates
from tfx_boost.trainer.tuning.proposals import propose
from tfx_boost.trainer.tuning.result import Trial, Tuning, apply_overrides
from tfx_boost.trainer.tuning.search import reused, tune
from tfx_boost.trainer.tuning.space import SearchSpace

FEATURES = tuple(Feature(name) for name in "abc")
TASK = Task("logistic", 2)
START = TrainerSettings(n_trees=12, max_depth=1, learning_rate=0.05, n_threads=1)


def table(seed=0, n_rows=400):
    rng = np.random.default_rng(seed)
    X = rng.integers(-4, 5, size=(n_rows, 3)).astype(float)
    label = X[:, 0] * X[:, 1] / 2 + X[:, 2] / 2 + rng.logistic(size=n_rows) > 0
    return Batch(X, label.astype(float), position=rng.random(n_rows))


def tuned(trainer=START, rows=None, options=None, **tuner):
    tuner = TunerSettings(**{"trials": 6, "folds": 2} | tuner)
    return tune([rows or table()], FEATURES, TASK, trainer, tuner, **options or {})


def folds_of(rows, n_folds, stratified=True, by_time=False):
    return make_folds(
        targets_of(rows), rows.position, n_folds, stratified=stratified, by_time=by_time
    )


def held_out_loss(rows, held_out, settings):
    model = train([rows], FEATURES, TASK, settings).ensemble
    chances = apply_link(model.link, predict_margins(model, held_out.features))
    return log_loss(
        held_out.label, chances.clip(1e-6, 1 - 1e-6)[:, 1], sample_weight=held_out.weight
    )


def test_tuning_starts_from_the_trainer_section_and_improves_on_fresh_rows():
    tuning = Tuning.model_validate_json(tuned(trials=8).model_dump_json())
    first, scores = tuning.trials[0], [trial.score for trial in tuning.trials]
    assert (first.settings["max_depth"], first.settings["learning_rate"], first.n_trees) == (
        1,
        0.05,
        12,
    )
    assert scores[tuning.best] == min(scores) < scores[0]
    best = apply_overrides(START, tuning.hyperparameters()["values"])
    assert (best.n_trees, best.early_stopping) == (tuning.trials[tuning.best].n_trees, False)
    fresh = table(1, 2000)
    assert held_out_loss(table(), fresh, best) < held_out_loss(table(), fresh, START) - 0.05
    assert {profile.parameter for profile in tuning.surrogate} == first.settings.keys()


def test_a_space_of_only_worse_settings_keeps_the_first_trial():
    tuning = tuned(space={"learning_rate": {"low": 1e-6, "high": 1e-4, "log": True}}, trials=4)
    best = apply_overrides(START, tuning.best_settings)
    assert (tuning.best, best.learning_rate, best.n_trees) == (0, 0.05, 12)


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        {"engine": "native", "min_samples_leaf": 4},  # Its default follows the number of rows.
        {"engine": "xgboost"},
        {"engine": "lightgbm"},
        {"engine": "sklearn"},
        {"engine": "sklearn", "learner": "random_forest"},
    ],
)
def test_a_score_is_the_loss_of_models_trained_on_each_fold_alone(values, by_time):
    rows = dataclasses.replace(table(), weight=np.random.default_rng(0).integers(1, 4, 400) * 1.0)
    settings = TrainerSettings(n_trees=6, max_depth=2, n_threads=2, **values)
    score, by_fold, _ = CrossValidation([rows], FEATURES, TASK, settings, 3, (), by_time).score(
        settings
    )
    parts = [
        [rows.take(np.flatnonzero(mask)) for mask in (fold.fitted, fold.held_out)]
        for fold in folds_of(rows, 3, by_time=by_time)
    ]
    expected = [held_out_loss(fitted, held_out, settings) for fitted, held_out in parts]
    assert_allclose(by_fold, expected, rtol=2e-3)
    weights = [held_out.weight.sum() for _, held_out in parts]
    assert score == pytest.approx(np.average(expected, weights=weights), rel=2e-3)


def test_early_stopping_finds_the_number_of_trees():
    trainer = TrainerSettings(n_trees=500, learning_rate=0.5, n_threads=1)
    first, second = tuned(trainer, space={"l2": [2]}).trials
    assert first.n_trees == 500
    assert second.n_trees < 50
    assert second.score < first.score


def test_the_rows_are_binned_once(monkeypatch):
    calls, bin_rows = [], training_data.bin_rows
    monkeypatch.setattr(training_data, "bin_rows", lambda *args: calls.append(1) or bin_rows(*args))
    assert len(tuned(trials=3).trials) == 3
    assert len(calls) == 1


@pytest.mark.parametrize("method", ["bayesian", "random"])
def test_no_setting_is_tried_twice_and_a_small_space_is_used_up(method):
    space = {"max_depth": {"low": 1, "high": 4}, "center_bias": [True, False]}
    tuning = tuned(space=space, trials=30, method=method)
    tried = sorted(tuple(trial.settings.values()) for trial in tuning.trials)
    assert tried == [(depth, flag) for depth in (1, 2, 3, 4) for flag in (False, True)]
    assert "every setting" in tuning.notes[0]


def test_a_setting_that_a_growth_ignores_makes_no_new_trial():
    tuning = tuned(space={"growth": ["depth", "leaf"], "max_leaves": [3, 5]}, trials=9)
    assert [trial.error for trial in tuning.trials] == [None] * 3


def test_failed_and_nan_trials_are_recorded_and_never_chosen(monkeypatch):
    score = CrossValidation.score

    def faulty(self, settings):
        if settings.max_depth == 3:
            raise FloatingPointError("overflow")
        return (np.nan, [], 1) if settings.max_depth == 4 else score(self, settings)

    monkeypatch.setattr(CrossValidation, "score", faulty)
    tuning = tuned(space={"max_depth": {"low": 1, "high": 6}})
    errors = {t.settings["max_depth"]: t.error for t in tuning.trials if t.score is None}
    assert errors == {3: "overflow", 4: "The loss was nan."}
    assert len(tuning.trials) == 6
    assert tuning.trials[tuning.best].score is not None


def test_a_search_in_which_every_trial_fails_says_why():
    with pytest.raises(ConfigError, match=r"Every trial.*l1"):
        tuned(TrainerSettings(engine="sklearn", l1=1), trials=2)


def test_an_interrupted_search_resumes_and_ends_as_an_unbroken_one(tmp_path):
    def interrupt(done, _):
        if done == 4:
            raise KeyboardInterrupt

    journal, done = {"journal": tmp_path / "journal"}, []
    with pytest.raises(KeyboardInterrupt):
        tuned(options=journal | {"on_trial": interrupt})
    resumed = tuned(options=journal | {"on_trial": lambda number, _: done.append(number)})
    assert done == [5, 6]
    unbroken = tuned()
    assert [(t.settings, t.score) for t in resumed.trials] == [
        (t.settings, t.score) for t in unbroken.trials
    ]
    assert resumed.best_settings == unbroken.best_settings


def test_a_journal_of_other_rows_or_a_damaged_one_is_not_resumed(tmp_path):
    options = {"journal": tmp_path / "journal"}
    tuned(options=options, trials=1)
    assert "resumed" in tuned(options=options, trials=1).notes[0]
    assert not tuned(rows=table(1), options=options, trials=1).notes
    options["journal"].write_text('{"key":')
    assert not tuned(rows=table(1), options=options, trials=1).notes


def test_the_time_budget_ends_the_search_after_the_first_trial_at_the_earliest():
    tuning = tuned(minutes=1e-9)
    assert len(tuning.trials) == 1
    assert "time ran out" in tuning.notes[0]


def test_the_best_settings_are_reused_until_it_is_time_or_a_setting_changes():
    previous, reuses, tuner = None, [], TunerSettings(trials=1, folds=2, every=3)
    for seed in range(4):
        previous = reused(previous, FEATURES, TASK, START, tuner)
        previous = previous or tuned(rows=table(seed), trials=1, every=3)
        reuses.append(previous.n_reuses)
    assert reuses == [0, 1, 2, 0]
    changed = START.model_copy(update={"l1": 1.0})
    assert reused(previous, FEATURES, TASK, changed, tuner) is None


@pytest.mark.parametrize(
    "other",
    [
        "random_forest",
        {"engine": "lightgbm", "space": {"engine_options.extra_trees": [True, False]}},
    ],
)
def test_the_search_chooses_among_learners(other):
    tuning = tuned(learners=["boosting", other], space={"l2": [10, 100]}, trials=5)
    assert not any(trial.error for trial in tuning.trials)
    best = apply_overrides(START, tuning.best_settings)
    assert (best.learner, best.engine) != ("boosting", "native")
    assert held_out_loss(table(), table(1), best) < held_out_loss(table(), table(1), START)


@pytest.mark.parametrize("engine", ["xgboost", "lightgbm", "sklearn"])
def test_each_engine_takes_all_of_its_usual_space(engine):
    tuning = tuned(START.model_copy(update={"engine": engine}), trials=3)
    assert [trial.error for trial in tuning.trials] == [None] * 3
    best = apply_overrides(START.model_copy(update={"engine": engine}), tuning.best_settings)
    assert held_out_loss(table(), table(1), best) < np.log(2)


def test_the_gaussian_process_gets_closer_to_a_known_minimum_than_random_search():
    shares = ("row_subsample", "column_subsample", "node_column_subsample")

    def least_found(method):
        tuner = TunerSettings(
            method=method, space={name: {"low": 0.1, "high": 1} for name in shares}
        )
        kinds, trials = candidates(START, tuner), []
        for _ in range(16):
            values = propose(kinds, trials, tuner)
            distance = np.subtract(list(values.values()), [0.3, 0.8, 0.5])
            trials.append(Trial(settings=values, score=distance @ distance))
        return min(trial.score for trial in trials)

    assert least_found("bayesian") < 0.01 < least_found("random")


@given(st.lists(st.floats(0, 1), min_size=6, max_size=6))
def test_every_point_of_the_space_is_a_setting_within_the_ranges(point):
    space = SearchSpace(
        {
            "max_leaves": Range(low=2, high=500, log=True),
            "l2": Range(low=0.0012345, high=98.765, log=True),
            "l1": Range(low=1000, high=1000.5),
            "growth": Range(choices=["depth", "leaf", None]),
        }
    )
    values = space.values(np.array(point))
    assert space.holds(values)
    assert isinstance(values["max_leaves"], int)
    assert space.values(space.point(values)) == values


def test_folds_share_out_a_rare_class_and_keep_equal_positions_together():
    position = np.repeat(np.random.default_rng(0).random(200), 2)
    rows = Batch(np.zeros((400, 1)), 1.0 * np.isin(np.arange(400), [1, 3, 5, 7]), position=position)
    masks = np.array([fold.held_out for fold in folds_of(rows, 4)])
    assert (masks.sum(axis=0) == 1).all()
    assert (masks[:, ::2] == masks[:, 1::2]).all()
    assert (masks @ rows.label).tolist() == [1] * 4
    assert masks.sum(axis=1).tolist() == [100] * 4


def test_folds_keep_groups_whole():
    rows = dataclasses.replace(table(), group=np.arange(400) % 13)
    for fold in folds_of(rows, 4):
        assert not set(rows.group[fold.held_out]) & set(rows.group[fold.fitted])


def test_folds_by_time_never_learn_from_the_future():
    rows = table()
    folds = folds_of(rows, 3, by_time=True)
    assert [(fold.fitted.sum(), fold.held_out.sum()) for fold in folds] == [
        (100, 100),
        (200, 100),
        (300, 100),
    ]
    assert all(rows.position[f.fitted].max() < rows.position[f.held_out].min() for f in folds)


def test_too_few_rows_for_the_folds_are_refused():
    with pytest.raises(DataError, match="there are 3"):
        folds_of(table(n_rows=3), 4)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"max_dept": [1]}, "Did you mean 'max_depth'"),
        ({"max_bins": [16]}, "cannot be tuned"),
        ({"max_depth": {"low": 0, "high": 3}}, "max_depth cannot be 0"),
        ({"max_depth": {"low": 1.5, "high": 3}}, "max_depth cannot be 1.5"),
        ({"growth": ["deep"]}, "growth cannot be 'deep'"),
        ({"l2": {"low": 3, "high": 1}}, "greater high"),
        ({"l2": {"low": 0, "high": 1, "log": True}}, "above 0"),
        ({"l2": []}, "list of choices"),
    ],
)
def test_a_faulty_space_is_refused_with_its_cause(space, message):
    with pytest.raises(ValidationError, match=message):
        TunerSettings(space=space)


def test_with_no_settings_the_first_trial_is_what_the_trainer_would_choose():
    trainer = TrainerSettings(n_threads=1)
    best = apply_overrides(trainer, tuned(trainer, trials=1).best_settings)
    models = [train([table()], FEATURES, TASK, settings).ensemble for settings in (trainer, best)]
    assert_allclose(*(predict_margins(model, table().features) for model in models))


@pytest.mark.parametrize(("leads", "best"), [([0.3, -0.1, 0.0], 0), ([0.06, 0.07, 0.07], 1)])
def test_a_trial_replaces_the_default_model_only_with_a_lead_beyond_noise(leads, best, monkeypatch):
    scores = iter([np.ones(3), 1 - np.array(leads)])
    monkeypatch.setattr(
        CrossValidation, "score", lambda *_: ((own := next(scores)).mean(), own.tolist(), 5)
    )
    assert tuned(TrainerSettings(n_threads=1, learning_rate=0.5), trials=2).best == best


def test_a_blend_is_scored_as_its_one_model_would_be():
    rows, blend = table(), [{"weight": 0.6, "max_depth": 1}, {"weight": 0.5, "n_trees": 9}]
    settings = TrainerSettings(n_trees=6, max_depth=2, min_samples_leaf=4, blend=blend)
    _, by_fold, n_trees = CrossValidation([rows], FEATURES, TASK, settings, 3).score(settings)
    parts = [(np.flatnonzero(it.fitted), np.flatnonzero(it.held_out)) for it in folds_of(rows, 3)]
    expected = [held_out_loss(rows.take(a), rows.take(b), settings) for a, b in parts]
    assert_allclose(by_fold, expected, rtol=2e-3)
    assert n_trees == 6


def test_the_last_trial_of_the_usual_space_repeats_the_best_more_slowly():
    *searched, last = tuned(trials=10, method="random").trials[1:]
    best = min(searched, key=lambda trial: trial.score).settings
    assert last.settings == pytest.approx(
        best | {"learning_rate": best["learning_rate"] / 3}, abs=1e-4
    )


def test_a_result_that_0_2_0_stored_still_opens():
    stored = '{"metric": "log_loss", "trials": [], "best": 0, "best_settings": {}, "question": "a"}'
    assert Tuning.model_validate_json(stored).fingerprint == "a"
