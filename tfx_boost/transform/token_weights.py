"""What each token says of the label. `has` is 1 where a row has a token, shape (rows, tokens)."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Floats = NDArray[np.float64]

_PENALTY, _TOLERANCE, _MOST_STEPS = 1.5, 0.01, 60
_COMMON_ROWS, _MEDIAN_OF_CHI_SQUARED = 10, 0.455


def ridge_weights(
    has: "csr_matrix", rarities: NDArray[np.int64], targets: Floats, weights: Floats
) -> Floats:
    """Shape (tokens, targets), for rows of `rarities` that are scaled to a length of 1."""
    if not weights.any():
        return np.zeros((has.shape[1], targets.shape[1]))
    # No intercept: it would tell the trees the other folds' mean, and so that of a row's own.
    weights, standard = _standardised(targets, weights)
    counts, sums = has.T @ weights, has.T @ (weights * standard)
    # A token that is telling by itself is shrunk less, so a few keywords stand out from chatter.
    boosts = ((sums**2).max(axis=1, keepdims=True) / (counts + 1)) ** 0.25
    columns = rarities[:, None] * boosts
    columns *= np.sqrt((counts * rarities[:, None] ** 2).sum() / ((counts * columns**2).sum() or 1))
    rows = 1 / np.sqrt(has @ rarities[:, None] ** 2 + 1)

    def normal(solution: Floats) -> Floats:
        fitted = has @ (columns * solution)
        return columns * (has.T @ (weights * rows**2 * fitted)) + _PENALTY * solution

    return columns * _solve(normal, columns * (has.T @ (weights * rows * standard)))


def surprise(has: "csr_matrix", targets: Floats, weights: Floats) -> Floats:
    """For each token, minus the log of the chance that noise would tie it so to a target."""
    if not weights.any():
        return np.zeros(has.shape[1])
    weights, standard = _standardised(targets, weights)
    terms = weights * standard
    sums, variances = np.abs(has.T @ terms), has.T @ weights**2 + 1e-12
    # Rows that are near copies make every token look telling. The usual token shows by how much.
    usual = (sums**2 / variances)[variances[:, 0] >= _COMMON_ROWS]
    inflation = max(1, np.median(usual) / _MEDIAN_OF_CHI_SQUARED) if len(usual) else 1
    # Bernstein's bound, which also holds for a rare token and a rare class.
    bounds = sums**2 / (2 * variances + 2 / 3 * np.abs(terms).max(axis=0) * sums)
    return bounds.max(axis=1) / inflation


def _standardised(targets: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weights as a column, with a mean of 1 where they count, and the targets' z-scores."""
    weights = (weights / weights[weights > 0].mean())[:, None]
    centred = targets - (weights * targets).sum(axis=0) / weights.sum()
    spreads = np.sqrt((weights * centred**2).sum(axis=0) / weights.sum())
    return weights, centred / np.where(spreads > 1e-9, spreads, np.inf)


def _solve(times: Callable[[Floats], Floats], wanted: Floats) -> Floats:
    """Conjugate gradients, for all columns at once."""
    solution, residual, direction = np.zeros_like(wanted), wanted, wanted
    error = first_error = (wanted**2).sum(axis=0)
    for _ in range(_MOST_STEPS):
        if (error <= _TOLERANCE**2 * first_error).all():
            break
        moved = times(direction)
        step = error / ((direction * moved).sum(axis=0) + 1e-300)
        solution, residual = solution + step * direction, residual - step * moved
        error, before = (residual**2).sum(axis=0), error
        direction = residual + error / (before + 1e-300) * direction
    return solution
