"""The report's views of a two-class model at other thresholds than its own."""

from dataclasses import dataclass

import numpy as np

from tfx_boost.evaluation.results import Evaluation, OperatingPoint
from tfx_boost.report.charts import Axis, Chart

_RECALLS = (0.99, 0.95, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)
"""The table lists the highest threshold that gives each of these."""


@dataclass(frozen=True)
class ThresholdViews:
    charts: list[Chart]
    table: list[OperatingPoint]


def threshold_views(evaluation: Evaluation) -> ThresholdViews | None:
    points = evaluation.operating_points
    if not points:
        return None
    (own,) = (point for point in points if point.threshold == evaluation.threshold)
    x = np.array([point.threshold for point in points])

    def chart(title: str, unit: str, caption: str, *names: str) -> Chart:
        lines = [np.array([getattr(point, name) for point in points], float) for name in names]
        y = Axis.over(np.concatenate([[0], *lines]), unit)
        drawn = Chart(title, Axis.over(x, "Threshold"), y, caption)
        drawn.line([own.threshold] * 2, [y.low, y.high], "guide")
        for name, values, style in zip(names, lines, ("first", "second"), strict=False):
            drawn.line(x, values, style, name.capitalize() if len(names) > 1 else "")
            drawn.dots([own.threshold], values[x == own.threshold], f"{style} large")
        return drawn

    prices = "Each error costs 1, as decision.costs is not set."
    if costs := evaluation.costs:
        prices = (
            f"A false positive costs {costs.false_positive:g}, and a false negative "
            f"{costs.false_negative:g}."
        )
    charts = [
        chart("Precision and recall by threshold", "Share", "", "precision", "recall"),
        chart("Cost by threshold", "Mean cost of a row", prices, "cost"),
        chart("Lift by threshold", "Lift", "The precision over that of a random choice.", "lift"),
    ]
    listed = {own.threshold}
    for least in _RECALLS:
        listed.add(
            max((it.threshold for it in points if it.recall >= least), default=own.threshold)
        )
    return ThresholdViews(charts, [point for point in points if point.threshold in listed])
