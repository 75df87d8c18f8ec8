"""Whether a model is worse on live rows than it was at its push.

The two sets of rows differ, so a metric may worsen while the model is as good as ever: one class
has grown, or the labels spread more widely. A model has decayed only if it is worse both on the
rows as they are and with that taken out.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtrit

from tfx_boost.evaluation.evaluator import Measurement
from tfx_boost.evaluation.results import Check, Evaluation, Score
from tfx_boost.evaluation.wording import apart, count
from tfx_boost.export.constant import constant_margins
from tfx_boost.metrics.catalog import Metric, loss_metric
from tfx_boost.metrics.estimate import UNDEFINED, Estimate, Outcomes, sums
from tfx_boost.model.batch import Batch
from tfx_boost.model.links import apply_link
from tfx_boost.serving.served_model import ServedModel

FEWEST_ROWS = 30
FALSE_ALARMS = 0.01
"""The chance that noise raises an alarm in any of all the looks at one model."""
_LEAST_COVERED = 0.9


@dataclass(frozen=True)
class _MetricAtPush:
    metric: Metric
    value: float
    error: float
    rows: int
    margin: float
    """How much worse it may be, beyond noise."""
    chance: float
    """Of a false alarm, in this look."""

    def is_missed_by(self, now: Estimate, n_rows: int) -> bool:
        # Few rows often lack the rare large errors, so either side's spread counts for both.
        live = max(now.standard_error, self.error * math.sqrt(self.rows / n_rows))
        then = max(self.error, now.standard_error * math.sqrt(len(now.influence) / self.rows))
        loss = self.metric.direction * (self.value - now.value)
        return loss > self.margin + self._sigmas(now) * math.hypot(live, then)

    def is_behind(self, ours: Estimate, constant: Estimate) -> bool:
        gap = constant - ours
        noise = self._sigmas(gap) * gap.standard_error
        return self.metric.direction * gap.value > self.margin + noise

    def _sigmas(self, estimate: Estimate) -> float:
        return float(stdtrit(max(len(estimate.influence) - 1, 1), 1 - self.chance))


def check_decay(
    model: ServedModel, measured: Measurement, then: Evaluation, tolerance: float, look: int
) -> Check:
    """`look` counts from 1. The chances of a false alarm in all looks add up to `FALSE_ALARMS`."""
    key = _deciding_metric(model, measured, then)
    metric, score = measured.metrics[key], then.scores.get(key)
    rows, constant = measured.scored.pairings["constant"].on()
    now, on_rows = metric(rows), f"on {count(len(rows), 'labelled row')}"

    def finding(status: str, message: str) -> Check:
        return Check.model_validate({"status": status, "message": message, "metric": key})

    if score is None or score.low is None:
        return finding("skipped", f"Decay cannot be judged: the push has no interval for {key}.")
    if len(rows) < FEWEST_ROWS or not now.is_defined:
        return finding("skipped", f"Decay cannot be judged {on_rows}.")
    if not math.isfinite(now.standard_error):
        why = "they share one value of the split's key or time, and so count as one"
        return finding("skipped", f"Decay cannot be judged {on_rows}: {why}.")
    lead = then.comparisons[0].differences.get(key) if then.comparisons else None
    at_push = _MetricAtPush(
        metric,
        score.value,
        _standard_error(score, then.confidence),
        then.rows,
        tolerance * abs(lead.change.value if lead else score.value),
        FALSE_ALARMS / (look * (look + 1)),
    )
    is_worse = at_push.is_missed_by(now, len(rows))
    is_behind = at_push.is_behind(now, metric(constant))
    excuse = ""
    if model.card.classes:
        if (weight := _weights_as_at_push(rows, then, model)) is None:
            return finding("skipped", f"Decay cannot be judged {on_rows}: some classes have none.")
        if is_worse or is_behind:
            fair = metric(replace(rows, weight=weight))
            is_behind &= at_push.is_behind(fair, metric(replace(constant, weight=weight)))
            if is_worse and not at_push.is_missed_by(fair, len(rows)):
                is_worse, excuse = False, "the classes have other shares"
    elif is_worse and lead and metric.direction < 0:
        relative = _rescaled_loss(now, metric(_best_constant(model, rows, constant)), lead.baseline)
        error = min(at_push.error, _standard_error(lead.change, then.confidence))
        if not replace(at_push, error=error).is_missed_by(relative, len(rows)):
            is_worse, excuse = False, "a constant does worse on these labels too"

    figures = "{} {} against {} at the push".format(key, *apart(now.value, score.value))
    if is_worse:
        return finding("failed", f"The model has decayed, beyond noise: {figures}, {on_rows}.")
    if is_behind:
        return finding("failed", f"The model is worse than a constant now: {figures}, {on_rows}.")
    why = f" That is worse, but {excuse}, which may explain it." if excuse else ""
    return finding("passed", f"The model has not decayed beyond noise: {figures}, {on_rows}.{why}")


def _deciding_metric(model: ServedModel, measured: Measurement, then: Evaluation) -> str:
    """That of the push. `ams` grows with the rows' total weight, so the loss stands in for it."""
    is_usable = then.metric in measured.metrics and then.metric != "ams"
    return then.metric if is_usable else loss_metric(model.ensemble)


def _standard_error(score: Score, confidence: float) -> float:
    assert score.low is not None
    assert score.high is not None
    return (score.high - score.low) / 2 / float(ndtri((1 + confidence) / 2))


def _weights_as_at_push(rows: Outcomes, then: Evaluation, model: ServedModel) -> np.ndarray | None:
    """Weights that give each class the share that it had at the push."""
    wanted = np.sum(then.confusion, axis=1)[model.card.positive_last]
    label = rows.label.astype(np.intp)
    totals = sums(label, rows.weight, len(wanted))
    if np.count_nonzero(totals) < 2 or wanted[totals > 0].sum() < _LEAST_COVERED * wanted.sum():
        return None
    return rows.weight * (wanted / np.where(totals > 0, totals, 1))[label]


def _best_constant(model: ServedModel, rows: Outcomes, constant: Outcomes) -> Outcomes:
    """The constant that suits these rows. The stored one's predictions hold their exposures."""
    offset = np.log(constant.value) - model.card.constant[0] if model.card.exposure else None
    batch = Batch(np.empty((len(rows), 0)), rows.label, rows.weight, offset)
    margins = np.array(constant_margins([batch], model.ensemble))
    margins = margins + (np.zeros(len(rows)) if offset is None else offset)[:, None]
    return replace(rows, predicted=apply_link(model.ensemble.link, margins))


def _rescaled_loss(loss: Estimate, constant: Estimate, constant_then: float) -> Estimate:
    """What the loss would be if a constant lost as much as it did at the push."""
    if not (constant.is_defined and constant.value > 0):
        return loss if constant.is_defined else UNDEFINED
    share, scale = loss.value / constant.value, constant_then / constant.value
    return Estimate(constant_then * share, scale * (loss.influence - share * constant.influence))
