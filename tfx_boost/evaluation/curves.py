"""The curves that the report draws, thinned to a size that does not grow with the data."""

import numpy as np

from tfx_boost.config.decision import Costs
from tfx_boost.evaluation.results import OperatingPoint, Points
from tfx_boost.metrics import thresholds
from tfx_boost.metrics.classification import confusion_matrix, forecasts, weights_by_rank
from tfx_boost.metrics.estimate import Floats, Outcomes
from tfx_boost.model.task import Task
from tfx_boost.model.ties import beyond_ties

N_POINTS = 200
N_THRESHOLDS = 50
N_BINS = 10
N_DOTS = 1000


def curves(rows: Outcomes, task: Task) -> dict[str, Points]:
    if task.objective == "lambdarank":
        return {"calibration": _means_by_bin(rows.value, rows.label, rows.weight)}
    if not task.is_classifier:
        return _residual_curves(rows)
    found = {"calibration": _means_by_bin(*forecasts(rows), rows.weight)}
    positive, negative = weights_by_rank(rows if task.n_classes == 2 else _pooled(rows))
    if positive.any() and negative.any():
        counted = positive + negative > 0
        hits, false_alarms = positive[counted].cumsum(), negative[counted].cumsum()
        recall = np.r_[0, hits / hits[-1]]
        precision = hits / (hits + false_alarms)
        found["roc"] = _thinned(np.r_[0, false_alarms / false_alarms[-1]], recall)
        found["pr"] = _thinned(recall, np.r_[precision[0], precision])
    return found


def operating_points(rows: Outcomes, own: float, costs: Costs) -> list[OperatingPoint]:
    """At thresholds spread evenly both by rank and by score, and at the `own` one."""
    scores, cells = thresholds.by_threshold(rows)
    if not (cells.tp[-1] and cells.fp[-1]):
        return []
    steps = np.arange(N_THRESHOLDS) / N_THRESHOLDS
    spread = np.r_[scores[(steps * len(scores)).astype(int)], steps * scores[0]]
    cuts = np.unique([*(float(f"{cut:.2g}") for cut in spread), own])
    # Before the first score comes the decision that takes no row.
    none = np.array([cells.fp[-1], 0, cells.tp[-1], 0])
    taken = np.searchsorted(-scores, -beyond_ties(cuts))
    table = np.column_stack([none, np.array(cells)])[:, taken]
    table[:, cuts == own] = confusion_matrix(rows).reshape(4, 1)
    at = thresholds.Cells(*table)
    columns = {
        "threshold": cuts,
        "flagged": thresholds.flagged(at),
        "precision": thresholds.precision(at),
        "recall": thresholds.recall(at),
        "lift": thresholds.lift(at),
        "cost": thresholds.cost(at, costs),
    }
    return [
        OperatingPoint.model_validate(
            {name: None if np.isnan(it[index]) else it[index] for name, it in columns.items()}
        )
        for index in range(len(cuts))
    ]


def _pooled(rows: Outcomes) -> Outcomes:
    """Each pair of a row and a class as a yes-or-no case, for the micro-averaged curves."""
    n_classes = rows.predicted.shape[1]
    rows = _sample(rows, 200_000 // n_classes + 1)
    label = (rows.label[:, None] == np.arange(n_classes)).ravel().astype(float)
    return Outcomes(label, rows.predicted.reshape(-1, 1), rows.weight.repeat(n_classes))


def _residual_curves(rows: Outcomes) -> dict[str, Points]:
    residual, even = rows.label - rows.value, _evened(rows)
    reach = tuple(np.quantile(even.label - even.value, [0.005, 0.995]))
    weight, edges = np.histogram(residual, 40, reach, weights=rows.weight)
    dots = _sample(even, N_DOTS)
    return {
        "residuals": _curve(dots.value, dots.label - dots.value),
        "residual_shares": _curve((edges[1:] + edges[:-1]) / 2, weight / rows.weight.sum()),
        "calibration": _means_by_bin(rows.value, rows.label, rows.weight),
    }


def _evened(rows: Outcomes) -> Outcomes:
    """Of a sample that favours large errors, rows that all had the same chance."""
    if rows.stands_for is None:
        return rows
    draws = np.random.default_rng(0).random(len(rows))
    return rows.take(np.flatnonzero(draws * rows.stands_for.max() < rows.stands_for))


def _means_by_bin(predicted: Floats, observed: Floats, weight: Floats) -> Points:
    bins = np.searchsorted(np.quantile(predicted, np.arange(1, N_BINS) / N_BINS), predicted)
    total = np.bincount(bins, weight)
    filled = total > 0
    x, y = (np.bincount(bins, weight * side)[filled] for side in (predicted, observed))
    return _curve(x / total[filled], y / total[filled])


def _thinned(x: Floats, y: Floats) -> Points:
    """Points at even steps along the curve, so that its corners survive."""
    length = np.r_[0, (np.abs(np.diff(x)) + np.abs(np.diff(y))).cumsum()]
    kept = np.unique(np.searchsorted(length, np.linspace(0, length[-1], N_POINTS)))
    return _curve(x[kept], y[kept])


def _sample(rows: Outcomes, size: int) -> Outcomes:
    if len(rows) <= size:
        return rows
    return rows.take(np.random.default_rng(0).choice(len(rows), size, replace=False))


def _curve(x: Floats, y: Floats) -> Points:
    return Points(x=x.tolist(), y=y.tolist())
