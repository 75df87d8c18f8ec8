"""Test quality and time with no settings, beside the defaults of XGBoost, LightGBM and CatBoost.

Every fifth row is held out, starting with the first; further folds start with the next rows.
On a large table XGBoost and CatBoost take minutes, and are left out unless the table is named.
"""

import argparse
import importlib.util
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import real_tables
from benchmarks.shapes import SHAPES
from benchmarks.synthetic_tables import shaped

PEERS = ("lightgbm", "xgboost", "catboost")
_LARGE_VALUES = 10**7
"""Rows times columns times classes."""
_USUAL = (
    *("iris", "wine", "breast_cancer", "diabetes", "adult", "housing", "bike buyers", "letter"),
    *("1k", "30k", "1M", "wide", "categories", "classes"),
)


def tables(data: Path | None) -> dict:
    found = {
        name: partial(real_tables.bundled, getattr(datasets, f"load_{name}"))
        for name in ("iris", "wine", "breast_cancer", "diabetes", "digits")
    }
    found |= {name: partial(shaped, name) for name in SHAPES}
    for name in real_tables.PUBLISHED if data else ():
        found[name] = partial(real_tables.published, data, name)
    return found


def predict_with_defaults(library: str, train, labels, test) -> np.ndarray:
    classifies = labels.dtype.kind == "i"
    if library == "tfx-boost":
        from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor

        model = BoostedTreesClassifier() if classifies else BoostedTreesRegressor()
    elif library == "xgboost":
        from xgboost import XGBClassifier, XGBRegressor

        model = (XGBClassifier if classifies else XGBRegressor)(enable_categorical=True)
    elif library == "lightgbm":
        from lightgbm import LGBMClassifier, LGBMRegressor

        model = (LGBMClassifier if classifies else LGBMRegressor)(verbose=-1)
    else:
        from catboost import CatBoostClassifier, CatBoostRegressor

        text = list(train.select_dtypes("category"))
        train, test = real_tables.with_codes(train), real_tables.with_codes(test)
        kind = CatBoostClassifier if classifies else CatBoostRegressor
        model = kind(cat_features=text, verbose=False, allow_writing_files=False)
    model.fit(train, labels)
    return model.predict_proba(test) if classifies else model.predict(test)


def scores(labels, predicted: np.ndarray) -> dict[str, float]:
    if predicted.ndim == 1:
        return {"RMSE": float(np.sqrt(np.mean(np.square(labels - predicted))))}
    predicted = predicted.astype(float) / predicted.astype(float).sum(axis=1, keepdims=True)
    found = {"log loss": log_loss(labels, predicted, labels=range(predicted.shape[1]))}
    if predicted.shape[1] == 2:
        found["AUC"] = roc_auc_score(labels, predicted[:, 1])
    return found


def cross_validate(predict, frame, labels, n_folds: int) -> dict[str, float]:
    """The mean of each score, and of the seconds that a fold took."""
    results = []
    for fold in range(n_folds):
        is_test = np.arange(len(frame)) % 5 == fold
        start = time.perf_counter()
        predicted = predict(frame[~is_test], labels[~is_test], frame[is_test])
        seconds = time.perf_counter() - start
        results.append({**scores(labels[is_test], predicted), "seconds": seconds})
    return {name: float(np.mean([result[name] for result in results])) for name in results[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default those of --more, or else the usual")
    parser.add_argument("--data", type=Path, help="the folder of published data sets")
    parser.add_argument("--more", type=Path, help="a folder of CSV files with a `label` column")
    parser.add_argument("--folds", type=int, default=1, choices=range(1, 6))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    arguments = parser.parse_args()
    libraries = ["tfx-boost", *filter(importlib.util.find_spec, arguments.peers)]
    known = tables(arguments.data)
    usual = [name for name in _USUAL if name in known]
    if arguments.more:
        files = sorted(arguments.more.glob("*.csv"))
        known |= {file.stem: partial(real_tables.read_table, [file], "label", []) for file in files}
        usual = [file.stem for file in files]
    frame, labels = known["iris"]()
    for library in libraries:  # Imports and loading kernels are not timed.
        predict_with_defaults(library, frame, labels, frame)

    print(f"| Table | Rows | Measure | {' | '.join(libraries)} |")
    print("|---" * (3 + len(libraries)) + "|")
    for name in arguments.names or usual:
        frame, labels = known[name]()
        n_classes = labels.nunique() if labels.dtype.kind == "i" else 1
        is_large = frame.size * n_classes > _LARGE_VALUES and not arguments.names
        results = [
            cross_validate(partial(predict_with_defaults, library), frame, labels, arguments.folds)
            for library in libraries[: 2 if is_large else None]
        ]
        for measure in results[0]:
            digits = 3 if measure == "seconds" else 5
            cells = " | ".join(f"{result[measure]:.{digits}g}" for result in results)
            print(f"| {name} | {len(frame):,} | {measure} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
