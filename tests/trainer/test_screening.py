"""Screening columns changes the speed, and never the model."""

import numpy as np
import pytest
from scipy import sparse

from tests.trainer.samples import (
    LOGISTIC,
    SQUARED,
    assert_same_model,
    fit,
    labels_for,
    numbers,
)
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task
from tfx_boost.trainer.grower import thresholds


def hard_problem(seed):
    """Copies and near copies of columns make ties, which a bound that is too low would break."""
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.choice([60, 900, 5000, 12_000]), rng.choice([6, 41, 70])
    X = rng.normal(size=(n_rows, n_columns))
    X[:, -3:] = X[:, :3] * [1, -1, 1] + rng.choice([0, 1e-3]) * X[:, -3:]
    X *= rng.random(X.shape) < rng.choice([1, 1, 0.2, 0.02])
    X[:, 2] = rng.integers(5, size=n_rows)
    signal = rng.choice([0, 1, 4]) * (X[:, 0] + np.sin(X[:, 1]) + X[:, 2] % 2)
    X[rng.random(X.shape) < rng.choice([0, 0.001, 0.3])] = np.nan
    task = [SQUARED, LOGISTIC, Task("poisson"), Task("huber")][rng.integers(4)]
    label = labels_for(task, signal, rng)
    if task is SQUARED:
        label = (label + rng.choice([0, 1e4]) * (X[:, 0] > 0)) * rng.choice([1e-12, 1, 1e12])
    weight = [None, rng.integers(3, size=n_rows) * 1e-9, np.exp(4 * rng.normal(size=n_rows))]
    choices = {
        "l2": [0, 1, 1e9, None],
        "min_samples_leaf": [1, 3, 30],
        "min_child_weight": [0, None],
        "max_leaves": [None, 24],
        "growth": [None, None, "layer"],
        "pruning": ["pre", "post"],
        "row_subsample": [1, 0.5],
        "node_column_subsample": [1, 0.7, 0.2],
        "n_threads": [1, 3],
    }
    settings = {name: options[rng.integers(len(options))] for name, options in choices.items()}
    if settings["max_leaves"]:
        del settings["growth"]
    features = numbers(n_columns)
    features[2] = Feature("few", 5)
    X = sparse.csr_matrix(X) if rng.random() < 0.5 else X
    rows = Batch(X, label, weight[rng.integers(3)])
    return rows, task, features, {name: it for name, it in settings.items() if it is not None}


@pytest.mark.parametrize("seed", range(60))
def test_the_model_equals_that_of_a_search_of_all_columns(monkeypatch, seed):
    *problem, settings = hard_problem(seed)
    models = []
    for least_rows in (1, 2**62):
        monkeypatch.setattr(thresholds, "_least_screened_rows", lambda *_, rows=least_rows: rows)
        models.append(fit(*problem, n_trees=4, learning_rate=0.7, **settings).ensemble)
    assert_same_model(*models)
