"""Metrics of a yes-or-no decision, as functions of the four cells of its confusion matrix.

Each is written once, and serves both for a model's own decisions and for all thresholds at once.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tfx_boost.config.decision import Costs
from tfx_boost.metrics.classification import half_square_ams, weights_by_rank
from tfx_boost.metrics.estimate import UNDEFINED, Estimate, Floats, Outcomes, sums

EQUAL_COSTS = Costs(false_positive=1, false_negative=1)
_STEP = 1e-6


class Cells(NamedTuple):
    """The weight of true and false negatives and positives, for each of some decisions."""

    tn: Floats
    fp: Floats
    fn: Floats
    tp: Floats


OfCells = Callable[[Cells], Floats]


def by_threshold(rows: Outcomes) -> tuple[Floats, Cells]:
    """The distinct scores, the highest first, and the cells if all rows down to each are taken."""
    tp, fp = (weights.cumsum() for weights in weights_by_rank(rows))
    scores = np.empty(len(tp))
    scores[rows.rank] = rows.value
    return scores, Cells(fp[-1] - fp, fp, tp[-1] - tp, tp)


def precision(cells: Cells) -> Floats:
    return _divide(cells.tp, cells.tp + cells.fp)


def recall(cells: Cells) -> Floats:
    return _divide(cells.tp, cells.tp + cells.fn)


def flagged(cells: Cells) -> Floats:
    """The share of rows that are predicted positive."""
    return _divide(cells.tp + cells.fp, np.sum(cells, axis=0))


def lift(cells: Cells) -> Floats:
    """The precision over the share of positives among all rows."""
    return _divide(recall(cells), flagged(cells))


def accuracy(cells: Cells) -> Floats:
    return _divide(cells.tp + cells.tn, np.sum(cells, axis=0))


def balanced_accuracy(cells: Cells) -> Floats:
    return (recall(cells) + _divide(cells.tn, cells.tn + cells.fp)) / 2


def f_score(cells: Cells, beta: float) -> Floats:
    hits = (1 + beta**2) * cells.tp
    return _divide(hits, hits + beta**2 * cells.fn + cells.fp)


def mcc(cells: Cells) -> Floats:
    """Matthews' correlation coefficient."""
    tn, fp, fn, tp = cells
    return _divide(tp * tn - fp * fn, np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))


def cost(cells: Cells, costs: Costs) -> Floats:
    """The mean over all rows."""
    total = costs.false_positive * cells.fp + costs.false_negative * cells.fn
    return _divide(total, np.sum(cells, axis=0))


def ams(cells: Cells, signal: float, background: float, regularization: float) -> Floats:
    """With each class rescaled to its total weight in the full set."""
    selected = background * _divide(cells.fp, cells.fp + cells.tn) + regularization
    return np.sqrt(2 * half_square_ams(signal * recall(cells), selected).clip(min=0))


def as_decided(function: OfCells, rows: Outcomes) -> Estimate:
    """`function` of the rows' own decisions. A row's influence is the slope along its cell."""
    cell = 2 * rows.label.astype(np.intp) + rows.predicted_class
    weights = sums(cell, rows.weight, 4)
    values = function(Cells(*weights[:, None] * (1 + _STEP * np.eye(4, 5))))
    if not np.isfinite(values).all():
        return UNDEFINED
    slopes = (values[:4] - values[4]) / (_STEP * np.where(weights > 0, weights, 1))
    return Estimate(float(values[4]), slopes[cell] * rows.weight, len(rows))


def _divide(above: Floats, below: Floats) -> Floats:
    return above / np.where(below > 0, below, np.nan)
