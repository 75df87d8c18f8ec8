"""Small seeded problems, and short ways to train on them."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import LEAF
from tfx_boost.model.prediction import find_leaves, predict_margins
from tfx_boost.model.task import Task
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.training import train

SQUARED, LOGISTIC, SOFTMAX = Task("squared"), Task("logistic", 2), Task("softmax", 3)
MIXED = [Feature("a"), Feature("b"), Feature("gaps"), Feature("few", 6), Feature("many", 400)]


def numbers(count):
    return [Feature(f"x{index}") for index in range(count)]


def labels_for(task, signal, rng):
    noisy = signal + rng.normal(size=len(signal))
    if task.is_classifier:
        return np.digitize(noisy, [0.0] if task.n_classes == 2 else [-0.7, 0.7]).astype(float)
    if task.objective in ("gamma", "log_squared"):
        return rng.gamma(8, np.exp(signal / 2))
    if task.link == "log":
        return rng.poisson(np.exp(signal / 2)).astype(float)
    return np.clip(np.round(noisy + 1), 0, 4) if task.objective == "lambdarank" else noisy


def mixed_rows(n_rows, task=SQUARED, seed=0):
    """Rows of the `MIXED` features, in groups of ten."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n_rows, 3)), rng.integers(0, (6, 400), (n_rows, 2))])
    signal = X[:, 0] + np.sin(2 * X[:, 1]) + X[:, 0] * (X[:, 3] % 2) + np.cos(X[:, 4])
    X[:, 2:][rng.random((n_rows, 3)) < 0.1] = np.nan
    group = np.arange(n_rows) // 10 if task.objective == "lambdarank" else None
    return Batch(X, labels_for(task, signal + np.isnan(X[:, 2]), rng), group=group)


def grid_rows(n_rows, task=SQUARED, seed=0, missing=0.0):
    """Four columns of small integers, which every library bins alike."""
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 20, (n_rows, 4)).astype(float)
    signal = np.sin(X[:, 0] / 3) + (X[:, 1] - 10) * (X[:, 2] - 8) / 50
    X[rng.random(X.shape) < missing] = np.nan
    return Batch(X, labels_for(task, signal, rng))


def fit(rows, task=SQUARED, features=None, **settings):
    options = {name: settings.pop(name) for name in ("base", "classes") if name in settings}
    features = features or numbers(rows.features.shape[1])
    return train([rows], features, task, TrainerSettings(**settings), **options)


def cut(rows, bounds):
    return [rows.take(part) for part in np.split(np.arange(len(rows)), bounds)]


def on_workers(first_rows, work):
    """Run `work(cluster)` on threads that stand in for workers."""
    barrier, offered = threading.Barrier(len(first_rows), timeout=60), [None] * len(first_rows)

    def run(rank):
        def reduce(values):
            assert values.dtype == np.int64
            offered[rank] = values
            barrier.wait()
            total = np.sum(offered, axis=0)
            barrier.wait()
            return total

        return work(Cluster(reduce, rank, len(first_rows), first_rows[rank]))

    with ThreadPoolExecutor(len(first_rows)) as pool:
        return list(pool.map(run, range(len(first_rows))))


def margins(training, rows):
    return predict_margins(training.ensemble, rows.features, rows.offset).squeeze()


def rows_in_leaves(ensemble, rows):
    reached = find_leaves(ensemble, rows.features)[:, : len(rows)].ravel()
    return np.bincount(reached, minlength=len(ensemble.feature))[ensemble.feature == LEAF]


def assert_same_model(one, other):
    for field in dataclasses.fields(one):
        mine, theirs = getattr(one, field.name), getattr(other, field.name)
        if isinstance(mine, np.ndarray):
            assert mine.tobytes() == theirs.tobytes(), field.name
        else:
            assert mine == theirs, field.name
