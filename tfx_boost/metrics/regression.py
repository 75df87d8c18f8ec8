"""Metrics of predicted numbers."""

import math

import numpy as np

from tfx_boost.metrics.estimate import UNDEFINED, Estimate, Outcomes, mean, ratio


def rmse(rows: Outcomes) -> Estimate:
    return _root_mean_square(rows.label - rows.value, rows.weight)


def log_rmse(rows: Outcomes) -> Estimate:
    if not _are_positive(rows):
        return UNDEFINED
    return _root_mean_square(np.log(rows.label / rows.value), rows.weight)


def _are_positive(rows: Outcomes) -> bool:
    return bool((rows.label > 0).all() and (rows.value > 0).all())


def _root_mean_square(errors: np.ndarray, weight: np.ndarray) -> Estimate:
    squared = mean(np.square(errors), weight)
    root = math.sqrt(squared.value)
    return Estimate(root, squared.influence / (2 * root or 1))


def mae(rows: Outcomes) -> Estimate:
    return mean(np.abs(rows.label - rows.value), rows.weight)


def msle(rows: Outcomes) -> Estimate:
    """Mean squared logarithmic error. A negative prediction counts as zero."""
    if (rows.label < 0).any():
        return UNDEFINED
    return mean(np.square(np.log1p(rows.label) - np.log1p(np.maximum(rows.value, 0))), rows.weight)


def r2(rows: Outcomes) -> Estimate:
    counted = rows.label[rows.weight > 0]
    if (counted == counted[:1]).all():
        return UNDEFINED
    spread = np.square(rows.label - np.average(rows.label, weights=rows.weight))
    unexplained = ratio(np.square(rows.label - rows.value), spread, rows.weight)
    return Estimate(1 - unexplained.value, -unexplained.influence)


def pinball(rows: Outcomes, quantile: float) -> Estimate:
    error = rows.label - rows.value
    return mean(np.maximum(quantile * error, (quantile - 1) * error), rows.weight)


def poisson_deviance(rows: Outcomes) -> Estimate:
    return tweedie_deviance(rows, power=1)


def tweedie_deviance(rows: Outcomes, power: float) -> Estimate:
    """The mean deviance, for a `power` from 1 up to but not including 2."""
    label, value = rows.label, rows.value
    if (label < 0).any() or (value <= 0).any():
        return UNDEFINED
    if power == 1:
        half = label * np.log(np.where(label > 0, label / value, 1)) - label + value
    else:
        one, two = 1 - power, 2 - power
        half = label**two / (one * two) - label * value**one / one + value**two / two
    return mean(2 * half, rows.weight)


def gamma_deviance(rows: Outcomes) -> Estimate:
    if not _are_positive(rows):
        return UNDEFINED
    relative = rows.label / rows.value
    return mean(2 * (relative - 1 - np.log(relative)), rows.weight)


def calibration(rows: Outcomes) -> Estimate:
    """The mean prediction over the mean label, as in TFMA. It suits two classes as well."""
    return ratio(rows.value, rows.label, rows.weight)
