"""The report's views of training and of tuning."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from tfx_boost.report.charts import Axis, Chart
from tfx_boost.report.quality import METRIC_TITLES

if TYPE_CHECKING:
    from tfx_boost.trainer.curve import Curve
    from tfx_boost.trainer.tuning.result import LossSlice, Tuning


def learning_chart(curve: Curve) -> Chart | None:
    n_rounds = max(len(curve.train), len(curve.validation))
    if not n_rounds:
        return None
    losses = {"Training rows": curve.train, "Held-out rows": curve.validation}
    x = Axis.over([0, n_rounds], "Round", whole=True)
    y = Axis.over([*curve.train, *curve.validation], METRIC_TITLES.get(curve.loss, curve.loss))
    chart = Chart("Learning curve", x, y)
    for (name, loss), style in zip(losses.items(), ("first", "second"), strict=True):
        chart.line(np.arange(1, len(loss) + 1), loss, style, name)
    if curve.validation:
        chart.line([curve.best_round] * 2, [y.low, y.high], "guide", f"Best: {curve.best_round:,}")
    if curve.refitted_rounds:
        chart.caption = (
            "This is the leading model in the search for settings. The final one was trained on "
            f"all rows, at a lower rate, for {curve.refitted_rounds:,} rounds in all."
        )
    return chart


def tuning_charts(tuning: Tuning) -> list[Chart]:
    scores = np.array([trial.score for trial in tuning.trials], float)
    numbers = np.arange(1, len(scores) + 1)
    # A few hopeless trials would flatten the differences among the good ones.
    reach = [np.nanmin(scores), scores[0], np.nanquantile(scores, 0.85)]
    chart = Chart(
        "Trials", Axis.over(numbers, "Trial", whole=True), Axis.over(reach, tuning.metric)
    )
    if (scores > chart.y.high).any():
        chart.caption = "Worse trials lie on the top edge."
    chart.line(
        numbers.repeat(2)[1:], np.fmin.accumulate(scores).repeat(2)[:-1], "second", "Best so far"
    )
    chart.dots(numbers, scores, "first large", "Trial")
    return [chart, *(_surrogate(profile, tuning.metric) for profile in tuning.surrogate)]


def _surrogate(profile: LossSlice, metric: str) -> Chart:
    mean, reach = np.array(profile.mean), 2 * np.array(profile.std)
    x = np.log10(profile.values) if profile.log_scale else np.array(profile.values)
    axis = Axis.over(x)
    if profile.log_scale:
        places = np.linspace(x.min(), x.max(), 5)
        named = [float(f"{10**place:.2g}") for place in places]
        axis = Axis(axis.low, axis.high, [(np.log10(it), f"{it:g}") for it in named], "Log scale")
    y = Axis.over([*(mean - reach), *(mean + reach)], metric)
    chart = Chart(profile.parameter, axis, y, "The others are as in the best trial.")
    return chart.line(x, mean, name="Expected").band(x, mean - reach, mean + reach, "± 2 sd")
