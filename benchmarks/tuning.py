"""The Tuner on Census, with every fifth row kept for the test.

`speed` sets it beside bayesian-optimization round XGBoost's `cross_val_score`, with the same trials
and folds. That cannot stop early, so it searches the number of trees too, and lower rates.
`search` sets its Bayesian search beside random search, seed by seed, on fewer rows, in minutes.
"""

import argparse
import time
from collections.abc import Callable

import numpy as np
import xgboost
from bayes_opt import BayesianOptimization
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

from benchmarks.datasets import BINARY, Dataset
from benchmarks.real_tables import census
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.trainer.tuning.result import Tuning, apply_overrides
from tfx_boost.trainer.tuning.search import tune

TRIALS, FOLDS = 25, 4
START = TrainerSettings(n_trees=100, max_depth=6, learning_rate=0.1)
Scorer = Callable[[Dataset], np.ndarray]


def search(data: Dataset, start: TrainerSettings, **settings: object) -> Tuning:
    tuner = TunerSettings.model_validate({"trials": TRIALS, "folds": FOLDS} | settings)
    return tune([data.rows], data.features, data.task, start, tuner)


def with_tuner(data: Dataset) -> Scorer:
    start = TrainerSettings()
    model = data.fit(apply_overrides(start, search(data, start).best_settings))
    return lambda test: test.predict(model)


def with_xgboost(data: Dataset) -> Scorer:
    def classifier(trees, rate, depth, l2, weight, rows, columns) -> xgboost.XGBClassifier:
        return xgboost.XGBClassifier(
            n_estimators=round(trees),
            learning_rate=np.exp(rate),
            max_depth=round(depth),
            reg_lambda=np.exp(l2),
            min_child_weight=np.exp(weight),
            subsample=rows,
            colsample_bynode=columns,
            **data.xgboost_types,
        )

    def score(**values: float) -> float:
        folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
        return cross_val_score(classifier(**values), X, y, cv=folds, scoring="neg_log_loss").mean()

    X, y = data.rows.features, data.rows.label
    bounds = {"trees": (50, 500), "depth": (3, 10), "rows": (0.5, 1), "columns": (0.1, 1)}
    logs = {"rate": (0.04, 0.4), "l2": (0.1, 100), "weight": (0.001, 20)}
    bounds |= {name: tuple(np.log(ends)) for name, ends in logs.items()}
    optimizer = BayesianOptimization(score, bounds, random_state=0, verbose=0)
    optimizer.maximize(init_points=8, n_iter=TRIALS - 8)
    model = classifier(**optimizer.max["params"]).fit(X, y)
    return lambda test: model.predict_proba(test.rows.features)[:, 1]


def compare_speed(train: Dataset, test: Dataset, sides: list[str]) -> None:
    tuners = {
        "ours": ("tfx-boost", with_tuner),
        "peer": (f"bayesian-optimization and XGBoost {xgboost.__version__}", with_xgboost),
    }
    search(train.take(np.arange(2000)), START, trials=2)  # Compiles the kernels.
    print("| Tuner | Seconds, final fit included | CPU seconds | Test log loss | Test AUC |")
    print("|---|---|---|---|---|")
    for name, run in (tuners[side] for side in sides):
        wall, cpu = time.perf_counter(), time.process_time()
        scorer = run(train)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        loss, auc = (metric(test.rows.label, scorer(test)) for metric in (log_loss, roc_auc_score))
        print(f"| {name} | {wall:.1f} | {cpu:.1f} | {loss:.4f} | {auc:.4f} |", flush=True)


def compare_searches(train: Dataset, test: Dataset, seeds: list[int]) -> None:
    print(
        "| Seed | Bayesian, CV | Random, CV | Bayesian, test | Random, test |\n" + "|---" * 5 + "|"
    )
    table = []
    for seed in seeds:
        found = [
            search(train, TrainerSettings(), method=method, seed=seed)
            for method in ("bayesian", "random")
        ]
        models = [train.fit(apply_overrides(TrainerSettings(), it.best_settings)) for it in found]
        scores = [it.trials[it.best].score for it in found]
        table.append(scores + [log_loss(test.rows.label, test.predict(model)) for model in models])
        print(f"| {seed} | {' | '.join(f'{loss:.5f}' for loss in table[-1])} |", flush=True)
    print(f"| Mean log loss | {' | '.join(f'{loss:.5f}' for loss in np.mean(table, axis=0))} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=["speed", "search"], default=["speed"])
    parser.add_argument("--sides", nargs="+", choices=["ours", "peer"], default=["ours", "peer"])
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(10)))
    parser.add_argument("--search-rows", type=int, default=8000)
    arguments = parser.parse_args()
    train, test = Dataset.of(*census(), BINARY).every_fifth()
    if "speed" in arguments.parts:
        compare_speed(train, test, arguments.sides)
    if "search" in arguments.parts:
        print()
        compare_searches(train.take(np.arange(arguments.search_rows)), test, arguments.seeds)


if __name__ == "__main__":
    main()
