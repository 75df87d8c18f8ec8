"""Training on a GPU beside XGBoost and the CPU. It needs the estimators' dependencies and XGBoost.

With CuPy installed, XGBoost is also given rows that CuPy copies to the GPU, the copy timed too.
"""

import argparse
import importlib.util
import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numba import cuda
from sklearn.metrics import log_loss

from benchmarks.matrices import numeric_matrix
from tfx_boost import BoostedTreesClassifier
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.runtime.threads import thread_count

# Rows, columns, classes and rounds.
SHAPES = {
    "10M": (10_000_000, 28, 2, 500),
    "1M": (1_000_000, 28, 2, 500),
    "wide": (1_000_000, 500, 2, 200),
    "classes": (1_000_000, 28, 26, 50),
    "100k": (100_000, 28, 2, 500),
}
_TEST_ROWS = 200_000
_EQUAL = 0.001
"""If our loss is worse by a larger share, we add rounds until it is not."""
_SHARED = {"max_depth": 6, "learning_rate": 0.1, "min_child_weight": 1}


def ours(X: np.ndarray, y: np.ndarray, n_rounds: int, device: str = "cuda", **settings):
    return BoostedTreesClassifier(n_trees=n_rounds, device=device, **_SHARED | settings).fit(X, y)


def xgboost(X: np.ndarray, y: np.ndarray, n_rounds: int, through_cupy: bool = False):
    from xgboost import XGBClassifier

    settings = _SHARED
    if y.max() > 1:  # Its softmax Hessian is twice ours on average. This evens the steps.
        settings = settings | {"learning_rate": 0.2, "min_child_weight": 2, "reg_lambda": 2}
    if through_cupy:
        import cupy

        X, y = cupy.asarray(X), cupy.asarray(y)
    return XGBClassifier(n_estimators=n_rounds, device="cuda", **settings).fit(X, y)


def timed(run: Callable[[], object], repeats: int) -> tuple[float, object]:
    """The shortest time, and the last result."""
    times = []
    for _ in range(repeats):
        start, result = time.perf_counter(), run()
        times.append(time.perf_counter() - start)
    return min(times), result


def copy_rate() -> float:
    """Bytes read and written in a second, by a copy within the GPU."""
    source, target = (cuda.device_array(2**30, np.uint8) for _ in range(2))

    def copy() -> None:
        target.copy_to_device(source)
        cuda.synchronize()

    return 2 * source.nbytes / timed(copy, 10)[0]


def least_bytes(model: Ensemble, n_rows: int) -> float:
    """What all rounds must move, if histograms read only the root and the smaller siblings.

    Each such row has its bins, 8 bytes of gradients and 4 of index. Once in each tree, every row's
    label is read, its margin is read and written, and its gradients are written.
    """
    splits = np.flatnonzero(model.feature != LEAF)
    left, right = model.left[splits], model.right[splits]
    is_searched = (model.feature[left] != LEAF) | (model.feature[right] != LEAF)
    summed = np.minimum(model.cover[left], model.cover[right])[is_searched].sum()
    row_bytes = len(model.features) + 12
    return model.n_trees * n_rows * (row_bytes + 32) + summed * row_bytes


def against_xgboost(shapes: list[str], repeats: int, seed: int) -> None:
    sides = {"ours": ours, "XGBoost": xgboost}
    if importlib.util.find_spec("cupy"):
        sides["XGBoost through CuPy"] = partial(xgboost, through_cupy=True)
    rate = copy_rate()
    print(f"A copy within the GPU moves {rate / 1e12:.2f} TB/s.")
    for name in shapes:
        n_rows, n_columns, n_classes, n_rounds = SHAPES[name]
        X, y = numeric_matrix(n_rows + _TEST_ROWS, n_columns, n_classes, seed)
        print(f"{n_rows:,} rows, {n_columns} columns, {n_classes} classes, {n_rounds} rounds")
        losses = []
        for side, fit in sides.items():
            fit(X[:5000], y[:5000], 1)  # Compiles and loads the kernels.
            one_round = timed(partial(fit, X[:n_rows], y[:n_rows], 1), repeats)[0]
            seconds, model = timed(partial(fit, X[:n_rows], y[:n_rows], n_rounds), repeats)
            each = (seconds - one_round) / (n_rounds - 1)
            if side == "ours":
                own, floor = seconds, least_bytes(model.ensemble_, n_rows) / n_rounds / rate
                remark = f"floor {1000 * floor:.2f} ms ({each / floor:.1f}x)"
            else:
                remark = f"{seconds / own:.2f}x ours"
                model.set_params(device="cpu")
            loss = log_loss(y[n_rows:], model.predict_proba(X[n_rows:]))
            print(
                f"  {side:21} {seconds:6.2f} s, test log loss {loss:.5f}, a fit of one round "
                f"{one_round:.2f} s, a round {1000 * each:.2f} ms, {remark}",
                flush=True,
            )
            losses.append(loss)
        while losses[0] > min(losses[1:]) * (1 + _EQUAL):
            n_rounds += math.ceil(n_rounds / 10)
            seconds, model = timed(partial(ours, X[:n_rows], y[:n_rows], n_rounds), repeats)
            last, losses[0] = losses[0], log_loss(y[n_rows:], model.predict_proba(X[n_rows:]))
            print(f"  ours, {n_rounds} rounds: {seconds:.2f} s, test log loss {losses[0]:.5f}")
            if losses[0] > last:
                break


def against_the_cpu(repeats: int, seed: int) -> None:
    X, y = numeric_matrix(1_000_000, 28, seed=seed)
    counts = [2**power for power in range(thread_count().bit_length())]
    print(f"Seconds for 100 rounds on 28 columns: the GPU, then the CPU on {counts} threads")
    for n_rows in (1000, 3000, 10_000, 30_000, 100_000, 300_000, 1_000_000):
        fit = partial(ours, X[:n_rows], y[:n_rows], 100)
        fits = [fit, *(partial(fit, "cpu", n_threads=count) for count in counts)]
        print(f"{n_rows:>9,}", *(f"{timed(one, repeats)[0]:7.3f}" for one in fits), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="*", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--no-cpu", action="store_true", help="leave out the CPU's times")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"{cuda.get_current_device().name}, with {thread_count()} cores")
    against_xgboost(arguments.shapes, arguments.repeats, arguments.seed)
    if not arguments.no_cpu:
        against_the_cpu(arguments.repeats, arguments.seed)


if __name__ == "__main__":
    main()
