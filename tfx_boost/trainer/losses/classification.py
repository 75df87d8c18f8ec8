"""The losses of classifiers."""

import math

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import exp, float64_bits, float64_from_bits, inlined, kernel, precise_exp
from tfx_boost.runtime.team import each
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.loss import Loss, LossTargets, Pointwise

_LEAST_SHARE = 1e-9
"""Stands in for the share of a class that has no training row."""
_LEAST_HESSIAN = 1e-16
_TILE_ROWS = 120
_LOG_2 = math.log(2)


def _log_shares(targets: LossTargets, n_classes: int) -> NDArray[np.float64]:
    totals = np.array([targets.total(targets.label == index) for index in range(n_classes)])
    return np.log(np.maximum(totals / totals.sum(), _LEAST_SHARE))


class Logistic(Pointwise):
    name = "log_loss"
    max_step = 10.0

    def __init__(self, targets: LossTargets) -> None:
        super().__init__(targets, _logistic, _log_loss, 0.0)

    def best_constant(self) -> NDArray[np.float64]:
        return np.diff(_log_shares(self.targets, 2))


class Softmax(Loss):
    name = "log_loss"
    max_step = 4.0

    def __init__(self, targets: LossTargets, n_classes: int) -> None:
        super().__init__(targets)
        self._n_classes, self.value_kernel = n_classes, _cross_entropy

    def best_constant(self) -> NDArray[np.float64]:
        log_shares = _log_shares(self.targets, self._n_classes)
        return log_shares - log_shares.mean()

    def fill_gradients(self, margins: np.ndarray, pairs: np.ndarray, start: int, stop: int) -> None:
        shares = np.empty((self._n_classes + 1, _TILE_ROWS))
        softmax_gradients(self.targets.label, margins, pairs, start, stop, shares)


@kernel
def _logistic(label: np.ndarray, margin: np.ndarray, _: float, pairs: np.ndarray) -> None:
    for row in each(len(label)):
        odds_against = exp(-margin[row])
        probability = 1 / (1 + odds_against)
        hessian = probability * probability * odds_against
        pairs[2 * row + HESSIAN] = hessian if hessian > _LEAST_HESSIAN else _LEAST_HESSIAN
        pairs[2 * row + GRADIENT] = probability - label[row]


@inlined
def _log1p(small: float) -> float:
    """log(1 + small), from 0 to 1. Unlike libm's it is vectorised, and the same on a GPU."""
    ratio, series = small / (2 + small), 0.0  # The log is twice its inverse hyperbolic tangent.
    for power in range(19, 0, -2):
        series = series * (ratio * ratio) + 2 / power
    return series * ratio


@kernel
def _log_loss(label: np.ndarray, margins: np.ndarray, _: float, values: np.ndarray) -> None:
    for row in each(len(label)):
        margin = margins[0, row]
        values[row] = _log1p(exp(-abs(margin))) + ((margin > 0) - label[row]) * margin


@kernel
def _cross_entropy(label: np.ndarray, margins: np.ndarray, _: float, values: np.ndarray) -> None:
    for row in each(len(label)):
        top, total = -np.inf, 0.0
        for output in range(len(margins)):
            top = max(top, margins[output, row])
        for output in range(len(margins)):
            total += precise_exp(margins[output, row] - top)
        doublings = (float64_bits(total) >> 52) - 1023
        rest = float64_from_bits(float64_bits(total) - (doublings << 52))
        values[row] = doublings * _LOG_2 + _log1p(rest - 1) + (top - margins[int(label[row]), row])


@kernel
def softmax_gradients(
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
