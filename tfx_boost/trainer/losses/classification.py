"""The losses of classifiers."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.jit import exp, kernel
from tfx_boost.trainer.losses.loss import Loss, Pointwise, Targets
from tfx_boost.trainer.team import each

_LEAST_SHARE = 1e-9
"""Stands in for the share of a class that has no training row."""
_LEAST_HESSIAN = 1e-16
_TILE_ROWS = 120


def _log_shares(targets: Targets, n_classes: int) -> NDArray[np.float64]:
    totals = np.array([targets.total(targets.label == index) for index in range(n_classes)])
    return np.log(np.maximum(totals / totals.sum(), _LEAST_SHARE))


class Logistic(Pointwise):
    name = "log_loss"
    max_step = 10.0

    def __init__(self, targets: Targets) -> None:
        super().__init__(targets, _logistic)

    def best_constant(self) -> NDArray[np.float64]:
        return np.diff(_log_shares(self.targets, 2))

    def values(self, margins: np.ndarray) -> NDArray[np.float64]:
        values = np.empty(margins.shape[1])
        _log_loss(self.targets.label, np.ascontiguousarray(margins[0]), values)
        return values


class Softmax(Loss):
    name = "log_loss"
    max_step = 4.0

    def __init__(self, targets: Targets, n_classes: int) -> None:
        super().__init__(targets)
        self._n_classes = n_classes

    def best_constant(self) -> NDArray[np.float64]:
        log_shares = _log_shares(self.targets, self._n_classes)
        return log_shares - log_shares.mean()

    def derive(self, margins: np.ndarray, pairs: np.ndarray, start: int, stop: int) -> None:
        shares = np.empty((self._n_classes + 1, _TILE_ROWS))
        derive_softmax(self.targets.label, margins, pairs, start, stop, shares)

    def values(self, margins: np.ndarray) -> NDArray[np.float64]:
        margins = margins - margins.max(axis=0)
        own = margins[self.targets.label.astype(np.intp), np.arange(margins.shape[1])]
        return np.log(sum(np.exp(margins))) - own


@kernel
def _logistic(label: np.ndarray, margin: np.ndarray, _: float, pairs: np.ndarray) -> None:
    for row in each(len(label)):
        odds_against = exp(-margin[row])
        probability = 1 / (1 + odds_against)
        hessian = probability * probability * odds_against
        pairs[2 * row + HESSIAN] = hessian if hessian > _LEAST_HESSIAN else _LEAST_HESSIAN
        pairs[2 * row + GRADIENT] = probability - label[row]


@kernel
def _log_loss(label: np.ndarray, margin: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(label)):
        odds = exp(-abs(margin[row]))
        # log(1 + odds) is twice the inverse hyperbolic tangent of this, whose series is vectorised.
        ratio, series = odds / (2 + odds), 0.0
        for power in range(19, 0, -2):
            series = series * (ratio * ratio) + 2 / power
        values[row] = series * ratio + ((margin[row] > 0) - label[row]) * margin[row]


@kernel
def derive_softmax(
    label: np.ndarray,
    margins: np.ndarray,
    pairs: np.ndarray,
    start: int,
    stop: int,
    shares: np.ndarray,
) -> None:
    """Channels beyond the classes' own get the negated Hessian below its diagonal, row by row."""
    n_classes, tile = len(margins), shares.shape[1]
    for first in range(start, stop, tile):
        n_rows, work = min(tile, stop - first), shares[n_classes]
        for row in each(n_rows):
            work[row] = -np.inf
        for output in range(n_classes):
            margin = margins[output][first:]
            for row in each(n_rows):
                work[row] = margin[row] if margin[row] > work[row] else work[row]
        for output in range(n_classes):
            margin, share = margins[output][first:], shares[output]
            for row in each(n_rows):
                share[row] = exp(margin[row] - work[row])
        for row in each(n_rows):
            work[row] = 0.0
        for output in range(n_classes):
            share = shares[output]
            for row in each(n_rows):
                work[row] += share[row]
        for row in each(n_rows):
            work[row] = 1 / work[row]
        for output in range(n_classes):
            out, share, labels = pairs[output][2 * first :], shares[output], label[first:]
            for row in each(n_rows):
                share[row] *= work[row]
                hessian = share[row] * (1 - share[row])
                out[2 * row + HESSIAN] = hessian if hessian > _LEAST_HESSIAN else _LEAST_HESSIAN
                out[2 * row + GRADIENT] = share[row] - (labels[row] == output)
        entry = 2 * n_classes
        for output in range(n_classes if len(pairs) > n_classes else 0):
            for other in range(output):
                out = pairs[entry >> 1][2 * first + (entry & 1) :]
                for row in each(n_rows):
                    out[2 * row] = shares[output, row] * shares[other, row]
                entry += 1
