"""Ranking and tuning on workers that threads stand in for, against one worker."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.trainer.samples import assert_same_model, cut, numbers, on_workers
from tests.trainer.test_link import linked, on_each
from tests.trainer.test_tuning import FEATURES, START, TASK, table
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Task
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.trainer.cluster import ALONE
from tfx_boost.trainer.losses.queries import WholeQueries
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.training import train
from tfx_boost.trainer.tuning import folds
from tfx_boost.trainer.tuning.cross_validation import CrossValidation
from tfx_boost.trainer.tuning.search import tune

FIRST_ROWS = [0, 93, 251, 251]


def on_shares(rows, work, first_rows=FIRST_ROWS):
    shares = cut(rows, first_rows[1:])
    return on_workers(first_rows, lambda cluster: work(shares[cluster.rank], cluster))


@given(st.lists(st.integers(0, 8), max_size=20), st.lists(st.integers(0, 20), max_size=3))
def test_a_worker_sees_all_rows_of_its_queries_and_no_others(group, bounds):
    group = np.array(group, np.int64)
    rows = Batch(np.empty((len(group), 0)), np.arange(len(group), dtype=float), group=group)

    def check(own, cluster):
        queries = WholeQueries(own.group, cluster)
        seen = queries.complete(own.label)
        assert seen.tolist() == np.flatnonzero(np.isin(group, own.group)).tolist()
        assert seen[queries.own].tolist() == own.label.tolist()

    on_shares(rows, check, [0, *sorted(bounds)])


@pytest.mark.parametrize("scattered", [False, True])
@pytest.mark.parametrize(
    "settings",
    [{"n_trees": 6, "early_stopping": True, "row_subsample": 0.7}, {"patience": 2, "max_depth": 2}],
)
def test_ranking_gives_the_model_and_the_curve_of_one_worker(scattered, settings):
    rng, task, settings = np.random.default_rng(0), Task("lambdarank"), TrainerSettings(**settings)
    X, group = rng.normal(size=(600, 3)), rng.integers(0, 60, 600)
    label = (X[:, 0] + rng.normal(size=600)).clip(0, 3).round()
    rows = Batch(X, label, group=group if scattered else np.sort(group))

    def fit(own, cluster):
        return train([own], numbers(3), task, settings, cluster=cluster)

    expected = fit(rows, ALONE)
    for training in on_shares(rows, fit):
        assert_same_model(training.ensemble, expected.ensemble)
        assert training.curve == expected.curve


@pytest.mark.parametrize("most_dealt", [10**6, 0])
@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_folds_are_those_of_one_worker(monkeypatch, most_dealt, by_time, grouped):
    monkeypatch.setattr(folds, "MOST_DEALT_ROWS", most_dealt)
    rng = np.random.default_rng(0)
    rows = replace(table(), weight=rng.integers(0, 3, 400).astype(float))
    rows = replace(rows, group=rng.integers(0, 50, 400)) if grouped else rows

    def held_out(own, cluster):
        targets = targets_of(own, cluster)
        made = folds.make_folds(targets, own.position, 3, stratified=True, by_time=by_time)
        return np.array([fold.held_out for fold in made])

    expected = held_out(rows, ALONE)
    assert np.array_equal(np.hstack(on_shares(rows, held_out)), expected)
    assert expected.sum(axis=0).max() == 1
    assert expected.sum(axis=1).min() > 60
    if grouped and not by_time:
        assert sum(len(set(rows.group[mask])) for mask in expected) == len(set(rows.group))
    if by_time and not grouped:
        assert rows.position[expected[0]].max() < rows.position[expected[1]].min()


def search(own, cluster, trainer=START, by_time=False, **tuner):
    if cluster.rank:
        return CrossValidation([own], FEATURES, TASK, trainer, 2, (), by_time, cluster).follow()
    tuner = TunerSettings(**{"trials": 5, "folds": 2} | tuner)
    tuning = tune([own], FEATURES, TASK, trainer, tuner, by_time=by_time, cluster=cluster)
    return tuning.model_dump(exclude={"trials": {"__all__": {"seconds"}}})


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"by_time": True},
        {"trainer": TrainerSettings(patience=2, n_threads=2), "trials": 2},
        {"learners": ["boosting", "random_forest"], "trials": 3},
    ],
)
def test_a_search_has_the_result_of_one_worker(options):
    found, *_ = on_shares(table(), lambda own, cluster: search(own, cluster, **options))
    assert found == search(table(), ALONE, **options)


@pytest.mark.parametrize("failing", [{0, 1}, {0}, {1}])
def test_a_failed_trial_is_skipped_only_if_it_failed_on_all_hosts(tmp_path, monkeypatch, failing):
    curve, shares = CrossValidation._curve, cut(table(), [200])

    def faulty(self, settings, *rest):
        if settings.max_depth == 2 and self._cluster.rank in failing:
            raise MemoryError
        return curve(self, settings, *rest)

    def work(link):
        cluster = replace(link.cluster, first_row=200 * link.cluster.rank)
        return search(shares[cluster.rank], cluster, space={"max_depth": [1, 2, 3]})

    monkeypatch.setattr(CrossValidation, "_curve", faulty)
    with linked(tmp_path, 2) as links:
        results = on_each(links, work)
    if len(failing) == 2:
        assert results[0]["notes"][-1] == "1 of the tuner's trials failed. The first: MemoryError"
    else:
        assert all(isinstance(result, WorkerError) for result in results)
        assert "MemoryError" in str(results[failing.pop()])
