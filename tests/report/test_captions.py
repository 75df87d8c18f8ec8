"""A chart names the rows that it shows."""

from types import SimpleNamespace

from tfx_boost.report.quality import quality_charts


def test_charts_of_live_rows_do_not_speak_of_eval_rows():
    curve = SimpleNamespace(x=[0.0, 1.0], y=[0.5, 0.5])
    evaluation = SimpleNamespace(classes=[], curves={"residuals": curve, "residual_shares": curve})
    captions = [chart.caption for chart in quality_charts(evaluation, "live rows")]
    assert captions == ["2 live rows.", "The middle 99% of the live rows."]
