import html
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.analysis.models import INPUTS, OBJECTIVES, make_model, make_table, task_case
from tfx_boost.analysis.explanation import explain
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.evaluator import evaluate
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.report import ReportContent, write_report
from tfx_boost.report.charts import Axis
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.tuning.result import LossSlice, Trial, Tuning
from tfx_boost.validation.findings import Distance, Finding, Validation

MARKUP = "\"'><img src=x onerror=alert(1)></svg><script>{{ 7*7 }}</script>&amp;"
TAGS = {
    *["html", "head", "meta", "title", "style", "body", "nav", "main", "header", "section", "div"],
    *["h1", "h2", "h3", "h4", "p", "ul", "li", "span", "a", "b", "i", "br", "code", "pre"],
    *["table", "tr", "th", "td", "figure", "figcaption", "details", "summary"],
    *["svg", "path", "line", "circle", "text"],
}


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += re.sub(r"\s+", " ", data)

    def values(self, attribute):
        return [found[attribute] for _, found in self.elements if attribute in found]


def data_parts(types, column):
    recipe = SplitRecipe(method="row", types=types, eval_share=0.2)
    finding = Finding(
        column=column,
        kind="unit_change",
        stops=True,
        where="march.csv",
        expected="a median near 3",
        found="3,000",
        examples=[column],
    )
    drift = {column: Distance(measure="jensen_shannon", value=0.875)}
    return {
        "table": TableInfo(types=types, rows={"train": 8000, "eval": 2000}, recipe=recipe),
        "validation": Validation(stop=True, reason="", findings=[finding], drift=drift),
    }


def report(folder, model, table, /, **parts):
    evaluation = evaluate(model, {"serving": EarlierModel(model)}, [table], EvaluationSettings())
    settings = ExplainSettings(rows=200, methods=["permutation"])
    previous = explain(model, [table], settings, folder / "before")
    explain(model, [table], settings, folder / "shap", previous=previous)
    content = {
        "name": "demo",
        "status": "pushed" if evaluation.blessed else "not_blessed",
        "reason": evaluation.reason,
        "version": 7,
        "card": model.card,
        "evaluation": evaluation,
        "explanation": folder / "shap",
    }
    write_report(ReportContent(**content | parts), folder / "report.html")
    return folder / "report.html"


@pytest.fixture(scope="module")
def full_report(tmp_path_factory):
    """A report with every part, and markup wherever a user's text can appear."""
    names = [f"{name} {MARKUP}" for name in INPUTS]
    cities, classes = [MARKUP, "Oslo", "Pune"], (f"no {MARKUP}", f"yes {MARKUP}")
    table = make_table(2000, classes=classes)
    city = np.where(table["city"].to_numpy() == "Lima", MARKUP, table["city"].to_numpy())
    table = table.set_column(2, "city", pa.array(city))
    table = table.rename_columns(names + table.column_names[4:])
    types = dict(zip(names, INPUTS.values(), strict=True))
    model = make_model(classes=classes, cities=cities, inputs=types, sources=[[it] for it in names])
    trials = [
        Trial(settings={"l2": 1.0, "growth": MARKUP}, score=0.61, n_trees=9, seconds=1),
        Trial(settings={"l2": 9.0}, score=None, error=MARKUP, seconds=1),
        Trial(settings={"l2": 3.0}, score=0.58, n_trees=12, seconds=1),
    ]
    profile = LossSlice(
        parameter="l2", log_scale=True, values=[1, 3, 9], mean=[0.6, 0.58, 0.7], std=[0, 0, 0.1]
    )
    return report(
        tmp_path_factory.mktemp("report"),
        model,
        table,
        name=MARKUP,
        notes=[MARKUP],
        curve=Curve(
            loss="log_loss", train=[0.6, 0.5, 0.4], validation=[0.62, 0.55, 0.57], best_round=2
        ),
        tuning=Tuning(
            metric="log_loss",
            trials=trials,
            best=2,
            surrogate=[profile],
            best_settings={},
            fingerprint="",
        ),
        settings={"label": MARKUP},
        lineage={"key": MARKUP, "files": {MARKUP: MARKUP}},
        **data_parts(types, names[0]),
    )


def test_a_full_report_has_every_section_and_chart(full_report):
    page = Page(full_report)
    sections = ["verdict", "quality", "thresholds", "explanations", "slices", "data"]
    sections += ["training", "lineage"]
    assert page.values("id") == sections
    assert page.values("href") == [f"#{name}" for name in sections]
    charts = {"ROC", "Precision and recall", "Calibration", "Learning curve", "Trials", "l2"}
    assert charts | {f"x {MARKUP}", f"SHAP values of x {MARKUP}"} <= set(page.values("aria-label"))
    assert "Pushed as version 7" in page.text


