"""The report of a check of live rows, with the earlier checks over time."""

from collections.abc import Sequence
from datetime import datetime, timezone
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from tfx_boost.evaluation.results import Score
from tfx_boost.monitoring.results import HEADLINES, Monitoring
from tfx_boost.report import quality
from tfx_boost.report.charts import Axis, Chart
from tfx_boost.report.distributions import distribution_chart, distribution_charts
from tfx_boost.report.page import render

_BEFORE, _NOW = "At the push", "Live rows"
_LISTED_CHECKS = 30


class Point(BaseModel):
    """What the report shows of each check."""

    number: int
    time: datetime
    version: int | None
    status: str
    source: str
    rows: int
    labelled: int
    metric: str | None
    scores: dict[str, Score]
    at_push: dict[str, Score]
    prediction_drift: float | None
    mean_prediction: float | None


def write_monitoring_report(
    name: str, result: Monitoring, checks: Sequence[Point], actor: str, path: Path
) -> None:
    """The last of `checks` is the one that found `result`."""
    evaluation, drift, predictions = result.evaluation, result.validation.drift, result.predictions
    by_distance = sorted(drift, key=lambda column: -drift[column].value)
    moving = [effect.column for effect in result.effects if effect.size]
    columns = list(dict.fromkeys([*moving, *by_distance]))
    charts = distribution_charts(drift, columns, _BEFORE, _NOW)
    of_predictions = []
    if predictions:
        title = predictions.what[:1].upper() + predictions.what[1:]
        of_predictions = [distribution_chart(title, predictions.distance, _BEFORE, _NOW)]
    render(
        "monitoring.html",
        path,
        name=name,
        result=result,
        this=checks[-1],
        actor=actor,
        headlines=HEADLINES,
        listed=checks[::-1][:_LISTED_CHECKS],
        time_charts=_over_time(checks) if len(checks) > 1 else [],
        columns=columns,
        effects={effect.column: effect for effect in result.effects},
        distribution_charts=[*of_predictions, *charts],
        evaluation=evaluation,
        at_push=result.at_push,
        row_noun="labelled row",
        quality_charts=quality.quality_charts(evaluation, "labelled rows") if evaluation else [],
        confusion=quality.confusion(evaluation) if evaluation else None,
        slice_tables=quality.slice_tables(evaluation) if evaluation else [],
    )


def _over_time(checks: Sequence[Point]) -> list[Chart]:
    times = np.array([check.time.timestamp() for check in checks])
    x = _time_axis(times)
    alarms = np.array([check.status != "healthy" for check in checks])
    versions = [check.version for check in checks]
    changes = times[1:][[a != b for a, b in pairwise(versions)]]

    def chart(title: str, values: Sequence[float | None], reach: Sequence[float] = ()) -> Chart:
        y = np.array(values, float)
        made = Chart(title, x, Axis.over([*y, *reach]))
        for time in changes:
            made.line([time, time], [made.y.low, made.y.high], "guide", "Another version")
        made.line(times, y).dots(times[~alarms], y[~alarms], "first large")
        return made.dots(times[alarms], y[alarms], "alarm large", "Alarm")

    charts = []
    if key := next((check.metric for check in reversed(checks) if check.metric), None):
        nothing = Score(value=np.nan)
        now = [check.scores.get(key, nothing) for check in checks]
        pushed = [check.at_push.get(key, nothing).value for check in checks]
        low, high = np.array([(it.low, it.high) for it in now], float).T
        title = quality.METRIC_TITLES.get(key, key)
        made = chart(title, [it.value for it in now], [*low, *high, *pushed])
        charts.append(
            made.band(times, low, high, "Interval").line(times, pushed, "second", _BEFORE)
        )
    if any(check.mean_prediction is not None for check in checks):
        charts.append(chart("Mean prediction", [check.mean_prediction for check in checks]))
    if any(check.prediction_drift is not None for check in checks):
        drift = [check.prediction_drift for check in checks]
        charts.append(chart("Drift of the predictions", drift, [0, 0.1]))
    return [*charts, chart("Rows", [check.rows for check in checks], [0])]


def _time_axis(times: np.ndarray) -> Axis:
    first, span = times.min(), max(np.ptp(times), 1)
    form = "%Y-%m-%d" if span > 300 * 86_400 else "%b %d" if span > 3 * 86_400 else "%a %H:%M"
    ticks = [
        (time, f"{datetime.fromtimestamp(time, timezone.utc):{form}}")
        for time in np.linspace(first, first + span, 3)
    ]
    return Axis(first - span / 25, first + span * 26 / 25, ticks, "Time of the check, UTC")
