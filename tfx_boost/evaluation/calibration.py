"""Calibrates a classifier by one scale for all its margins and a shift for each.

For two classes that is Platt scaling. It folds into the trees, so SHAP values stay exact,
monotone constraints hold, and serving needs no further step.
"""

from dataclasses import dataclass, replace

import numpy as np

from tfx_boost.metrics.classification import log_loss
from tfx_boost.metrics.estimate import Floats, Outcomes, sums
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.task import Link

_MATERIAL = 0.005
"""The share of a constant's log loss that a calibration must save to be worth making."""
_FALSE_ALARMS = 0.01
_PRIOR_VARIANCE = 4.0
"""Of the shifts and the log of the scale. It holds those of a class with few rows in place."""


@dataclass(frozen=True)
class Margins:
    """A classifier's margins, shape (rows, outputs), beside the rows' classes and weights."""

    values: Floats
    label: Floats
    weight: Floats

    def outcomes(self) -> Outcomes:
        link: Link = "logit" if self.values.shape[1] == 1 else "softmax"
        return Outcomes(self.label, apply_link(link, self.values), self.weight)


@dataclass(frozen=True)
class Calibration:
    scale: float
    shift: Floats

    def of_margins(self, margins: Margins) -> Margins:
        return replace(margins, values=self.scale * margins.values + self.shift)

    def of_ensemble(self, ensemble: Ensemble) -> Ensemble:
        base_margin = self.scale * ensemble.base_margin + self.shift
        return replace(ensemble, base_margin=base_margin, value=self.scale * ensemble.value)


def fit_calibration(margins: Margins, scale: float | None = None) -> Calibration:
    """The calibration with the least log loss. Given a `scale`, only the shifts are fitted."""
    from scipy.optimize import minimize

    (n_rows, n_outputs), share = margins.values.shape, margins.weight / margins.weight.sum()
    centre = share @ margins.values
    spread = margins.values - centre
    is_class = margins.label[:, None] == np.arange(max(n_outputs, 2))
    totals = share @ is_class
    # As Platt does, doubt each label a little, or separable rows would be scaled without end.
    target = is_class + (totals - is_class) / n_rows

    def loss(parameters: Floats) -> tuple[float, Floats]:
        scaled = np.exp(parameters[0]) * spread
        predicted = replace(margins, values=centre + scaled + parameters[1:]).outcomes().predicted
        value = -share @ (target * np.log(predicted.clip(min=np.finfo(float).tiny))).sum(axis=1)
        error = share[:, None] * (predicted - target)[:, -n_outputs:]
        slopes = np.append((error * scaled).sum(), error.sum(axis=0))
        prior = parameters / _PRIOR_VARIANCE
        return n_rows * value + prior @ parameters / 2, n_rows * slopes + prior

    start = np.append(np.log(scale or 1), np.zeros(n_outputs))
    bounds = [(start[0], start[0]) if scale else (-10, 10), *[(None, None)] * n_outputs]
    best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    fitted = float(np.exp(best[0]))
    return Calibration(fitted, (1 - fitted) * centre + best[1:])


def needed_calibration(margins: Margins) -> Calibration | None:
    """The one that these rows call for, if it saves a material loss, beyond sampling noise."""
    from scipy.special import chdtri, entr

    totals = sums(margins.label.astype(np.intp), margins.weight)
    if np.count_nonzero(totals) < 2 or not np.isfinite(margins.values).all():
        return None
    calibration = fit_calibration(margins)
    saving = log_loss(margins.outcomes()) - log_loss(calibration.of_margins(margins).outcomes())
    # The likelihood-ratio statistic, in a form that holds for weighted rows too.
    noise = np.sqrt(chdtri(max(margins.values.shape[1], 2), _FALSE_ALARMS)) / 2
    least = max(noise * saving.standard_error, _MATERIAL * entr(totals / totals.sum()).sum())
    return calibration if saving.value > least else None
