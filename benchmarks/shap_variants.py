"""Interaction values beside XGBoost's, and interventional SHAP beside shap's and Woodelf's.

All sides have the same trees and one thread, and times are CPU time. Ours include preparing the
model; XGBoost's and shap's do not. Their cost for a row does not depend on the number of rows, so
they get only a few. Woodelf's falls with more rows, so it gets them all. It is timed at depth 6.
"""

import argparse
import dataclasses
import importlib.util
import time
import timeit
from collections.abc import Callable

import numpy as np
import pandas as pd
import shap
import xgboost

from benchmarks.peer_models import MODELS, Pair, trained_pair

_PEER_NODE_VISITS = 4_000_000
_MOST_CELLS = 2 * 10**7


def microseconds(explain: Callable[[int], object], n_rows: int) -> float:
    """For a row. A quick call is repeated, and the best counts."""
    timer = timeit.Timer(lambda: explain(n_rows), timer=time.process_time)
    first = timer.timeit(1)
    return min([first, *timer.repeat(min(int(0.5 / first), 5), 1)]) / n_rows * 1e6


def unprepared(pair: Pair):
    """A copy of the Ensemble has none of its tables yet."""
    pair.ours.ensemble_ = dataclasses.replace(pair.ours.ensemble_)
    return pair.ours


def peer_rows(pair: Pair, n_rows: int) -> int:
    return min(n_rows, max(_PEER_NODE_VISITS // len(pair.ours.ensemble_.feature), 8))


def print_line(pair: Pair, counts: list[int], own: float, others: list[float | None]) -> None:
    cells = [pair.title, *(f"{count:,}" for count in counts), f"{own:,.1f}"]
    cells += [f"{other:,.0f} ({other / own:.1f}x)" if other else "" for other in others]
    print(f"| {' | '.join(cells)} |", flush=True)


def compare_interactions(pair: Pair, n_rows: int) -> None:
    def ours(n_rows: int) -> np.ndarray:
        return unprepared(pair).shap_interaction_values(pair.rows[:n_rows])

    def theirs(n_rows: int) -> np.ndarray:
        matrix = xgboost.DMatrix(pair.rows[:n_rows], enable_categorical=True, nthread=1)
        values = pair.theirs.get_booster().predict(matrix, pred_interactions=True)[..., :-1, :-1]
        return np.moveaxis(values, 1, -1) if values.ndim == 4 else values

    np.testing.assert_allclose(first := ours(2), theirs(2), atol=1e-4)
    n_rows = min(n_rows, _MOST_CELLS // first[0].size)
    peer = microseconds(theirs, peer_rows(pair, n_rows))
    print_line(pair, [n_rows], microseconds(ours, n_rows), [peer])


def compare_interventional(pair: Pair, n_rows: int, n_background: int, woodelf: bool) -> None:
    booster, background = pair.theirs.get_booster(), pair.rows[-n_background:]
    explainer = shap.TreeExplainer(booster, shap.maskers.Independent(background, n_background))

    def ours(n_rows: int) -> np.ndarray:
        return unprepared(pair).shap_values(pair.rows[:n_rows], background=background)

    def with_shap(n_rows: int) -> np.ndarray:
        return explainer.shap_values(pair.rows[:n_rows], check_additivity=False)

    def with_woodelf(n_rows: int) -> np.ndarray:
        from woodelf import WoodelfExplainer

        peer = WoodelfExplainer(booster, pd.DataFrame(background))
        return peer.shap_values(pd.DataFrame(pair.rows[:n_rows]), verbose=False)

    # shap's time grows with the background, and with the classes.
    n_mixes = n_background * pair.ours.ensemble_.n_outputs
    few = peer_rows(pair, min(n_rows, max(10_000 // n_mixes, 1)))
    for peer in [with_shap, with_woodelf][: 1 + woodelf]:
        np.testing.assert_allclose(ours(min(few, 4)), peer(min(few, 4)), atol=1e-4)
    others = [microseconds(with_shap, few), microseconds(with_woodelf, n_rows) if woodelf else None]
    print_line(pair, [n_rows, n_background], microseconds(ours, n_rows), others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["numeric"])
    parser.add_argument("--rows", nargs="+", type=int, default=[1000, 100_000])
    parser.add_argument("--background", nargs="+", type=int, default=[100, 1000])
    arguments = parser.parse_args()
    n_rows = max(arguments.rows) + max(arguments.background)
    pairs = {name: trained_pair(name, n_rows) for name in arguments.models}
    for pair in pairs.values():
        pair.ours.set_params(n_threads=1)
        pair.theirs.get_booster().set_param("nthread", 1)

    print(f"XGBoost {xgboost.__version__}, shap {shap.__version__}, µs per row\n")
    print("| Interactions | Rows | tfx-boost | XGBoost |\n|---|---|---|---|")
    for pair in pairs.values():
        compare_interactions(pair, min(arguments.rows))

    print(
        "\n| Interventional | Rows | Background | tfx-boost | shap | Woodelf |\n" + "|---" * 6 + "|"
    )
    for name, pair in pairs.items():
        # Neither peer takes categorical splits, and shap does not read XGBoost's forests.
        if isinstance(pair.rows, pd.DataFrame) or name == "forest":
            continue
        woodelf = name == "numeric" and bool(importlib.util.find_spec("woodelf"))
        for n_rows in arguments.rows:
            for n_background in arguments.background:
                compare_interventional(pair, min(n_rows, len(pair.rows)), n_background, woodelf)


if __name__ == "__main__":
    main()
