"""The report's views of an Evaluation."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from tfx_boost.evaluation.results import Evaluation, SliceScores
from tfx_boost.report.charts import Axis, Chart

MOST_CLASSES = 30

METRIC_TITLES = {
    "auc": "ROC AUC",
    "pr_auc": "PR AUC",
    "log_loss": "Log loss",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "f2": "F2",
    "mcc": "MCC",
    "balanced_accuracy": "Balanced accuracy",
    "lift": "Lift",
    "cost": "Cost",
    "calibration": "Calibration",
    "calibration_error": "Calibration error",
    "ams": "AMS",
    "ams_threshold": "AMS threshold",
    "rmse": "RMSE",
    "mae": "MAE",
    "msle": "MSLE",
    "r2": "R²",
    "pinball": "Pinball loss",
    "poisson_deviance": "Poisson deviance",
    "tweedie_deviance": "Tweedie deviance",
    "gamma_deviance": "Gamma deviance",
    "log_rmse": "RMSE of logs",
    "ndcg": "NDCG",
}


def quality_charts(evaluation: Evaluation, rows: str = "eval rows") -> list[Chart]:
    curves, charts = evaluation.curves, []
    many = len(evaluation.classes) > 2
    if "roc" in curves:
        about = "All classes pooled." if many else f"The positive class is {evaluation.positive}."
        roc = Chart("ROC", _unit("False positive rate"), _unit("True positive rate"), about)
        pr = Chart("Precision and recall", _unit("Recall"), _unit("Precision"), about)
        charts.append(roc.line([0, 1], [0, 1], "guide").line(curves["roc"].x, curves["roc"].y))
        charts.append(pr.line(curves["pr"].x, curves["pr"].y))
    if "residuals" in curves:
        dots, shares = curves["residuals"], curves["residual_shares"]
        x, y = Axis.over(dots.x, "Prediction"), Axis.over([*dots.y, 0], "Label less prediction")
        chart = Chart("Residuals", x, y, f"{len(dots.x):,} {rows}.")
        charts.append(chart.dots(dots.x, dots.y).line([x.low, x.high], [0, 0], "guide"))
        x, y = (
            Axis.over(shares.x, "Label less prediction"),
            Axis.over([*shares.y, 0], "Share of rows"),
        )
        chart = Chart("Spread of the residuals", x, y, f"The middle 99% of the {rows}.")
        charts.append(
            chart.band(shares.x, np.zeros(len(shares.x)), shares.y).line(shares.x, shares.y)
        )
    if "calibration" in curves:
        charts.append(_calibration(evaluation))
    return charts


def _unit(title: str) -> Axis:
    return Axis.over([0, 1], title)


def _calibration(evaluation: Evaluation) -> Chart:
    curve = evaluation.curves["calibration"]
    if "ndcg" in evaluation.scores:
        x, y = Axis.over(curve.x, "Mean score"), Axis.over(curve.y, "Mean relevance")
        chart = Chart("Relevance by score", x, y, "Rows in tenths, by score.")
    else:
        reach = [*curve.x, *curve.y, *([0] if evaluation.classes else [])]
        titles = ["Mean prediction", "Mean label"]
        if len(evaluation.classes) > 2:
            titles = ["Probability of the predicted class", "Share that is right"]
        elif evaluation.classes:
            titles = ["Predicted probability", "Share that is positive"]
        x, y = (Axis.over(reach, title) for title in titles)
        chart = Chart("Calibration", x, y, "Rows in tenths, by prediction.")
        chart.line([x.low, x.high], [y.low, y.high], "guide")
    return chart.line(curve.x, curve.y).dots(curve.x, curve.y, "first large")


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    cells: list[list[tuple[float, float]]]
    """Each cell's weight, and its share of the label's."""


def confusion(evaluation: Evaluation) -> Confusion | None:
    """The matrix of the most common classes."""
    if not evaluation.confusion:
        return None
    matrix = np.array(evaluation.confusion)
    totals = matrix.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
    cells = [[(it, it / (totals[row] or 1)) for it in matrix[row, shown].tolist()] for row in shown]
    return Confusion([evaluation.classes[index] for index in shown], cells)


@dataclass(frozen=True)
class SliceTable:
    columns: tuple[str, ...]
    slices: list[SliceScores]
    axis: Axis
    """Of the deciding metric, whose intervals are drawn."""


def slice_tables(evaluation: Evaluation) -> list[SliceTable]:
    tables, metric = [], evaluation.metric
    for columns, group in groupby(evaluation.slices, lambda part: tuple(part.key)):
        slices = list(group)
        reach = [evaluation.metrics.get(metric)]
        for part in slices:
            if score := part.scores.get(metric):
                # The interval of a handful of rows would squeeze all the others.
                reach += [score.value, score.low, score.high] if part.rows >= 30 else [score.value]
        tables.append(SliceTable(columns, slices, Axis.over(np.array(reach, float))))
    return tables
