"""Training time, binning included, beside XGBoost, LightGBM and scikit-learn.

All grow 100 trees at a rate of 0.1, of depth 6 unless the shape says otherwise, on every core.
Every fifth row is held out to show that the models are equally good.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks import real_tables
from benchmarks.quality import scores
from benchmarks.tables import as_matrix, mixed_table

LIBRARIES = ("tfx-boost", "xgboost", "lightgbm", "lightgbm-quantized", "scikit-learn")
_SKLEARN_CATEGORIES = 255


def synthetic(n_rows: int, n_numbers: int, cardinalities=(), n_classes: int = 2):
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal((n_rows, n_numbers), np.float32)
    used = numbers[:, :40]
    margins = used @ rng.normal(size=(used.shape[1], n_classes)) / np.sqrt(used.shape[1])
    margins += (used[:, :1] * used[:, 1:2] + np.sin(2 * used[:, 2:3])) * rng.normal(size=n_classes)
    codes = [(size * rng.random(n_rows) ** 2).astype(int) for size in cardinalities]
    for size, column in zip(cardinalities, codes, strict=True):
        margins += rng.normal(scale=0.2, size=(size, n_classes))[column]
    labels = np.argmax(margins + rng.gumbel(size=margins.shape), axis=1)
    matrix = np.column_stack([numbers, *(column.astype(np.float32) for column in codes)])
    return matrix, labels, np.arange(matrix.shape[1]) >= n_numbers


def from_frame(frame, labels):
    text = frame.select_dtypes("category")
    codes = {name: text[name].cat.codes.where(text[name].notna()) for name in text}
    return frame.assign(**codes).to_numpy(np.float32), labels.to_numpy(), frame.columns.isin(codes)


def shapes(data: Path | None) -> dict:
    """For each name, what makes the table, and our settings that differ from the usual."""
    sizes = (2, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 50, 64, 100, 150, 200) + (3, 7, 40) * 2
    found = {
        "1M": (lambda: as_matrix(mixed_table(1_250_000)), {}),
        "1M-numeric": (lambda: synthetic(1_250_000, 28), {}),
        "30k": (lambda: as_matrix(mixed_table(37_500)), {}),
        "1k": (lambda: as_matrix(mixed_table(1250)), {}),
        "500-columns": (lambda: synthetic(37_500, 500), {}),
        "categorical": (lambda: synthetic(250_000, 4, sizes), {}),
        "26-classes": (lambda: synthetic(12_500, 16, n_classes=26), {}),
        "255-leaves": (lambda: as_matrix(mixed_table(250_000)), {"max_leaves": 255}),
        "census": (lambda: from_frame(*real_tables.census()), {}),
        "census-by-layer": (lambda: from_frame(*real_tables.census()), {"growth": "layer"}),
    }
    for name in ("adult", "letter", "flights") if data else ():
        found[name] = (lambda name=name: from_frame(*real_tables.published(data, name)), {})
    return found


def fit(library: str, matrix, labels, is_categorical, settings: dict, n_trees: int = 100):
    classifies, leaves = labels.dtype.kind == "i", settings.get("max_leaves")
    depth, categorical = None if leaves else 6, np.flatnonzero(is_categorical).tolist()
    if library == "tfx-boost":
        from tfx_boost import BoostedTreesClassifier, BoostedTreesRegressor

        kind = BoostedTreesClassifier if classifies else BoostedTreesRegressor
        model = kind(n_trees=n_trees, max_depth=depth, categorical_features=categorical, **settings)
    elif library == "xgboost":
        from xgboost import XGBClassifier, XGBRegressor

        model = (XGBClassifier if classifies else XGBRegressor)(
            n_estimators=n_trees,
            max_depth=depth or 0,
            max_leaves=leaves,
            grow_policy="lossguide" if leaves else "depthwise",
            enable_categorical=True,
            feature_types=np.where(is_categorical, "c", "q").tolist(),
        )
    elif library == "scikit-learn":
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        fits = [i for i in categorical if np.nanmax(matrix[:, i]) < _SKLEARN_CATEGORIES]
        model = (HistGradientBoostingClassifier if classifies else HistGradientBoostingRegressor)(
            max_iter=n_trees,
            max_depth=depth,
            max_leaf_nodes=leaves,
            early_stopping=False,
            categorical_features=fits or None,
        )
    else:
        from lightgbm import LGBMClassifier, LGBMRegressor

        return (LGBMClassifier if classifies else LGBMRegressor)(
            n_estimators=n_trees,
            max_depth=depth or -1,
            num_leaves=leaves or 64,
            use_quantized_grad=library == "lightgbm-quantized",
            verbose=-1,
        ).fit(matrix, labels, categorical_feature=categorical)
    return model.set_params(learning_rate=0.1).fit(matrix, labels)


def measure(library: str, table, settings: dict) -> tuple[float, str]:
    """The seconds of the quickest of up to three fits, and the model's test score."""
    matrix, labels, is_categorical = table
    is_test = np.arange(len(labels)) % 5 == 0
    training = matrix[~is_test], labels[~is_test], is_categorical, settings
    fit(library, matrix[:5000], labels[:5000], is_categorical, settings, n_trees=1)
    times = []
    while len(times) < 3 and sum(times) < 1.5:
        start = time.perf_counter()
        model = fit(library, *training)
        times.append(time.perf_counter() - start)
    predict = model.predict_proba if labels.dtype.kind == "i" else model.predict
    name, score = scores(labels[is_test], predict(matrix[is_test])).popitem()
    return min(times), f"{name} {score:.4f}"


