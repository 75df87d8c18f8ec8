"""Turi Create's example: two trees of depth 3, at its default rate and least child weight."""

import numpy as np
import pandas as pd
import xgboost

from benchmarks.datasets import BINARY, Dataset
from benchmarks.experiments.reporting import Folders, print_table, spread
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.importance import gain_importance

SHARED = {"max_depth": 3, "learning_rate": 0.3, "min_child_weight": 0.1}


def run(folders: Folders) -> None:
    frame = pd.read_csv(folders.data / "mushroom" / "mushroom.csv")
    label, settings = frame.pop("label") == "c", TrainerSettings(n_trees=2, **SHARED)
    rows = []
    for columns, table in (("categories", frame), ("indicators", pd.get_dummies(frame))):
        accuracies: dict[str, list[float]] = {"tfx-boost": [], "XGBoost": []}
        for train, test in Dataset.of(table, label, BINARY).folds():
            peer = xgboost.XGBClassifier(n_estimators=2, **SHARED, **train.xgboost_types)
            peer.fit(train.rows.features, train.rows.label)
            guesses = test.predict(train.fit(settings)) > 0.5, peer.predict(test.rows.features)
            for scores, guess in zip(accuracies.values(), guesses, strict=True):
                scores.append(np.mean(guess == test.rows.label))
        rows.append([columns, *map(spread, accuracies.values())])
    print_table(["Columns as", "tfx-boost, accuracy", "XGBoost, accuracy"], rows)

    shares = gain_importance(Dataset.of(frame, label, BINARY).fit(settings))
    leading = [(frame.columns[index], f"{shares[index]:.1%}") for index in np.argsort(-shares)[:3]]
    print_table(["Column", "Share of gain"], leading)
