"""Ranking, and claim counts with exposure, beside LightGBM at the same settings."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance, ndcg_score

from benchmarks.datasets import Dataset
from benchmarks.experiments.reporting import Folders, print_table, spread, timed
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Task

SHAPE = {"learning_rate": 0.1, "min_samples_leaf": 50, "min_child_weight": 1e-3, "l2": 1.0}
PEER = {
    "learning_rate": 0.1,
    "min_data_in_leaf": 50,
    "lambda_l2": 1.0,
    "num_threads": 1,
    "verbose": -1,
}


def ndcg(rows: Batch, scores: np.ndarray, at: int) -> float:
    """Over the queries that have a relevant row and something to rank."""
    queries = [rows.group == query for query in np.unique(rows.group)]
    ranked = [query for query in queries if query.sum() > 1 and rows.label[query].any()]
    return np.mean([ndcg_score([2 ** rows.label[q] - 1], [scores[q]], k=at) for q in ranked])


def ranking(folders: Folders) -> None:
    files = [folders.data / "lambdarank" / f"rank_{part}.csv" for part in ("train", "test")]
    frame = pd.concat(map(pd.read_csv, files)).sort_values("qid", kind="stable")
    query = pd.factorize(frame.pop("qid"))[0]
    data = Dataset.of(frame, frame.pop("relevance"), Task("lambdarank"), group=query)
    results: dict[str, list] = {"tfx-boost": [], "LightGBM": []}
    for fold in range(5):
        train, test = (
            data.take(np.flatnonzero((query % 5 == fold) == held)) for held in (False, True)
        )
        model, seconds = timed(
            train.fit, TrainerSettings(n_trees=100, max_leaves=31, n_threads=1, **SHAPE)
        )
        sizes = np.unique(train.rows.group, return_counts=True)[1]
        rows = lightgbm.Dataset(train.rows.features, train.rows.label, group=sizes)
        peer, peer_seconds = timed(lightgbm.train, PEER | {"objective": "lambdarank"}, rows, 100)
        sides = (test.predict(model), seconds), (peer.predict(test.rows.features), peer_seconds)
        for found, (scores, took) in zip(results.values(), sides, strict=True):
            found.append([ndcg(test.rows, scores, 5), ndcg(test.rows, scores, 10), took])
    _print(["NDCG@5", "NDCG@10"], results)


def claims(folders: Folders) -> None:
    frame = pd.read_csv(folders.data / "be_mtpl" / "beMTPL97.csv.gz")
    frame = frame.drop(columns=["id", "claim", "amount", "average"])
    offset = np.log(frame.pop("expo").to_numpy())
    data = Dataset.of(frame, frame.pop("nclaims"), Task("poisson"), offset=offset)
    results: dict[str, list] = {"tfx-boost": [], "LightGBM": [], "One rate for all": []}
    for train, test in data.folds():
        model, seconds = timed(
            train.fit, TrainerSettings(n_trees=100, max_leaves=8, n_threads=1, **SHAPE)
        )
        intercept = np.log(train.rows.label.sum() / np.exp(train.rows.offset).sum())
        rows = lightgbm.Dataset(
            train.rows.features,
            train.rows.label,
            init_score=train.rows.offset + intercept,
            categorical_feature=data.categorical,
        )
        peer, peer_seconds = timed(
            lightgbm.train, PEER | {"objective": "poisson", "num_leaves": 8}, rows, 100
        )
        constant = np.exp(test.rows.offset + intercept)
        sides = [
            (test.predict(model), seconds),
            (constant * peer.predict(test.rows.features), peer_seconds),
            (constant, 0),
        ]
        for found, (counts, took) in zip(results.values(), sides, strict=True):
            deviance = mean_poisson_deviance(test.rows.label, counts)
            found.append([deviance, counts.sum() / test.rows.label.sum(), took])
    _print(["Poisson deviance", "Predicted over actual claims"], results)


def _print(metrics: list[str], results: dict[str, list]) -> None:
    rows = []
    for title, folds in results.items():
        *scores, seconds = np.transpose(folds)
        rows.append([title, *map(spread, scores), f"{seconds.mean():.2f}"])
    print_table(["Learner", *metrics, "Seconds per fit"], rows)
