"""The estimators' `shap_values` beside XGBoost's `pred_contribs` and Woodelf, on the same trees.

Batch times include each library's preparation of the model. XGBoost's cost does not depend on the
number of rows, so it is given only as many as it explains in a second or two. Woodelf is timed on
the numeric model of depth 6, if it is installed.
"""

import argparse
import dataclasses
import importlib.util
from functools import partial

import numpy as np
import pandas as pd
import xgboost

from benchmarks.peer_models import MODELS, Pair, best_seconds, trained_pair

_PEER_NODE_VISITS = 50_000_000


def ours(pair: Pair, n_rows: int) -> np.ndarray:
    if n_rows > 1:  # A copy of the Ensemble has none of its tables yet.
        pair.ours.ensemble_ = dataclasses.replace(pair.ours.ensemble_)
    return pair.ours.shap_values(pair.rows[:n_rows])


def with_xgboost(pair: Pair, n_rows: int) -> np.ndarray:
    matrix = xgboost.DMatrix(pair.rows[:n_rows], enable_categorical=True)
    return np.moveaxis(pair.theirs.get_booster().predict(matrix, pred_contribs=True), -1, 1)[:, :-1]


def with_woodelf(pair: Pair, n_rows: int) -> np.ndarray:
    from woodelf import WoodelfExplainer

    booster = pair.theirs.get_booster()
    explainer = WoodelfExplainer(booster, feature_perturbation="tree_path_dependent")
    return explainer.shap_values(pd.DataFrame(pair.rows[:n_rows]), verbose=False)


def compare(name: str, row_counts: list[int]) -> None:
    pair = trained_pair(name, max(*row_counts, 16))
    peers = {with_xgboost: _PEER_NODE_VISITS // len(pair.ours.ensemble_.feature)}
    if name == "numeric" and importlib.util.find_spec("woodelf"):
        peers[with_woodelf] = len(pair.rows)
    for peer in peers:
        np.testing.assert_allclose(ours(pair, 16), peer(pair, 16), atol=1e-4)
    ours(pair, 1)

    def microseconds(side, n_rows: int) -> float:
        return best_seconds(partial(side, pair, n_rows)) / n_rows * 1e6

    for n_rows in (min(count, len(pair.rows)) for count in row_counts):
        own = microseconds(ours, n_rows)
        timed = [peer for peer in peers if n_rows > 1 or peer is with_xgboost]
        times = [microseconds(peer, min(n_rows, peers[peer])) for peer in timed]
        cells = [f"{time:,.0f} ({time / own:.1f}x)" for time in times] + [""]
        print(f"| {pair.title} | {n_rows:,} | {own:,.1f} | {cells[0]} | {cells[1]} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument(
        "--rows", nargs="+", type=int, help="default: 1, 5000, and 100000 for numeric"
    )
    arguments = parser.parse_args()
    print(f"XGBoost {xgboost.__version__}, µs per row\n")
    print("| Model | Rows | tfx-boost | XGBoost | Woodelf |\n|---|---|---|---|---|")
    for name in arguments.models:
        compare(name, arguments.rows or ([1, 5000, 100_000] if name == "numeric" else [1, 5000]))


if __name__ == "__main__":
    main()
