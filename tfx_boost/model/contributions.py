"""TF Boosted Trees' directional feature contributions. They are not Shapley values."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.model.bins import as_rows
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import find_leaves, rows_per_task
from tfx_boost.model.routing import route
from tfx_boost.runtime.jit import kernel
from tfx_boost.runtime.threads import run_ranges


def directional_contributions(
    ensemble: Ensemble, X: ArrayLike, n_threads: int | None = None
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Contributions, shape (rows, features, outputs), and the bias, shape (outputs,).

    A row starts from the trees' roots and follows its path through each tree in order. Each change
    in its prediction is credited to the feature split on. With the `logit` link the bias and the
    contributions add up to the second class's probability, with `softmax` to each class's, and
    otherwise to the margin without the offset.
    """
    rows = as_rows(ensemble, X)
    path_length = int(route(ensemble).depth.max(initial=0))
    inner = np.flatnonzero(ensemble.feature != LEAF)
    parent = np.full(len(ensemble.feature), LEAF)
    parent[ensemble.left[inner]] = parent[ensemble.right[inner]] = inner

    start_margin = ensemble.base_margin.copy()
    outputs = ensemble.tree_output[:, None] + np.arange(ensemble.value.shape[1])
    np.add.at(start_margin, outputs, ensemble.value[ensemble.tree_start[:-1]])
    is_probability = ensemble.link in ("logit", "softmax")
    bias = start_margin
    if is_probability:
        bias = apply_link(ensemble.link, start_margin[None])[0, -ensemble.n_outputs :]
    contributions = np.zeros((rows.shape[0], len(ensemble.features), ensemble.n_outputs))

    def credit(start: int, stop: int) -> None:
        _credit_paths(
            find_leaves(ensemble, rows[start:stop]),
            parent,
            ensemble.feature,
            ensemble.value,
            ensemble.tree_output,
            is_probability,
            np.tile(start_margin, (stop - start, 1)),
            np.tile(bias, (stop - start, 1)),
            np.empty(path_length, np.int64),
            np.empty(ensemble.n_outputs),
            contributions[start:stop],
        )

    run_ranges(credit, rows.shape[0], rows_per_task(ensemble), n_threads)
    return contributions, bias


@kernel
def _credit_paths(
    leaves: NDArray,
    parent: NDArray,
    feature: NDArray,
    value: NDArray,
    tree_output: NDArray,
    is_probability: bool,
    margins: NDArray,
    predictions: NDArray,
    path: NDArray,
    odds: NDArray,
    contributions: NDArray,
) -> None:
    """`margins` and `predictions` are each row's running ones. `path` and `odds` are scratch."""
    n_outputs = len(odds)
    for tree in range(len(leaves)):
        for row in range(len(margins)):
            node, depth = np.int64(leaves[tree, row]), 0
            while parent[node] != LEAF:
                path[depth], node, depth = node, parent[node], depth + 1
            for step in range(depth - 1, -1, -1):
                for index in range(value.shape[1]):
                    change = value[path[step], index] - value[node, index]
                    margins[row, tree_output[tree] + index] += change
                total = 1.0
                if is_probability:
                    # A single margin is a softmax against a first class whose margin is zero.
                    top = 0.0 if n_outputs == 1 else -np.inf
                    for output in range(n_outputs):
                        top = max(top, margins[row, output])
                    total = np.exp(-top) if n_outputs == 1 else 0.0
                    for output in range(n_outputs):
                        odds[output] = np.exp(margins[row, output] - top)
                        total += odds[output]
                for output in range(n_outputs):
                    now = odds[output] / total if is_probability else margins[row, output]
                    contributions[row, feature[node], output] += now - predictions[row, output]
                    predictions[row, output] = now
                node = path[step]
