"""Prediction beside XGBoost's `inplace_predict`, on the same trees.

With `--graph`, the TensorFlow graph of the trees alone is timed too, without the transform.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import xgboost

from benchmarks.peer_models import SHAPES, best_seconds, fresh_rows, trained_pair
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.threads import thread_count

Predictor = Callable[[np.ndarray], object]


def traced_graph(ensemble: Ensemble) -> Predictor:
    import tensorflow as tf

    from tfx_boost.serving.tree_graph import margin_graph

    spec = tf.TensorSpec([None, len(ensemble.features)], tf.float64)
    graph = tf.function(margin_graph(ensemble), autograph=False).get_concrete_function(spec)
    return lambda rows: graph(tf.constant(rows.astype(np.float64))).numpy()


def compare(shape: str, rows: np.ndarray, n_threads: int, with_graph: bool) -> None:
    pair = trained_pair(shape, n_threads)
    predictors: dict[str, Predictor] = {
        "XGBoost": lambda rows: pair.booster.inplace_predict(rows, predict_type="margin"),
        "Ensemble": lambda rows: predict_margins(pair.ensemble, rows, n_threads=n_threads),
    }
    if with_graph:
        start = time.perf_counter()
        graph = traced_graph(pair.ensemble)
        predictors[f"TensorFlow graph, traced in {time.perf_counter() - start:.1f} s"] = graph

    expected, peer = predictors["XGBoost"](rows[:1000]), None
    for name, predict in predictors.items():
        np.testing.assert_allclose(np.squeeze(predict(rows[:1000])), expected, atol=1e-4)
        batch = best_seconds(lambda predict=predict: predict(rows)) / len(rows) * 1e6
        single = best_seconds(lambda predict=predict: predict(rows[:1]), 0.05) * 1e6
        peer = peer or batch
        print(f"| {pair.title} | {name} | {batch:.2f} | {peer / batch:.2f}x | {single:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--graph", action="store_true")
    arguments = parser.parse_args()

    n_threads, rows = thread_count(), fresh_rows(arguments.rows)
    if arguments.graph:
        import tensorflow  # noqa: F401  Imported here so that it does not count as tracing.
    print(f"XGBoost {xgboost.__version__}, {n_threads} threads, {len(rows):,} rows\n")
    print("| Model | Predictor | µs per row | Speed against XGBoost | One row, µs |")
    print("|---|---|---|---|---|")
    for shape in arguments.shapes:
        compare(shape, rows, n_threads, arguments.graph)


if __name__ == "__main__":
    main()
