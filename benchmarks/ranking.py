"""LambdaRank through the estimators on every core, beside LightGBM's and XGBoost's rankers.

All grow 100 trees of 31 leaves with 50 rows or more, where the library has such a limit, and pair
the first 30 places of a query with all others. A fifth of the queries is held out.
"""

import time

import numpy as np
from lightgbm import LGBMRanker
from sklearn.metrics import ndcg_score
from xgboost import XGBRanker

from benchmarks.matrices import numeric_matrix
from tfx_boost import BoostedTreesRegressor

SHAPES = [(1000, 120, 60), (2500, 25, 136)]
"""Queries, rows in each, and columns."""


def fitted(library: str, rows: np.ndarray, relevance: np.ndarray, size: int, n_trees: int = 100):
    query = np.arange(len(rows)) // size
    if library == "tfx-boost":
        shape = {"n_trees": n_trees, "max_leaves": 31, "min_samples_leaf": 50}
        ours = BoostedTreesRegressor(objective="lambdarank", learning_rate=0.1, l2=1, **shape)
        return ours.fit(rows, relevance, group=query)
    shared = {"n_estimators": n_trees, "learning_rate": 0.1, "reg_lambda": 1}
    if library == "XGBoost":
        shape = {"max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"}
        pairs = {"lambdarank_pair_method": "topk", "lambdarank_num_pair_per_sample": 30}
        return XGBRanker(**shared, **shape, **pairs).fit(rows, relevance, qid=query)
    is_quantized = library != "LightGBM"
    peer = LGBMRanker(**shared, min_child_samples=50, use_quantized_grad=is_quantized, verbose=-1)
    return peer.fit(rows, relevance, group=np.bincount(query))


def compare(libraries: list[str], n_queries: int, size: int, n_columns: int) -> None:
    rows, noisy = numeric_matrix(n_queries * size, n_columns, seed=size)
    merit = rows[:, :10].sum(axis=1) + 2 * rows[:, 10] * rows[:, 11] + 3 * noisy
    relevance = np.digitize(merit, np.quantile(merit, [0.5, 0.8, 0.95, 0.99]))
    n_fitted, cells, ours = n_queries * 4 // 5 * size, [], None
    for library in libraries:
        fitted(library, rows[: 50 * size], relevance[: 50 * size], size, 1)
        start = time.perf_counter()
        model = fitted(library, rows[:n_fitted], relevance[:n_fitted], size)
        took = time.perf_counter() - start
        gains, scores = 2.0 ** relevance[n_fitted:] - 1, model.predict(rows[n_fitted:])
        ndcg = ndcg_score(gains.reshape(-1, size), scores.reshape(-1, size), k=10)
        ours = ours or took
        cells.append(f"{took:.3g} s ({took / ours:.1f}x), NDCG@10 {ndcg:.4f}")
    print(f"| {n_fitted:,} rows, {n_columns} columns, queries of {size} | {' | '.join(cells)} |")


def main() -> None:
    libraries = ["tfx-boost", "LightGBM", "LightGBM, quantized", "XGBoost"]
    print(f"| Table | {' | '.join(libraries)} |\n" + "|---" * (1 + len(libraries)) + "|")
    for shape in SHAPES:
        compare(libraries, *shape)


if __name__ == "__main__":
    main()
