"""Test loss and CPU time with no settings, beside XGBoost, LightGBM and CatBoost.

Every fifth row is held out, starting with the first; further folds start with the next rows.
On a very large table the other peers take minutes, so only LightGBM runs unless it is named.
"""

import argparse
import importlib.util
import os
import time
from functools import partial
from pathlib import Path

import numpy as np
from scipy.stats import gmean
from sklearn import datasets
from sklearn.metrics import log_loss, roc_auc_score

from benchmarks import real_tables
from benchmarks.default_models import PEERS, predict_with_defaults
from benchmarks.shapes import SHAPES
from benchmarks.synthetic_tables import shaped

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


def scores(labels, predicted: np.ndarray) -> dict[str, float]:
    if predicted.ndim == 1:
        return {"RMSE": float(np.sqrt(np.mean(np.square(labels - predicted))))}
    predicted = predicted.astype(float) / predicted.astype(float).sum(axis=1, keepdims=True)
    found = {"log loss": log_loss(labels, predicted, labels=range(predicted.shape[1]))}
    if predicted.shape[1] == 2:
        found["AUC"] = roc_auc_score(labels, predicted[:, 1])
    return found


def cross_validate(predict, frame, labels, n_folds: int) -> dict[str, float]:
    """The mean of each score, and of the CPU seconds that a fold took."""
    results = []
    for fold in range(n_folds):
        is_test = np.arange(len(frame)) % 5 == fold
        start = time.process_time()
        predicted = predict(frame[~is_test], labels[~is_test], frame[is_test])
        seconds = time.process_time() - start
        results.append({**scores(labels[is_test], predicted), "CPU seconds": seconds})
    return {name: float(np.mean([result[name] for result in results])) for name in results[0]}


def summarize(results: list[dict[str, dict[str, float]]], peers: list[str]) -> None:
    """Our loss and CPU time as shares of each peer's, in geometric means over the tables."""
    print("\n| Peer | Tables | Loss | Won | Worst | CPU time |\n" + "|---" * 6 + "|")
    for peer in peers:
        pairs = [(table["tfx-boost"], table[peer]) for table in results if peer in table]
        if not pairs:
            continue
        losses = np.array([_loss(ours) / _loss(theirs) for ours, theirs in pairs])
        times = [ours["CPU seconds"] / theirs["CPU seconds"] for ours, theirs in pairs]
        print(
            f"| {peer} | {len(pairs)} | {gmean(losses):.3f} | {(losses < 1).sum()} "
            f"| {losses.max():.3f} | {gmean(times):.2f} |"
        )


def _loss(result: dict[str, float]) -> float:
    return result["RMSE" if "RMSE" in result else "log loss"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="by default those of --more, or else the usual")
    parser.add_argument("--data", type=Path, help="the folder of published data sets")
    parser.add_argument("--more", type=Path, help="a folder of CSV files with a `label` column")
    parser.add_argument("--folds", type=int, default=1, choices=range(1, 6))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    peers = [it for it in arguments.peers if importlib.util.find_spec(it.partition("-")[0])]
    predictors = {
        library: partial(predict_with_defaults, library, n_threads=arguments.threads)
        for library in ["tfx-boost", *peers]
    }
    known = tables(arguments.data)
    usual = [name for name in _USUAL if name in known]
    if arguments.more:
        files = sorted(arguments.more.glob("*.csv"))
        known |= {file.stem: partial(real_tables.read_table, [file], "label", []) for file in files}
        usual = [file.stem for file in files]
    frame, labels = known["iris"]()
    for predict in predictors.values():  # Imports and loading kernels are not timed.
        predict(frame, labels, frame)

    print(f"| Table | Rows | Measure | {' | '.join(predictors)} |")
    print("|---" * (3 + len(predictors)) + "|")
    results = []
    for name in arguments.names or usual:
        frame, labels = known[name]()
        n_classes = labels.nunique() if labels.dtype.kind == "i" else 1
        is_large = frame.size * n_classes > _LARGE_VALUES and not (
            arguments.names or arguments.more
        )
        result = {
            library: cross_validate(predict, frame, labels, arguments.folds)
            for library, predict in predictors.items()
            if not is_large or library in ("tfx-boost", "lightgbm")
        }
        results.append(result)
        for measure in result["tfx-boost"]:
            digits = 3 if measure == "CPU seconds" else 5
            cells = (
                f"{result[it][measure]:.{digits}g}" if it in result else "" for it in predictors
            )
            print(f"| {name} | {len(frame):,} | {measure} | {' | '.join(cells)} |", flush=True)
    summarize(results, peers)


if __name__ == "__main__":
    main()
