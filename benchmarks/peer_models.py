"""XGBoost models and their Ensembles, so that both sides of a comparison run the same trees."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xgboost

from benchmarks.tables import as_matrix, mixed_table
from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.task import Task
from tfx_boost.trainer.engines.from_xgboost import from_xgboost

SHAPES = {
    "numeric": ("100 trees of depth 6", 100, {}),
    "categorical": ("100 trees of depth 6, 8 of 28 columns categorical", 100, {}),
    "depth12": ("100 trees of depth 12", 100, {"max_depth": 12}),
    "leaves": (
        "100 trees of 255 leaves",
        100,
        {"max_depth": 0, "max_leaves": 255, "grow_policy": "lossguide"},
    ),
    "forest": (
        "forest of 50 trees of depth 24",
        1,
        {"max_depth": 24, "num_parallel_tree": 50, "subsample": 0.63, "colsample_bynode": 0.3},
    ),
    "classes": ("10 classes, 300 trees of depth 6", 30, {"objective": "multi:softprob"}),
    "many": ("2,000 trees of depth 6", 2000, {}),
}


@dataclass(frozen=True)
class Pair:
    title: str
    booster: xgboost.Booster
    ensemble: Ensemble

    def matrix(self, rows: np.ndarray, n_threads: int) -> xgboost.DMatrix:
        kinds = self.booster.feature_types
        return xgboost.DMatrix(
            rows, feature_types=kinds, enable_categorical=True, nthread=n_threads
        )


def trained_pair(shape: str, n_threads: int) -> Pair:
    title, n_rounds, options = SHAPES[shape]
    X, y, is_text = as_matrix(mixed_table(30_000))
    task = Task("logistic", 2)
    if shape == "classes":
        task, y = Task("softmax", 10), 5 * y + np.digitize(X[:, 0] + X[:, 1], [-1, -0.3, 0.3, 1])
        options = options | {"num_class": 10}
    is_categorical = is_text & (shape == "categorical")
    data = xgboost.DMatrix(
        X, y, feature_types=np.where(is_categorical, "c", "q").tolist(), enable_categorical=True
    )
    defaults = {"objective": "binary:logistic", "eta": 0.1, "max_depth": 6, "nthread": n_threads}
    booster = xgboost.train(defaults | options, data, n_rounds)
    sizes = np.where(is_categorical, np.nanmax(X, axis=0) + 1, 0)
    features = [Feature(f"x{index}", int(size)) for index, size in enumerate(sizes)]
    return Pair(title, booster, from_xgboost(booster, features, task))


def fresh_rows(n_rows: int) -> np.ndarray:
    return as_matrix(mixed_table(n_rows, seed=1))[0]


def best_seconds(run: Callable[[], object], budget: float = 0.5) -> float:
    """The fastest of as many calls as fit in `budget` seconds, and of one at least."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)
