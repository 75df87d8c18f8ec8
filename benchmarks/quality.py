"""Test quality with no settings, beside the defaults of XGBoost, LightGBM and CatBoost.

Every fifth row is held out, starting with the first; further folds start with the next rows.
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

PEERS = ("xgboost", "lightgbm", "catboost")


def tables(data: Path | None, more: Path | None) -> dict:
    found = {
        name: partial(real_tables.bundled, getattr(datasets, f"load_{name}"))
        for name in ("iris", "wine", "breast_cancer", "diabetes", "digits")
    }
    for name in real_tables.PUBLISHED if data else ():
        found[name] = partial(real_tables.published, data, name)
    for file in sorted(more.glob("*.csv")) if more else ():
        found[file.stem] = partial(real_tables.read_table, [file], "label", [])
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
        train, test = (
            part.assign(**{n: part[n].cat.codes for n in text}) for part in (train, test)
        )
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
    parser.add_argument("names", nargs="*", help="the tables to run; by default all")
    parser.add_argument("--data", type=Path, help="the folder of published data sets")
    parser.add_argument("--more", type=Path, help="a folder of CSV files with a `label` column")
    parser.add_argument("--folds", type=int, default=1, choices=range(1, 6))
    arguments = parser.parse_args()
    libraries = ["tfx-boost", *filter(importlib.util.find_spec, PEERS)]

    print(f"| Table | Rows | Measure | {' | '.join(libraries)} |")
    print("|---" * (3 + len(libraries)) + "|")
    ratios = []
    for name, read in tables(arguments.data, arguments.more).items():
        if arguments.names and name not in arguments.names:
            continue
        frame, labels = read()
        results = [
            cross_validate(partial(predict_with_defaults, library), frame, labels, arguments.folds)
            for library in libraries
        ]
        for measure in results[0]:
            digits = 2 if measure == "seconds" else 5
            cells = " | ".join(f"{result[measure]:.{digits}g}" for result in results)
            print(f"| {name} | {len(frame):,} | {measure} | {cells} |", flush=True)
        losses = np.array([next(iter(result.values())) for result in results])
        ratios.append(losses / losses[1:].min())
    cells = " | ".join(f"{ratio:.3f}" for ratio in np.median(ratios, axis=0))
    print(f"| All | | median loss over the best peer's | {cells} |")


if __name__ == "__main__":
    main()
