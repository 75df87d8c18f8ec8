"""Cazoo's comparison of TF Boosted Trees with XGBoost and scikit-learn, on one thread."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import xgboost
from sklearn import ensemble, metrics
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.datasets import BINARY, Dataset
from benchmarks.experiments.reporting import Folders, print_table, spread, timed
from benchmarks.real_tables import published
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.task import Task

DEPTH, RATE = 6, 0.1
Predictor = Callable[[Dataset], np.ndarray]


def ours(data: Dataset, n_trees: int, **more: object) -> Predictor:
    shared = {"n_trees": n_trees, "max_depth": DEPTH, "learning_rate": RATE, "n_threads": 1}
    model = data.fit(TrainerSettings.model_validate(shared | more))
    return lambda test: test.predict(model)


def with_xgboost(data: Dataset, n_trees: int) -> Predictor:
    kind = xgboost.XGBClassifier if data.task.is_classifier else xgboost.XGBRegressor
    shape = {"n_estimators": n_trees, "max_depth": DEPTH, "learning_rate": RATE}
    return _fitted(kind(**shape, n_jobs=1, **data.xgboost_types), data)


def with_scikit_learn(data: Dataset, n_trees: int) -> Predictor:
    is_classifier = data.task.is_classifier
    kind = (
        ensemble.GradientBoostingClassifier if is_classifier else ensemble.GradientBoostingRegressor
    )
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), data.categorical),
        remainder=SimpleImputer(strategy="median"),
    )
    trees = kind(n_estimators=n_trees, max_depth=DEPTH, learning_rate=RATE, random_state=0)
    return _fitted(make_pipeline(encode, trees), data)


def _fitted(model, data: Dataset) -> Predictor:
    model.fit(data.rows.features, data.rows.label)
    if data.task.is_classifier:
        return lambda test: model.predict_proba(test.rows.features)[:, 1]
    return lambda test: model.predict(test.rows.features)


LEARNERS = {
    "tfx-boost, by layer": partial(ours, growth="layer"),
    "tfx-boost, by depth": partial(ours, growth="depth"),
    "XGBoost": with_xgboost,
    "scikit-learn": with_scikit_learn,
}


@dataclass(frozen=True)
class Folded:
    """One learner's results, fold by fold."""

    labels: tuple[np.ndarray, ...]
    predictions: tuple[np.ndarray, ...]
    seconds: tuple[float, ...]

    @classmethod
    def of(
        cls, learner: Callable[[Dataset, int], Predictor], data: Dataset, n_trees: int
    ) -> "Folded":
        results = []
        for train, test in data.folds():
            predict, seconds = timed(learner, train, n_trees)
            results.append((test.rows.label, predict(test), seconds))
        return cls(*zip(*results, strict=True))

    def scores(self, metric: Callable[[np.ndarray, np.ndarray], float]) -> list[float]:
        return list(map(metric, self.labels, self.predictions))

    def cells(self, metric: Callable[[np.ndarray, np.ndarray], float]) -> list[str]:
        return [spread(self.scores(metric)), f"{np.mean(self.seconds):.2f}"]


def _compare(data: Dataset, name: str, metric: Callable) -> dict[tuple[int, str], Folded]:
    results = {
        (n_trees, title): Folded.of(learner, data, n_trees)
        for n_trees in (100, 200)
        for title, learner in LEARNERS.items()
    }
    rows = ([*key, *result.cells(metric)] for key, result in results.items())
    print_table(["Trees", "Learner", name, "Seconds per fit"], rows)
    return results


def housing(folders: Folders) -> None:
    data = Dataset.of(*published(folders.data, "housing"), Task("squared"))
    _compare(data, "MSLE", lambda y, guess: metrics.mean_squared_log_error(y, guess.clip(min=0)))


def _census(folders: Folders) -> Dataset:
    return Dataset.of(*published(folders.data, "adult"), BINARY)


def census(folders: Folders) -> None:
    results = _compare(_census(folders), "AUC", metrics.roc_auc_score)
    with folders.plot("census-roc", 2) as (whole, corner):
        for title in LEARNERS:
            result = results[100, title]
            curve = metrics.roc_curve(
                np.concatenate(result.labels), np.concatenate(result.predictions)
            )
            for panel in (whole, corner):
                panel.plot(*curve[:2], label=title, linewidth=1)
                panel.set(xlabel="False positive rate", ylabel="True positive rate")
        whole.set(title="Census, 100 trees, all five folds")
        whole.legend()
        corner.set(xlim=(0.05, 0.25), ylim=(0.65, 0.92), title="The bend, enlarged")


def sampled_layers(folders: Folders) -> None:
    data, results = _census(folders), {}
    for percent in (30, 60, 90, 100):
        batch = {"batch_size": len(data.rows) * 4 // 5 * percent // 100} if percent < 100 else {}
        results[percent] = Folded.of(partial(ours, growth="layer", **batch), data, 100)
    rows = ([f"{share}%", *it.cells(metrics.roc_auc_score)] for share, it in results.items())
    print_table(["Rows that a layer sees", "AUC", "Seconds per fit"], rows)
