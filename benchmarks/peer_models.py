"""XGBoost's classifier and ours with the same trees, so that only the speed differs."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

from benchmarks.real_tables import with_codes
from benchmarks.synthetic_tables import shaped
from tfx_boost import BoostedTreesClassifier
from tfx_boost.trainer.engines.from_xgboost import from_xgboost

_FOREST = {"n_estimators": 1, "num_parallel_tree": 30, "subsample": 0.63, "colsample_bynode": 0.3}
# The title, the table, whether it stays a frame with categories, and XGBoost's options.
MODELS = {
    "numeric": ("100 trees of depth 6, a matrix", "30k", False, {}),
    "categorical": ("100 trees of depth 6, a frame with 8 text columns", "30k", True, {}),
    "depth12": ("100 trees of depth 12", "30k", False, {"max_depth": 12}),
    "forest": ("a forest of 30 trees of depth 24", "30k", False, _FOREST | {"max_depth": 24}),
    "classes": ("50 classes, 500 trees", "classes", False, {"n_estimators": 10}),
    "wide": ("2,016 columns, 20 trees", "wide", False, {"n_estimators": 20, "max_bin": 32}),
    "categories": ("a frame with 50,000 categories", "categories", True, {"n_estimators": 20}),
}
_MOST_VALUES = 10**7


@dataclass(frozen=True)
class Pair:
    title: str
    theirs: XGBClassifier
    ours: BoostedTreesClassifier
    rows: pd.DataFrame | np.ndarray
    """Rows that the trees were not fitted to."""


def trained_pair(name: str, n_rows: int) -> Pair:
    """A wide table gets fewer than `n_rows`."""
    title, shape, is_frame, options = MODELS[name]
    frame, labels = shaped(shape)
    rows = shaped(shape, min(n_rows, _MOST_VALUES // frame.shape[1]), seed=1)[0]
    for text in frame.select_dtypes("category"):
        rows[text] = rows[text].cat.set_categories(frame[text].cat.categories)
    if not is_frame:
        frame, rows = (
            np.ascontiguousarray(with_codes(part).to_numpy(np.float32)) for part in (frame, rows)
        )
    usual = {"n_estimators": 100, "learning_rate": 0.1, "max_depth": 6, "enable_categorical": True}
    theirs = XGBClassifier(**usual | options).fit(frame, labels)
    ours = BoostedTreesClassifier(n_trees=1).fit(frame, labels)
    ours.ensemble_ = from_xgboost(
        theirs.get_booster(), ours.ensemble_.features, ours.ensemble_.task
    )
    return Pair(title, theirs, ours, rows)


def best_seconds(run: Callable[[], object], budget: float = 0.5) -> float:
    """The fastest of as many calls as fit in `budget` seconds, and of one at least."""
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)
