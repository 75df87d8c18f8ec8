"""The Higgs challenge's approximate median significance, on a sample of its training set."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xgboost
from sklearn.metrics import roc_auc_score

from benchmarks.datasets import BINARY, Dataset
from benchmarks.experiments.reporting import Folders, print_table, spread
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch

FULL_WEIGHTS = np.array([411_000, 692])
"""Of background and of signal, in the whole training set."""
FULL_SHARES = np.array([0.657, 0.343])
"""Of its rows."""
SHAPE = {"max_leaves": 10, "learning_rate": 0.1, "min_child_weight": 1}
SELECTED = 0.15
"""Fixed beforehand: the best threshold on so few test rows would flatter every model."""


def rescaled(rows: Batch, totals: np.ndarray) -> np.ndarray:
    """Weights under which each class has its total."""
    label = rows.label.astype(int)
    return rows.weight * (totals / np.bincount(label, rows.weight))[label]


def ams(rows: Batch, scores: np.ndarray, selected: float) -> float:
    """The sample has equal classes, so a share of rows is counted as it is in the whole set."""
    order = np.argsort(-scores)
    label = rows.label.astype(int)
    counts = (FULL_SHARES / np.bincount(label))[label[order]]
    chosen = order[np.cumsum(counts) <= selected]
    weight = rescaled(rows, FULL_WEIGHTS)[chosen]
    background, signal = np.bincount(label[chosen], weight, 2) + np.array([10, 0])
    return np.sqrt(2 * ((signal + background) * np.log1p(signal / background) - signal))


def ours(train: Dataset, test: Dataset) -> np.ndarray:
    return test.predict(train.fit(TrainerSettings(n_trees=300, **SHAPE)))


def with_xgboost(train: Dataset, test: Dataset) -> np.ndarray:
    model = xgboost.XGBClassifier(
        n_estimators=300, max_depth=0, grow_policy="lossguide", n_jobs=1, **SHAPE
    )
    model.fit(train.rows.features, train.rows.label, sample_weight=train.rows.weight)
    return model.predict_proba(test.rows.features)[:, 1]


def run(folders: Folders) -> None:
    files = [folders.data / "higgs" / f"train_sml_{part}.csv" for part in ("sig", "bg")]
    frame = pd.concat(map(pd.read_csv, files), ignore_index=True)
    measured = frame.filter(regex="^(DER|PRI)_")
    learned = measured.replace(-999, np.nan)
    treatments = {
        "learned": learned,
        "left as -999": measured,
        "filled with the median": learned.fillna(learned.median()),
    }
    shares, table = np.linspace(0.05, 0.4, 36), []
    with folders.plot("higgs-ams") as panel:
        for treatment, columns in treatments.items():
            data = Dataset.of(
                columns, frame["Label"] == "s", BINARY, weight=frame["KaggleWeight"].to_numpy()
            )
            for title, learner in (("tfx-boost", ours), ("XGBoost", with_xgboost)):
                folds = []
                for train, test in data.folds():
                    balanced = rescaled(train.rows, np.full(2, len(train.rows) / 2))
                    train = replace(train, rows=replace(train.rows, weight=balanced))
                    folds.append((test.rows, learner(train, test)))
                aucs = [
                    roc_auc_score(rows.label, scores, sample_weight=rows.weight)
                    for rows, scores in folds
                ]
                significances = [ams(*fold, SELECTED) for fold in folds]
                table.append([treatment, title, spread(significances, 2), spread(aucs)])
                if treatment == "learned":
                    curves = np.array([[ams(*fold, share) for share in shares] for fold in folds])
                    panel.plot(shares, curves.mean(axis=0), label=title)
                    panel.fill_between(shares, curves.min(axis=0), curves.max(axis=0), alpha=0.2)
        panel.set(
            xlabel="Share of events selected",
            ylabel="AMS",
            title="Higgs: mean and range of five folds",
        )
        panel.legend()
    print_table(["Missing values", "Learner", "AMS", "Weighted AUC"], table)
