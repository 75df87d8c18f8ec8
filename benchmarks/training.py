"""The estimators' `fit`, beside XGBoost, LightGBM and scikit-learn, on every core.

Unless a shape says otherwise, all grow 100 trees of depth 6 at a rate of 0.1, with an L2 penalty of
1 and a Hessian of 1 in each leaf. scikit-learn has no such limit, and takes 4 rows. Every fifth row
is held out to compare the models.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy.stats import sem

from benchmarks import real_tables
from benchmarks.matrices import count_matrix, flag_matrix, numeric_matrix, sparse_matrix
from benchmarks.quality import scores
from benchmarks.real_tables import Table
from benchmarks.synthetic_tables import numeric, shaped

LIBRARIES = ("tfx-boost", "xgboost", "lightgbm", "lightgbm-quantized", "scikit-learn")
OURS, XGBOOST, LIGHTGBM, QUANTIZED, SKLEARN = LIBRARIES
_SEEDS = 25


@dataclass(frozen=True)
class Case:
    read: Callable[[], Table]
    settings: dict = field(default_factory=dict)
    peers: Sequence[str] = LIBRARIES[1:]
    """Where all of them would take minutes, the fastest."""


def cases(data: Path | None) -> dict[str, Case]:
    forest = {"learner": "random_forest", "n_trees": 30, "max_depth": 20}
    lightgbm = (LIGHTGBM, QUANTIZED)
    found = {
        "1k": Case(partial(shaped, "1k")),
        "30k": Case(partial(shaped, "30k")),
        "1M": Case(partial(shaped, "1M"), peers=(XGBOOST, *lightgbm)),
        "1M-numeric": Case(partial(numeric, 1_250_000, 28), peers=(XGBOOST, *lightgbm)),
        "10M-20-trees": Case(partial(numeric, 12_500_000, 28), {"n_trees": 20}, [QUANTIZED]),
        "50-numeric": Case(partial(numeric_matrix, 400_000, 50), peers=(XGBOOST, QUANTIZED)),
        "one-hot": Case(partial(flag_matrix, 200_000, 12, 0), peers=lightgbm),
        "flags": Case(partial(flag_matrix, 200_000, 0, 400), peers=lightgbm),
        "sparse": Case(partial(sparse_matrix, 80_000, 4000, 0.005), peers=(XGBOOST, *lightgbm)),
        "wide": Case(partial(shaped, "wide"), peers=lightgbm),
        "categories": Case(partial(shaped, "categories"), peers=lightgbm),
        "classes-30-rounds": Case(partial(shaped, "classes"), {"n_trees": 30}, lightgbm),
        "255-leaves": Case(partial(shaped, "forest"), {"max_leaves": 255, "max_depth": None}),
        "forest-30-trees": Case(partial(shaped, "forest"), forest, [SKLEARN]),
        "census": Case(real_tables.census),
        "census-by-layer": Case(real_tables.census, {"growth": "layer"}, [XGBOOST]),
    }
    # Nothing was tuned on these.
    unseen = {
        "dense": partial(numeric_matrix, 700_000, 44, seed=5),
        "wide": partial(numeric_matrix, 11_000, 900, seed=6),
        "flags": partial(flag_matrix, 110_000, 7, 260),
        "sparse": partial(sparse_matrix, 150_000, 11_000, 0.0015),
        "counts": partial(count_matrix, 90_000, 170),
    }
    found |= {f"unseen-{name}": Case(it, peers=(XGBOOST, *lightgbm)) for name, it in unseen.items()}
    for name in ("letter", "flights") if data else ():
        found[name] = Case(partial(real_tables.published, data, name), peers=(XGBOOST, *lightgbm))
    return found


def estimator(library: str, classifies: bool, settings: dict):
    settings = {"n_trees": 100, "max_depth": 6} | settings
    n_trees, depth, leaves = settings["n_trees"], settings["max_depth"], settings.get("max_leaves")
    is_forest = "learner" in settings
    if library == OURS:
        from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor

        kind = BoostedTreesClassifier if classifies else BoostedTreesRegressor
        return kind(**settings, min_child_weight=None if is_forest else 1)
    shared = {"learning_rate": 0.1, "n_estimators": n_trees, "reg_lambda": 1, "min_child_weight": 1}
    if library == XGBOOST:
        from xgboost import XGBClassifier, XGBRegressor

        return (XGBClassifier if classifies else XGBRegressor)(
            **shared,
            max_depth=depth or 0,
            max_leaves=leaves,
            grow_policy="lossguide" if leaves else "depthwise",
            enable_categorical=True,
        )
    if library != SKLEARN:
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if classifies else LGBMRegressor)(
            **shared,
            max_depth=depth or -1,
            num_leaves=leaves or 2**depth,
            min_child_samples=1,
            use_quantized_grad=library == QUANTIZED,
            verbose=-1,
        )
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier

    if is_forest:
        return RandomForestClassifier(n_trees, max_depth=depth, n_jobs=-1)
    return HistGradientBoostingClassifier(
        max_iter=n_trees,
        max_depth=depth,
        max_leaf_nodes=leaves,
        l2_regularization=1,
        min_samples_leaf=4,
        early_stopping=False,
        categorical_features="from_dtype",
    )


def measure(library: str, table: Table, settings: dict) -> tuple[float, str]:
    """The seconds of the quickest of three fits, or fewer past 20 s, and the test score."""
    frame, labels = table
    if library == SKLEARN and "learner" in settings:  # Its forests take no categories.
        frame = real_tables.with_codes(frame)
    classifies, is_test = labels.dtype.kind == "i", np.arange(len(labels)) % 5 == 0
    training = frame[~is_test], labels[~is_test]
    estimator(library, classifies, settings | {"n_trees": 1}).fit(frame[:2000], labels[:2000])
    times = []
    while len(times) < 3 and sum(times) < 20:
        start = time.perf_counter()
        model = estimator(library, classifies, settings).fit(*training)
        times.append(time.perf_counter() - start)
    predict = model.predict_proba if classifies else model.predict
    name, score = scores(labels[is_test], predict(frame[is_test])).popitem()
    return min(times), f"{name} {score:.4f}"


def compare(name: str, case: Case, libraries: list[str]) -> None:
    table, cells, ours = case.read(), dict.fromkeys(libraries, ""), None
    for library in libraries:
        if library in (OURS, *case.peers):
            took, score = measure(library, table, case.settings)
            ours = ours or took
            cells[library] = f"{took:.3g} s ({took / ours:.1f}x), {score}"
    print(f"| {name} | {' | '.join(cells.values())} |", flush=True)


def compare_seeds(libraries: list[str]) -> None:
    """Which splits a greedy search meets first is luck, so one table cannot rank the libraries."""
    aucs: dict[str, list[float]] = {OURS: [], XGBOOST: [], LIGHTGBM: []}
    for seed in range(_SEEDS):
        frame, labels = numeric(50_000, 28, seed)
        for library, found in aucs.items():
            model = estimator(library, True, {}).fit(frame[:30_000], labels[:30_000])
            found.append(scores(labels[30_000:], model.predict_proba(frame[30_000:]))["AUC"])
    cells = dict.fromkeys(libraries, "")
    for library in cells.keys() & {XGBOOST, LIGHTGBM}:
        gaps = np.subtract(aucs[library], aucs[OURS])
        cells[library] = f"{gaps.mean():+.4f} ± {sem(gaps):.4f}, at most {np.abs(gaps).max():.4f}"
    print(f"| AUC over ours, {_SEEDS} numeric tables | {' | '.join(cells.values())} |", flush=True)


def added_memory(library: str, path: Path) -> str:
    """Run in a fresh process: the peak while training on 1M rows, over what was held before."""
    frame, labels = pd.read_pickle(path)
    estimator(library, True, {"n_trees": 1}).fit(frame[:5000], labels[:5000])
    before = psutil.Process().memory_info().rss
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    estimator(library, True, {"n_trees": 5}).fit(frame, labels)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return f"+{(peak - before) / 1e6:.0f} MB, to {peak / 1e6:.0f} MB"


def compare_memory(libraries: list[str]) -> None:
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder, context.Pool(1, maxtasksperchild=1) as pool:
        pd.to_pickle(numeric(1_000_000, 28), path := Path(folder, "table"))
        cells = [
            pool.apply(added_memory, (library, path)) if library in (OURS, LIGHTGBM) else ""
            for library in libraries
        ]
    print(f"| memory, 1M-numeric | {' | '.join(cells)} |", flush=True)


def compare_when_busy(libraries: list[str]) -> None:
    case = Case(partial(shaped, "1M", 250_000), peers=())
    compare("200k", case, libraries)
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        compare("200k, one core busy", case, libraries)
    finally:
        spinner.kill()


def time_compiling(libraries: list[str]) -> None:
    script = (
        "import numpy, tfx_boost; X = numpy.random.rand(200, 3);"
        "model = tfx_boost.BoostedTreesClassifier().fit(X, X[:, 0] > 0.5);"
        "model.predict(X); model.shap_values(X)"
    )
    with tempfile.TemporaryDirectory() as cache:
        for run in ("first use: fit, predict, SHAP", "second use"):
            start = time.perf_counter()
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", script], env=environment, check=True)
            print(f"| {run} | {time.perf_counter() - start:.1f} s {'| ' * len(libraries)}")


def main() -> None:
    others = {
        "seeds": compare_seeds,
        "memory": compare_memory,
        "busy": compare_when_busy,
        "compile": time_compiling,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"shapes, {', '.join(others)}; by default all")
    parser.add_argument("--data", type=Path, help="the folder of published data sets")
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    arguments = parser.parse_args()
    parts = {name: partial(compare, name, case) for name, case in cases(arguments.data).items()}
    parts |= others
    libraries = arguments.libraries
    print(f"| Shape | {' | '.join(libraries)} |\n" + "|---" * (1 + len(libraries)) + "|")
    for name in arguments.parts or parts:
        parts[name](libraries)


if __name__ == "__main__":
    main()
