"""The model depends on the seed, and not on threads, batches or workers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import DataError
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Task
from tfx_boost.trainer.cluster import ALONE
from tfx_boost.trainer.grower import allocation
from tfx_boost.trainer.preparation import rows as rows_module
from tfx_boost.trainer.training import train

CASES = {
    "depth": (LOGISTIC, {}),
    "sampled": (
        SQUARED,
        {"row_subsample": 0.6, "node_column_subsample": 0.4, "threshold_subsample": 0.2},
    ),
    "leaf": (Task("poisson"), {"max_leaves": 20, "column_subsample": 0.7}),
    "counted": (Task("huber"), {"min_samples_leaf": 300, "threshold_subsample": 0.5}),
    "layer": (SQUARED, {"growth": "layer", "batch_size": 2000, "n_batches_per_layer": 2}),
    "stopped": (Task("quantile"), {"early_stopping": True, "quantile": 0.8}),
    "per class": (Task("softmax", 4), {"class_weight": "balanced"}),
    "full": (SOFTMAX, {"multiclass": "full", "max_depth": 3}),
    "forest": (LOGISTIC, {"learner": "random_forest", "max_depth": 10}),
    "ranking": (Task("lambdarank"), {"early_stopping": True}),
    "automatic": (Task("huber"), {"n_trees": None, "learning_rate": 1.0, "patience": 1}),
}


@pytest.mark.parametrize("case", CASES)
def test_threads_batches_and_workers_give_the_same_bits(case):
    task, settings = CASES[case]
    rows = mixed_rows(70_000 if case == "depth" else 12_000, task)
    if case in ("depth", "stopped"):
        rows = replace(rows, weight=np.linspace(1, 2, len(rows)))
    settings = TrainerSettings(**{"n_trees": 3, "n_threads": 1, **settings})
    expected = train([rows], MIXED, task, settings)

    for n_threads in (2, 5):
        threaded = settings.model_copy(update={"n_threads": n_threads})
        training = train(cut(rows, [1, 1, 700, 9000]), MIXED, task, threaded)
        assert_same_model(training.ensemble, expected.ensemble)

    shards = [[shard] if len(shard) else [] for shard in cut(rows, [0, 1230])]
    for training in on_workers(
        [0, 0, 1230], lambda c: train(shards[c.rank], MIXED, task, settings, cluster=c)
    ):
        assert_same_model(training.ensemble, expected.ensemble)
        assert training.curve.best_round == expected.curve.best_round


def test_many_blocks_of_columns_and_few_kept_histograms_give_the_same_trees(monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 75)).astype(np.float32)
    rows = Batch(X, X[:, [0, 30, 74]].sum(axis=1, dtype=float))
    expected = fit(rows, n_trees=3, n_threads=1).ensemble
    assert {0, 30, 74} <= set(expected.feature[:7]) | set(expected.feature[7:15])
    monkeypatch.setattr(allocation, "_MOST_KEPT", 1)
    assert_same_model(fit(rows, n_trees=3, n_threads=7).ensemble, expected)


def test_another_seed_samples_other_rows():
    rows = mixed_rows(500)
    one, other = (fit(rows, n_trees=2, row_subsample=0.5, seed=seed) for seed in (1, 2))
    assert (margins(one, rows) != margins(other, rows)).any()


def test_a_stream_too_large_to_hold_is_read_twice(monkeypatch):
    rows, settings = mixed_rows(900), TrainerSettings(n_trees=2)
    expected = train([rows], MIXED, SQUARED, settings).ensemble
    monkeypatch.setattr(rows_module, "_HELD_BYTES", 20_000)
    assert_same_model(train(cut(rows, [300, 600]), MIXED, SQUARED, settings).ensemble, expected)
    with pytest.raises(DataError, match="changed between two passes"):
        train(iter(cut(rows, [300, 600])), numbers(5), SQUARED, settings)


@given(st.lists(st.floats(-1e30, 1e30, allow_subnormal=False), max_size=30), st.randoms())
def test_a_total_does_not_depend_on_the_order(values, random):
    total = ALONE.total(np.array(values))
    assert total == pytest.approx(sum(values), abs=1e-12 * sum(map(abs, values)))
    random.shuffle(values)
    assert ALONE.total(np.array(values)) == total
