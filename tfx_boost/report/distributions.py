"""The report's views of two samples of a column, side by side."""

from collections.abc import Iterable, Mapping

import numpy as np

from tfx_boost.report.charts import Axis, Chart
from tfx_boost.validation.findings import Distance, Histograms

MOST_CHARTS = 12
_SMALL_WIDTH, _SMALL_HEIGHT = 150, 28


def distribution_chart(title: str, distance: Distance, before: str, now: str) -> Chart:
    """Bars lie on their sides, as categories have long names."""
    bars = distance.histograms
    assert bars is not None
    x = Axis.over(100 * np.array([0, *bars.before, *bars.now]), "% of the values")
    caption = (
        f"{distance.movement[:1].upper()}{distance.movement[1:]}." if distance.movement else ""
    )
    chart = Chart(title, x, Axis.of_names(bars.names[::-1]), caption)
    places = np.arange(len(bars.names))[::-1]
    chart.bars(places + 0.2, 100 * np.array(bars.before), "missing", before)
    return chart.bars(places - 0.2, 100 * np.array(bars.now), "first", now)


def distribution_charts(
    distances: Mapping[str, Distance], order: Iterable[str], before: str, now: str
) -> list[Chart]:
    """Of the first columns in `order`. Each of the others has a small picture in a table."""
    names = [name for name in order if name in distances and distances[name].histograms]
    return [distribution_chart(it, distances[it], before, now) for it in names[:MOST_CHARTS]]


def small_bars(bars: Histograms) -> list[str]:
    """Two paths of upright bars, for a cell of a table."""
    step, top = _SMALL_WIDTH / max(len(bars.names), 6), max(*bars.before, *bars.now, 1e-9)
    return [
        "".join(
            f"M{(index + 0.25 + 0.4 * side) * step:.0f} {_SMALL_HEIGHT}"
            f"v-{share / top * (_SMALL_HEIGHT - 2):.1f}"
            for index, share in enumerate(shares)
        )
        for side, shares in enumerate((bars.before, bars.now))
    ]