def test_users_text_stays_text_and_nothing_is_fetched(full_report):
    page = Page(full_report)
    assert {tag for tag, _ in page.elements} <= TAGS
    assert not page.values("src") + page.values("onerror")
    assert f"city {MARKUP}" in page.text
    assert not re.search(r"https?:|url\(|@import", full_report.read_text(encoding="utf-8"))


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("n_rows", [1, 3, 600])
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_every_task_gets_a_report_without_a_broken_number(objective, n_rows, tmp_path):
    model, table = task_case(objective, n_rows)
    source = report(tmp_path, model, table).read_text(encoding="utf-8")
    assert not re.search(r"\b(nan|inf|None)\b", source)
    if n_rows == 600:
        chart = {"squared": "Residuals", "poisson": "Residuals", "lambdarank": "Relevance by score"}
        assert f'aria-label="{chart.get(objective, "ROC")}"' in source


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("values", [[None], [5.0], [np.inf, -np.inf], [3e38, -3e38, None, np.inf]])
def test_a_column_of_odd_values_is_drawn(values, tmp_path):
    table = make_table(120).set_column(1, "gap", pa.array(values * (120 // len(values)), "float32"))
    page = Page(report(tmp_path, make_model(), table))
    assert "gap" in page.values("aria-label")
    assert all(re.fullmatch(r"[MLHVZh\d. ]+", path) for path in page.values("d"))


def test_a_run_stopped_at_the_gate_reports_the_anomaly_and_the_drift(tmp_path):
    content = ReportContent("demo", "invalid_data", "x changed.", **data_parts(INPUTS, "x"))
    write_report(content, tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert page.values("id") == ["verdict", "data"]
    for words in ("Stopped before training", "x changed.", "expected a median near 3", "0.875"):
        assert words in page.text


@given(st.lists(st.floats(width=32), max_size=4), st.booleans())
@example([2**40, 2**40 + 1000], True)
def test_an_axis_holds_its_values_and_its_ticks_differ(values, whole):
    axis = Axis.over(values, whole=whole)
    assert all(axis.low < value < axis.high for value in values if np.isfinite(value))
    assert len({text for _, text in axis.ticks}) == len(axis.ticks) <= 8


# The report forbids scripts of its own, so a page round it does the measuring.
HARNESS = """
<iframe src="report.html" width="1200" height="900"></iframe>
<iframe src="report.html" width="400" height="900"></iframe>
<pre></pre>
<script>
onload = () => document.querySelector("pre").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page, contentWindow: view}) => ({
    headline: page.querySelector("h1").innerText,
    colour: view.getComputedStyle(page.querySelector("h1")).color,
    name: page.querySelector("nav .name").innerText,
    foreign: page.querySelectorAll("script, img").length,
    fetched: view.performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    clipped: [...page.querySelectorAll("svg text")].filter(text => {
      const [inner, outer] = [text, text.ownerSVGElement].map(it => it.getBoundingClientRect());
      return /^[-.\\d]+$/.test(text.textContent)
        && (inner.left < outer.left - 1 || inner.right > outer.right + 1);
    }).map(text => text.textContent),
    charts: [...page.querySelectorAll("svg[role=img]")].map(svg => ({
      width: svg.getBoundingClientRect().width,
      drawn: [...svg.querySelectorAll(".line, .dots")].some(
        mark => !mark.matches(".guide") && mark.getBBox().width + mark.getBBox().height > 0),
    })),
  })));
</script>
"""


def on_two_screens(report_file, profile):
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    harness = report_file.with_name("harness.html")
    harness.write_text(HARNESS)
    command = [
        *["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"],
        *["--disable-background-networking", "--disable-component-update", "--disable-sync"],
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *["--allow-file-access-from-files", f"--user-data-dir={profile}"],
        *["--dump-dom", harness.as_uri()],
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    wide, narrow = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))
    return wide, narrow


def test_long_numbers_on_an_axis_are_shown_whole(tmp_path):
    model, table = task_case("squared", 600)
    model.ensemble.base_margin[:] = 10_000_000
    labels = pa.array(table["y"].to_numpy() + 10_000_000)
    page = report(tmp_path, model, table.drop(["y"]).append_column("y", labels))
    assert [view["clipped"] for view in on_two_screens(page, tmp_path / "profile")] == [[], []]


def test_chromium_draws_the_report_on_a_wide_and_a_narrow_screen(full_report, tmp_path):
    for view in on_two_screens(full_report, tmp_path):
        assert (view["headline"], view["name"]) == ("Pushed as version 7", MARKUP)
        assert view["colour"] != "rgb(0, 0, 0)"
        assert (view["foreign"], view["fetched"], view["overflow"]) == (0, 0, 0)
        assert len(view["charts"]) == 15
        assert all(chart["drawn"] and chart["width"] > 250 for chart in view["charts"])
