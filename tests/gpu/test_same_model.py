"""A GPU gives the CPU's model, bit for bit: tiny on the simulator, and at real sizes on a card."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.trainer.samples import (
    LOGISTIC,
    MIXED,
    SOFTMAX,
    SQUARED,
    assert_same_model,
    cut,
    fit,
    labels_for,
    mixed_rows,
    numbers,
    on_workers,
)
from tests.trainer.test_checkpoints import interrupted, rounds_of
from tfx_boost import BoostedTreesClassifier
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import DataError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task
from tfx_boost.trainer.boosting import gradients
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.gpu import histograms, margins
from tfx_boost.trainer.gpu.compiling import SIMULATED
from tfx_boost.trainer.training import train


def sized(simulated, on_a_card):
    return simulated if SIMULATED else on_a_card


ROWS = sized(120, 300_000)
USUAL = {"n_trees": sized(2, 6), "max_depth": sized(2, 7), "max_bins": sized(12, 255)}
ONE_ROUND = {"n_trees": sized(1, 4)}
PRUNED = {"pruning": "post", "min_loss_reduction": sized(12, 40), "max_depth": sized(3, 7)}


def asymmetric(label, margin):
    factor = np.where(margin < label, 3.0, 1.0)
    return factor * (margin - label), factor


CASES = {
    "depth": (LOGISTIC, {"max_depth": sized(3, 9)}),
    "leaf": (Task("poisson"), {"max_leaves": sized(4, 70), "max_depth": None, "l1": 0.5}),
    "layer": (SQUARED, {"growth": "layer", "batch_size": ROWS // 2, **PRUNED, **ONE_ROUND}),
    "layer, per class": (SOFTMAX, {"growth": "layer", "multiclass": "per_class", **ONE_ROUND}),
    "sampled": (
        Task("huber"),
        {"row_subsample": 0.6, "node_column_subsample": 0.5, "threshold_subsample": 0.3},
    ),
    "per class": (SOFTMAX, {"class_weight": "balanced", "column_subsample": 0.6, **ONE_ROUND}),
    "diagonal": (Task("softmax", sized(3, 26)), {"multiclass": "diagonal", **ONE_ROUND}),
    "full": (SOFTMAX, {"multiclass": "full", **ONE_ROUND}),
    "monotone": (Task("tweedie"), {"monotone": {"a": 1, "b": -1}}),
    "counted": (Task("huber"), {"min_samples_leaf": ROWS // 6, "row_subsample": 0.9}),
    "counted classes": (SOFTMAX, {"min_samples_leaf": ROWS // 6, "max_leaves": 3, **ONE_ROUND}),
    "gamma": (Task("gamma"), ONE_ROUND),
    "logs": (Task("log_squared"), {"early_stopping": True}),
    "pruned": (SQUARED, PRUNED | ONE_ROUND),
    "stopped": (Task("quantile"), {"early_stopping": True, "quantile": 0.8}),
    "stopped classes": (SOFTMAX, {"early_stopping": True, "max_depth": sized(1, 5)}),
    "forest": (LOGISTIC, {"learner": "random_forest", "max_depth": sized(2, 14)}),
    "ranking": (Task("lambdarank"), {"early_stopping": True}),
    "own loss": (SQUARED, {"loss": "tests.gpu.test_same_model.asymmetric"}),
}


def assert_devices_agree(rows, task, features=None, **settings):
    expected, training = (fit(rows, task, features, device=d, **settings) for d in ("cpu", "cuda"))
    assert_same_model(training.ensemble, expected.ensemble)
    assert training.curve == expected.curve
    return training.ensemble


@pytest.fixture(autouse=SIMULATED)
def tiny_limits(monkeypatch):
    """So that a few rows take the paths that many do on a card."""
    monkeypatch.setattr(gradients, "_LEAST_NARROW_ROWS", 100)
    monkeypatch.setattr(margins, "_SHARED_NODES", 4)
    for name, value in {"_SPILL_ROWS": 50, "_SPILL_BITS": 19, "_JOB_ROWS": 8}.items():
        monkeypatch.setattr(histograms, name, value)
    monkeypatch.setattr(histograms, "_LEAST_SHARE", 16)


@pytest.mark.parametrize("case", CASES)
def test_every_way_to_train(case):
    task, settings = CASES[case]
    rows = mixed_rows(ROWS, task)
    if case in ("leaf", "stopped", "stopped classes", "diagonal", "counted classes"):
        rows = replace(rows, weight=np.arange(ROWS) % 7 * 0.3)
    if case == "leaf":
        rows = replace(rows, offset=np.linspace(-1, 1, ROWS))
    model = assert_devices_agree(rows, task, MIXED, **USUAL | settings)
    assert len(model.feature) > model.n_trees


@pytest.mark.parametrize("seed", range(sized(4, 60)))
def test_random_tables_and_settings(seed):
    rng = np.random.default_rng(seed)

    def one_of(*values):
        return values[rng.integers(len(values))]

    n_rows = int(2 ** rng.uniform(1, sized(6, 17)))
    sizes = [one_of(0, 0, 0, 2, 9, sized(20, 700)) for _ in range(rng.integers(1, sized(5, 80)))]
    X = np.column_stack(
        [
            rng.integers(0, size, n_rows) if size else rng.normal(size=n_rows).round(one_of(0, 9))
            for size in sizes
        ]
    ).astype(float)
    task = one_of(SQUARED, LOGISTIC, SOFTMAX, Task("absolute"), Task("poisson"))
    label = labels_for(task, np.sin(X[:, :5]).sum(axis=1), rng)
    X[rng.random(X.shape) < one_of(0, 0.3)] = np.nan
    rows = Batch(X, label, weight=one_of(None, None, rng.lognormal(0, 4, n_rows)))
    settings = {
        "n_trees": sized(1, 3),
        "max_depth": int(rng.integers(1, sized(4, 11))),
        "max_bins": int(rng.integers(2, sized(12, 256))),
        "growth": one_of("depth", "leaf", "layer"),
        "multiclass": one_of("per_class", "diagonal", "full"),
        "pruning": one_of("pre", "post", "none"),
        "l2": one_of(0, 1),
        "min_samples_leaf": one_of(1, 1, 5),
        "row_subsample": one_of(1, 0.5),
        "node_column_subsample": one_of(1, 0.5),
        "threshold_subsample": one_of(1, 0.3),
    }
    features = [Feature(f"x{index}", size) for index, size in enumerate(sizes)]
    assert_devices_agree(rows, task, features, **settings)


@pytest.mark.parametrize("n_columns", sized([11, 37], [1, 11, 28, 37, 500]))
def test_every_width_of_a_row(n_columns):
    X = np.random.default_rng(0).normal(size=(sized(40, 50_000), n_columns)).astype(np.float32)
    rows = Batch(X, X[:, -1].astype(float))
    model = assert_devices_agree(rows, SQUARED, **USUAL | ONE_ROUND | {"max_depth": sized(1, 7)})
    assert model.feature[0] == n_columns - 1


@pytest.mark.card
@pytest.mark.parametrize("outlier", [1.0, 1e6])
def test_the_largest_words_in_one_bin_overflow_nothing(outlier):
    X = (np.arange(6_000_000)[:, None] % [1000, 2, 3] == 0).astype(np.float32)
    label = np.where(X[:, 0], -1.0, 1.0)
    weight = np.where(np.arange(len(X)) == 5, 1 / outlier, 1.0)
    assert_devices_agree(Batch(X, label, weight), SQUARED, n_trees=2, center_bias=False)


def test_the_default_search_through_an_estimator():
    rows = mixed_rows(sized(45, 30_000), LOGISTIC)
    table = pd.DataFrame({"a": rows.features[:, 0], "few": rows.features[:, 3].astype(str)})
    limits = {"max_depth": 1, "max_bins": 4, "patience": 1, "learning_rate": 2.0}
    settings = sized(limits | {"validation_share": 0.45}, {})
    expected, model = (
        BoostedTreesClassifier(device=device, **settings).fit(table, rows.label)
        for device in ("cpu", "cuda")
    )
    assert model.curve_.refitted_rounds
    assert_same_model(model.ensemble_, expected.ensemble_)
    assert model.curve_ == expected.curve_


def test_a_sparse_matrix():
    X = sparse.random(ROWS, 4, density=0.09, random_state=0, format="csr")
    rows = Batch(X, X @ np.arange(4.0))
    assert len(assert_devices_agree(rows, SQUARED, **USUAL | ONE_ROUND).feature) > 1


def test_a_model_is_continued():
    rows = mixed_rows(ROWS, LOGISTIC)
    base = fit(rows, LOGISTIC, MIXED, n_trees=2).ensemble
    model = assert_devices_agree(rows, LOGISTIC, MIXED, base=base, **USUAL | ONE_ROUND)
    assert model.n_trees > base.n_trees


@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_checkpoint_is_taken_up_on_the_other_device(tmp_path, devices):
    rows, checkpoints = mixed_rows(ROWS), Checkpoints(tmp_path, seconds=0)
    settings = USUAL | {"n_trees": 5, "max_depth": sized(1, 6)}
    first, second = (TrainerSettings(device=device, **settings) for device in devices)
    interrupted(rows, SQUARED, first, checkpoints)
    resumed, rounds = rounds_of(rows, SQUARED, second, checkpoints)
    assert rounds == [5]
    assert_same_model(resumed.ensemble, fit(rows, SQUARED, MIXED, **settings).ensemble)


@pytest.mark.parametrize("leaf_rows", [None, ROWS // 6])
def test_workers_give_the_model_of_one_cpu(leaf_rows):
    rows, first_rows = mixed_rows(ROWS, LOGISTIC), [0, 0, ROWS // 3]
    if leaf_rows:  # Uneven weights, so that the workers must count rows together.
        rows = replace(rows, weight=np.random.default_rng(0).lognormal(0, 2, ROWS))
    settings = USUAL | ONE_ROUND | {"row_subsample": 0.8, "min_samples_leaf": leaf_rows}
    shards = [[shard] if len(shard) else [] for shard in cut(rows, first_rows[1:])]
    on_gpus = TrainerSettings(device="cuda", **settings)
    expected = fit(rows, LOGISTIC, MIXED, **settings).ensemble
    for training in on_workers(
        first_rows, lambda c: train(shards[c.rank], MIXED, LOGISTIC, on_gpus, cluster=c)
    ):
        assert_same_model(training.ensemble, expected)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_gradients_beyond_float32_are_refused(device):
    rows = Batch(np.arange(8.0)[:, None], np.arange(8.0) * 1e40)
    with pytest.raises(DataError, match="not finite"):
        fit(rows, SQUARED, numbers(1), n_trees=1, device=device)
