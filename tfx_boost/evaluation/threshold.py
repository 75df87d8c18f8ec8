"""Chooses the threshold that `decision` asks for, from held-out rows."""

from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist

import numpy as np

from tfx_boost.config.decision import Costs, DecisionSettings
from tfx_boost.config.evaluation import AmsSettings
from tfx_boost.metrics import thresholds
from tfx_boost.metrics.estimate import Floats, Outcomes, sums
from tfx_boost.metrics.shares import wilson_interval
from tfx_boost.model.ties import beyond_ties

_COST_SIGMAS = 3
"""The best of many thresholds is ahead by two standard errors too often by luck."""

_MAXIMIZED: dict[str, thresholds.OfCells] = {
    "f1": partial(thresholds.f_score, beta=1),
    "f2": partial(thresholds.f_score, beta=2),
    "mcc": thresholds.mcc,
    "accuracy": thresholds.accuracy,
    "balanced_accuracy": thresholds.balanced_accuracy,
}


@dataclass(frozen=True)
class Choice:
    threshold: float
    reaches_target: bool = True
    is_assured: bool = True


def choose_threshold(rows: Outcomes, decision: DecisionSettings, ams: AmsSettings) -> Choice:
    """`rows` have both classes, with the positive one second. `ams` has its totals filled in."""
    rows = rows.take(np.flatnonzero(rows.weight > 0))
    scores, cells = thresholds.by_threshold(rows)
    # Halfway to the next score, so that no rounding moves a row across.
    cuts = (scores + np.append(scores[1:], 0)) / 2
    # No threshold parts scores that tie, or takes a score of zero.
    parts = scores > beyond_ties(cuts)
    parts[-1] |= not parts.any()
    cuts, cells = cuts[parts], thresholds.Cells(*(it[parts] for it in cells))
    if decision.costs:
        cheapest = cuts[thresholds.cost(cells, decision.costs).argmin()]
        return Choice(_least_costly(rows, decision.costs, float(cheapest)))
    if decision.maximize:
        n_background = sums(rows.rank, rows.label == 0).cumsum()[parts]
        values = _MAXIMIZED.get(
            decision.maximize, partial(_ams, n_background=n_background, settings=ams)
        )(cells)
        return Choice(float(cuts[np.nan_to_num(values, nan=-np.inf).argmax()]))

    assert decision.target is not None
    metric, least = decision.target
    if metric == "recall":
        shares, squares = thresholds.recall(cells), np.square(rows.weight * rows.label).sum()
        sizes = (cells.tp + cells.fn) ** 2 / squares
    else:
        shares, squares = thresholds.precision(cells), sums(rows.rank, rows.weight**2).cumsum()
        sizes = (cells.tp + cells.fp) ** 2 / squares[parts]
    # `sizes` are how many rows of equal weight would be as telling.
    assured = wilson_interval(shares, sizes, NormalDist().inv_cdf(decision.confidence))[0]
    if len(enough := np.flatnonzero(assured >= least)):
        return Choice(float(cuts[enough[0 if metric == "recall" else -1]]))
    # Too few rows to be sure, or the target is out of reach: come as near as the rows allow.
    reaches = shares >= least
    best = np.where(reaches | ~reaches.any(), assured, -1).argmax()
    return Choice(float(cuts[best]), reaches_target=metric == "recall", is_assured=False)


def break_even(costs: Costs) -> float:
    """The probability at which both predictions are expected to cost the same."""
    return costs.false_positive / (costs.false_positive + costs.false_negative)


def _least_costly(rows: Outcomes, costs: Costs, cheapest: float) -> float:
    """For true probabilities `break_even` is the best threshold, and it has no sampling noise."""
    expected, found = (
        thresholds.as_decided(
            partial(thresholds.cost, costs=costs),
            replace(rows, decided=(rows.value > beyond_ties(cut)).astype(np.intp)),
        )
        for cut in (break_even(costs), cheapest)
    )
    saving = expected - found
    return cheapest if saving.value > _COST_SIGMAS * saving.standard_error else break_even(costs)


def _ams(cells: thresholds.Cells, n_background: Floats, settings: AmsSettings) -> Floats:
    assert settings.signal_weight
    assert settings.background_weight
    values = thresholds.ams(
        cells, settings.signal_weight, settings.background_weight, settings.regularization
    )
    is_measured = n_background >= min(settings.min_background_rows, n_background[-1])
    return np.where(is_measured, values, np.nan)
