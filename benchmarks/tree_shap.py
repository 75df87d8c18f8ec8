"""Exact path-dependent SHAP beside XGBoost's `pred_contribs` and Woodelf, on the same trees.

Batch times include each library's preparation of the model. XGBoost's cost does not depend on the
number of rows, so it is given only as many as it explains in a few seconds. Woodelf is timed on
the numeric model of depth 6, if it is installed.
"""

import argparse
import dataclasses
import importlib.util

import numpy as np
import xgboost

from benchmarks.peer_models import SHAPES, Pair, best_seconds, fresh_rows, trained_pair
from tfx_boost.model.threads import thread_count
from tfx_boost.model.tree_shap import tree_shap


def woodelf_values(pair: Pair, rows: np.ndarray) -> np.ndarray:
    import pandas
    from woodelf import WoodelfExplainer

    frame = pandas.DataFrame(rows, columns=[feature.name for feature in pair.ensemble.features])
    explainer = WoodelfExplainer(pair.booster, feature_perturbation="tree_path_dependent")
    return explainer.shap_values(frame, verbose=False)


def compare(shape: str, row_counts: list[int], n_threads: int) -> None:
    pair, rows = trained_pair(shape, n_threads), fresh_rows(max(row_counts))

    def theirs(n_rows: int) -> np.ndarray:
        return pair.booster.predict(pair.matrix(rows[:n_rows], n_threads), pred_contribs=True)

    def ours(n_rows: int) -> np.ndarray:
        # A copy of the Ensemble has none of its tables yet.
        model = pair.ensemble if n_rows == 1 else dataclasses.replace(pair.ensemble)
        return tree_shap(model, rows[:n_rows], n_threads)[0].transpose(0, 2, 1)

    expected = theirs(16).reshape(16, pair.ensemble.n_outputs, -1)[..., :-1]
    np.testing.assert_allclose(ours(16), expected, atol=1e-4)
    ours(1)
    for n_rows in row_counts:
        n_theirs = min(n_rows, 60_000_000 // len(pair.ensemble.feature))
        own = best_seconds(lambda n=n_rows: ours(n)) / n_rows * 1e6
        peers = [best_seconds(lambda n=n_theirs: theirs(n)) / n_theirs * 1e6]
        if shape == "numeric" and n_rows > 1 and importlib.util.find_spec("woodelf"):
            np.testing.assert_allclose(woodelf_values(pair, rows[:16]), expected[:, 0], atol=1e-4)
            peers.append(
                best_seconds(lambda n=n_rows: woodelf_values(pair, rows[:n])) / n_rows * 1e6
            )
        cells = [f"{peer:,.0f} ({peer / own:.1f}x)" for peer in peers] + [""]
        print(f"| {pair.title} | {n_rows:,} | {own:,.1f} | {cells[0]} | {cells[1]} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument(
        "--rows", nargs="+", type=int, help="default: 1, 5000, and 100000 for numeric"
    )
    arguments = parser.parse_args()

    n_threads = thread_count()
    print(f"XGBoost {xgboost.__version__}, {n_threads} threads, µs per row\n")
    print("| Model | Rows | tfx-boost | XGBoost | Woodelf |\n|---|---|---|---|---|")
    for shape in arguments.shapes:
        usual = [1, 5000, 100_000] if shape == "numeric" else [1, 5000]
        compare(shape, arguments.rows or usual, n_threads)


if __name__ == "__main__":
    main()
