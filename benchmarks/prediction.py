"""The estimators' `predict_proba` on every core, beside XGBoost's and CatBoost's."""

import argparse
from functools import partial

import numpy as np
import xgboost

from benchmarks.matrices import numeric_matrix
from benchmarks.peer_models import MODELS, best_seconds, trained_pair
from tfx_boost import BoostedTreesClassifier


def compare(name: str, row_counts: list[int]) -> None:
    pair = trained_pair(name, max(row_counts))
    sides = pair.ours.predict_proba, pair.theirs.predict_proba
    np.testing.assert_allclose(*(predict(pair.rows[:1000]) for predict in sides), atol=1e-4)
    for n_rows in sorted({min(count, len(pair.rows)) for count in row_counts}):
        rows = pair.rows[:n_rows]
        sides[0](rows)  # Few rows have kernels of their own to compile.
        ours, theirs = (best_seconds(partial(side, rows), 0.2) / n_rows * 1e6 for side in sides)
        print(f"| {pair.title} | {n_rows:,} | {ours:,.2f} | {theirs:,.2f} ({theirs / ours:.1f}x) |")


def compare_with_catboost(n_columns: int, n_rows: int) -> None:
    """Each with 100 trees of depth 6 of its own. CatBoost also gets the matrix by column."""
    from catboost import CatBoostClassifier

    rows, labels = numeric_matrix(n_rows, n_columns, seed=1)
    ours = BoostedTreesClassifier(n_trees=100, max_depth=6)
    xgb = xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1)
    cat = CatBoostClassifier(iterations=100, depth=6, verbose=False, allow_writing_files=False)
    times = []
    for model, given in ((ours, rows), (xgb, rows), (cat, rows), (cat, np.asfortranarray(rows))):
        model.fit(rows[:20_000], labels[:20_000])
        times.append(best_seconds(partial(model.predict_proba, given)) / n_rows * 1e6)
    peers = " | ".join(f"{time / times[0]:.1f}x" for time in times[1:])
    print(f"| {n_columns} | {n_rows:,} | {times[0]:.2f} | {peers} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 1000, 300_000])
    arguments = parser.parse_args()
    print(f"XGBoost {xgboost.__version__}, µs per row\n")
    print("| Model | Rows | tfx-boost | XGBoost |\n|---|---|---|---|")
    for name in arguments.models:
        compare(name, arguments.rows)
    print("\n| Columns | Rows | tfx-boost | XGBoost | CatBoost | CatBoost, by column |")
    print("|---" * 6 + "|")
    compare_with_catboost(40, 500_000)
    compare_with_catboost(300, 100_000)
    compare_with_catboost(130, 230_000)  # Nothing was tuned on this one.


if __name__ == "__main__":
    main()