def compare(name: str, table, settings: dict, libraries: list[str]) -> None:
    results = {library: measure(library, table, settings) for library in libraries}
    ours = results[libraries[0]][0]
    cells = [f"{took:.2f} s ({took / ours:.1f}x), {score}" for took, score in results.values()]
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


def added_memory(library: str, folder: str) -> str:
    """Run in a fresh process: the peak while training on 1M rows, over what was held before."""
    table = [np.load(Path(folder, f"{index}.npy")) for index in range(3)]
    fit(library, table[0][:5000], table[1][:5000], table[2], {}, n_trees=1)
    before = psutil.Process().memory_info().rss
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    fit(library, *table, {}, n_trees=10)
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    return f"+{(peak - before) / 1e6:.0f} MB, to {peak / 1e6:.0f} MB"


def compare_memory(libraries: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for index, array in enumerate(as_matrix(mixed_table(1_000_000))):
            np.save(Path(folder, f"{index}.npy"), array)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            cells = [pool.apply(added_memory, (library, folder)) for library in libraries]
    print(f"| memory | {' | '.join(cells)} |")


def compare_when_busy(libraries: list[str]) -> None:
    table = as_matrix(mixed_table(250_000))
    compare("200k", table, {}, libraries)
    spinner = subprocess.Popen([sys.executable, "-c", "while True: pass"])
    try:
        compare("200k, one core busy", table, {}, libraries)
    finally:
        spinner.kill()


def time_compiling() -> None:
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
            print(f"| {run} | {time.perf_counter() - start:.1f} s |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="shapes, memory, busy or compile; by default all")
    parser.add_argument("--data", type=Path, help="the folder of published data sets")
    parser.add_argument("--libraries", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    arguments = parser.parse_args()
    known, libraries = shapes(arguments.data), arguments.libraries
    print(f"| Shape | {' | '.join(libraries)} |\n" + "|---" * (1 + len(libraries)) + "|")
    for part in arguments.parts or [*known, "memory", "busy", "compile"]:
        if part == "memory":
            compare_memory(libraries)
        elif part == "busy":
            compare_when_busy(libraries)
        elif part == "compile":
            time_compiling()
        else:
            make, settings = known[part]
            compare(part, make(), settings, libraries)


if __name__ == "__main__":
    main()
