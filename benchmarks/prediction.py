"""The estimators' `predict_proba` beside XGBoost's, on the same trees and every core."""

import argparse
from functools import partial

import numpy as np
import xgboost

from benchmarks.peer_models import MODELS, best_seconds, trained_pair


def compare(name: str, row_counts: list[int]) -> None:
    pair = trained_pair(name, max(row_counts))
    sides = pair.ours.predict_proba, pair.theirs.predict_proba
    np.testing.assert_allclose(*(predict(pair.rows[:1000]) for predict in sides), atol=1e-4)
    for n_rows in sorted({min(count, len(pair.rows)) for count in row_counts}):
        rows = pair.rows[:n_rows]
        ours, theirs = (best_seconds(partial(side, rows), 0.2) / n_rows * 1e6 for side in sides)
        print(f"| {pair.title} | {n_rows:,} | {ours:,.2f} | {theirs:,.2f} ({theirs / ours:.1f}x) |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 1000, 300_000])
    arguments = parser.parse_args()
    print(f"XGBoost {xgboost.__version__}, µs per row\n")
    print("| Model | Rows | tfx-boost | XGBoost |\n|---|---|---|---|")
    for name in arguments.models:
        compare(name, arguments.rows)


if __name__ == "__main__":
    main()
