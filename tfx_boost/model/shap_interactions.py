"""Exact path-dependent SHAP interaction values, kept only for the pairs that share a path."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.bins import GROUP, as_rows
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.routing import route
from tfx_boost.model.shap_pairs import plan_pairs
from tfx_boost.model.tree_shap import credit_rows
from tfx_boost.runtime.jit import kernel

MAX_CELLS = 2**22
"""The most effects in one batch: pairs times outputs times rows."""
_ROWS_IN_A_CACHE_LINE = 8


@dataclass(frozen=True)
class Interactions:
    """The effects of some rows, which add up to the margin less the base value."""

    pairs: NDArray[np.int64]
    """Shape (2, pairs), the lower index first. A feature with itself stands for its main effect."""
    effects: NDArray[np.float64]
    """Shape (pairs, outputs, rows). A pair's whole effect, which a matrix holds as two halves."""


def shap_interactions(
    ensemble: Ensemble, X: ArrayLike, n_threads: int | None = None
) -> Iterator[Interactions]:
    """The rows' effects in batches, all with the same pairs."""
    rows, pairs = as_rows(ensemble, X), route(ensemble).columns[plan_pairs(ensemble).slots]
    n_pairs = pairs.shape[1]

    def batch(part: NDArray) -> Interactions:
        effects = np.empty((n_pairs, ensemble.n_outputs, part.shape[0]))

        def store(group: slice, found: NDArray) -> None:
            effects[..., group] = found

        _find_effects(ensemble, part, store, n_threads)
        return Interactions(pairs, effects)

    step = max(MAX_CELLS // max(n_pairs * ensemble.n_outputs, 1), 1)
    step -= step % GROUP if step > GROUP else 0
    return (batch(rows[start : start + step]) for start in range(0, rows.shape[0], step))


def interaction_matrices(
    ensemble: Ensemble, X: ArrayLike, n_threads: int | None = None
) -> NDArray[np.float64]:
    """shap's layout, shape (rows, features, features, outputs)."""
    rows, pairs = as_rows(ensemble, X), route(ensemble).columns[plan_pairs(ensemble).slots]
    matrices = _zero_matrices(rows.shape[0], rows.shape[1], ensemble.n_outputs)

    def store(group: slice, effects: NDArray) -> None:
        _fill_matrices(pairs, np.ascontiguousarray(effects), matrices[group])

    _find_effects(ensemble, rows, store, n_threads)
    return matrices


def _find_effects(
    ensemble: Ensemble,
    rows: NDArray,
    store: Callable[[slice, NDArray], None],
    n_threads: int | None,
) -> None:
    plan, n_slots = plan_pairs(ensemble), len(route(ensemble).columns)
    n_pairs = plan.slots.shape[1]
    others = np.tile(np.arange(n_slots, n_pairs), 2)
    halves = sparse_map(plan.slots[:, n_slots:].ravel(), others, 0.5, (n_slots, n_pairs))

    def finish(group: slice, credit: NDArray) -> None:
        # A main effect is what a SHAP value has left after its half of each pair.
        credit[:n_slots] -= mapped(halves, credit)
        store(group, credit)

    credit_rows(ensemble, rows, plan, finish, n_threads)


def sparse_map(to: NDArray, source: NDArray, weight: ArrayLike, shape: tuple[int, int]) -> Any:
    """A matrix that adds `weight` times each `source` to its `to`."""
    from scipy import sparse  # Slow to import.

    return sparse.csr_matrix((np.broadcast_to(weight, len(to)).copy(), (to, source)), shape)


def mapped(matrix: Any, effects: NDArray) -> NDArray[np.float64]:
    """`matrix` times the first axis of `effects`."""
    n_pairs, n_outputs, n_rows = effects.shape
    flat = matrix @ effects.reshape(n_pairs, n_outputs * n_rows)
    return flat.reshape(len(flat), n_outputs, n_rows)


def as_matrices(found: Interactions, n_features: int) -> NDArray[np.float64]:
    """In the layout of `interaction_matrices`."""
    _, n_outputs, n_rows = found.effects.shape
    matrices = _zero_matrices(n_rows, n_features, n_outputs)
    _fill_matrices(found.pairs, found.effects, matrices)
    return matrices


def _zero_matrices(n_rows: int, n_features: int, n_outputs: int) -> NDArray[np.float64]:
    # The system would lend more than it has, and then kill the process.
    size = 8 * n_rows * n_features**2 * n_outputs
    if size > os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"):
        raise DataError(
            f"The interaction values of {n_rows:,} rows of {n_features:,} columns take "
            f"{size / 1e9:,.0f} GB, which is more than this machine has. Explain fewer rows."
        )
    return np.zeros((n_rows, n_features, n_features, n_outputs))


@kernel
def _fill_matrices(pairs: NDArray, effects: NDArray, matrices: NDArray) -> None:
    _, n_outputs, n_rows = effects.shape
    for start in range(0, n_rows, _ROWS_IN_A_CACHE_LINE):
        for pair in range(len(effects)):
            one, other = np.uint64(pairs[0, pair]), np.uint64(pairs[1, pair])
            share = 1.0 if one == other else 0.5
            for row in range(start, min(start + _ROWS_IN_A_CACHE_LINE, n_rows)):
                for output in range(n_outputs):
                    value = share * effects[pair, output, row]
                    matrices[row, one, other, output] = matrices[row, other, one, output] = value


def ranked_pairs(batches: Iterable[Interactions]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Pairs of two features, the strongest first, and their mean absolute effect.

    The effects on more than two classes are added up. Pairs with no effect are left out.
    """
    pairs, total, n_rows = np.empty((2, 0), np.int64), np.zeros(0), 0
    for batch in batches:
        # Two outputs are two classes, which mirror each other.
        effects = batch.effects[:, 1:] if batch.effects.shape[1] == 2 else batch.effects
        pairs, total = batch.pairs, np.abs(effects).sum(axis=(1, 2)) + (total if n_rows else 0)
        n_rows += effects.shape[2]
    # Effects that cancel exactly leave rounding errors.
    (real,) = np.nonzero((pairs[0] != pairs[1]) & (total > 1e-12 * total.max(initial=0)))
    order = real[np.argsort(-total[real], kind="stable")]
    return pairs[:, order], total[order] / n_rows
