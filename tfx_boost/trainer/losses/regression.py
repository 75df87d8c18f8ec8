"""The losses of regressors."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import exp, kernel
from tfx_boost.runtime.team import each
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.loss import LossTargets, Pointwise
from tfx_boost.trainer.losses.quantiles import quantile_of

_LEAST_RATE = 1e-9
"""Stands in for a mean of zero, which has no log."""
_LEAST_GAMMA_HESSIAN = 0.01
"""Labels far below their prediction have next to none, and `l2` would keep them from moving."""


class Squared(Pointwise):
    name = "squared_error"

    def __init__(self, targets: LossTargets) -> None:
        super().__init__(targets, _huber, _squared_error, np.inf)

    def best_constant(self) -> NDArray[np.float64]:
        return np.array([self.targets.total(self.targets.label) / self.targets.total()])


class LogSquared(Squared):
    """Its `targets` hold the logs of the labels."""

    name = "squared_log_error"

    def __init__(self, targets: LossTargets) -> None:
        super().__init__(replace(targets, label=np.log(targets.label)))

    def best_constant(self) -> NDArray[np.float64]:
        offset = self.targets.offset
        shift = 0.0 if offset is None else self.targets.total(offset) / self.targets.total()
        return super().best_constant() - shift


class Huber(Pointwise):
    name = "huber_loss"

    def __init__(self, targets: LossTargets, delta: float) -> None:
        super().__init__(targets, _huber, _huber_loss, delta)

    def best_constant(self) -> NDArray[np.float64]:
        return np.array([quantile_of(self.targets.label, self.targets, 0.5)])


def typical_deviation(targets: LossTargets) -> float:
    """The labels' median distance from their median, or the mean one where that is zero."""
    distance = np.abs(targets.label - quantile_of(targets.label, targets, 0.5))
    return quantile_of(distance, targets, 0.5) or targets.total(distance) / targets.total() or 1.0


class Pinball(Pointwise):
    name = "pinball_loss"

    def __init__(self, targets: LossTargets, quantile: float) -> None:
        super().__init__(targets, _pinball, _pinball_loss, quantile)
        self.leaf_quantile = quantile

    def best_constant(self) -> NDArray[np.float64]:
        return np.array([quantile_of(self.targets.label, self.targets, self.parameter)])


class Absolute(Pinball):
    name = "absolute_error"

    def __init__(self, targets: LossTargets) -> None:
        super().__init__(targets, 0.5)
        self.value_kernel = _absolute_error


class Tweedie(Pointwise):
    """With a `power` of 1, Poisson's."""

    max_step = 1.0

    def __init__(self, targets: LossTargets, power: float) -> None:
        super().__init__(targets, _tweedie, None, power)
        self.name = "poisson_deviance" if power == 1 else "tweedie_deviance"

    def best_constant(self) -> NDArray[np.float64]:
        targets = self.targets
        if targets.offset is None:
            rate = targets.total(targets.label) / targets.total()
        else:
            scaled = targets.label * np.exp((1 - self.parameter) * targets.offset)
            exposure = np.exp((2 - self.parameter) * targets.offset)
            rate = targets.total(scaled) / targets.total(exposure)
        return np.array([math.log(rate or _LEAST_RATE)])

    def values(self, margins: np.ndarray) -> NDArray[np.float64]:
        label, margin = self.targets.label, margins[0]
        if self.parameter == 1:
            log_label = np.log(np.where(label > 0, label, 1))
            return 2 * (label * (log_label - margin - 1) + np.exp(margin))
        low, high = 1 - self.parameter, 2 - self.parameter
        fit = np.exp(high * margin) / high - label * np.exp(low * margin) / low
        return 2 * (label**high / (low * high) + fit)


class Gamma(Tweedie):
    def __init__(self, targets: LossTargets) -> None:
        super().__init__(targets, 2.0)
        self.name, self.derivative = "gamma_deviance", _gamma

    def values(self, margins: np.ndarray) -> NDArray[np.float64]:
        log_ratio = np.log(self.targets.label) - margins[0]
        return 2 * (np.expm1(log_ratio) - log_ratio)


@kernel
def _huber(label: np.ndarray, margin: np.ndarray, delta: float, pairs: np.ndarray) -> None:
    for row in each(len(label)):
        error = margin[row] - label[row]
        # The true Hessian is zero beyond delta. That of the tightest parabola above is not.
        hessian = delta / abs(error) if abs(error) > delta else 1.0
        pairs[2 * row + HESSIAN], pairs[2 * row + GRADIENT] = hessian, hessian * error


@kernel
def _pinball(label: np.ndarray, margin: np.ndarray, quantile: float, pairs: np.ndarray) -> None:
    for row in each(len(label)):
        is_over, is_under = margin[row] > label[row], margin[row] < label[row]
        pairs[2 * row + HESSIAN] = 1.0
        pairs[2 * row + GRADIENT] = is_over * (1 - quantile) - is_under * quantile


@kernel
def _tweedie(label: np.ndarray, margin: np.ndarray, power: float, pairs: np.ndarray) -> None:
    for row in each(len(label)):
        seen = label[row] * exp((1 - power) * margin[row])
        expected = exp((2 - power) * margin[row])
        pairs[2 * row + HESSIAN] = (power - 1) * seen + (2 - power) * expected
        pairs[2 * row + GRADIENT] = expected - seen


@kernel
def _gamma(label: np.ndarray, margin: np.ndarray, _: float, pairs: np.ndarray) -> None:
    for row in each(len(label)):
        ratio = label[row] * exp(-margin[row])
        pairs[2 * row + HESSIAN] = max(ratio, _LEAST_GAMMA_HESSIAN)
        pairs[2 * row + GRADIENT] = 1 - ratio


@kernel
def _squared_error(label: np.ndarray, margins: np.ndarray, _: float, values: np.ndarray) -> None:
    for row in each(len(label)):
        values[row] = (margins[0, row] - label[row]) * (margins[0, row] - label[row])


@kernel
def _absolute_error(label: np.ndarray, margins: np.ndarray, _: float, values: np.ndarray) -> None:
    for row in each(len(label)):
        values[row] = abs(margins[0, row] - label[row])


@kernel
def _huber_loss(label: np.ndarray, margins: np.ndarray, delta: float, values: np.ndarray) -> None:
    for row in each(len(label)):
        error = abs(margins[0, row] - label[row])
        values[row] = min(error, delta) * (error - 0.5 * min(error, delta))


@kernel
def _pinball_loss(
    label: np.ndarray, margins: np.ndarray, quantile: float, values: np.ndarray
) -> None:
    for row in each(len(label)):
        residual = label[row] - margins[0, row]
        values[row] = max(quantile * residual, (quantile - 1) * residual)
