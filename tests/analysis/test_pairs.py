"""Interaction values and interventional SHAP of the user's columns, and the report's pairs."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

from tests.analysis.models import INPUTS, make_model, make_table, task_case
from tests.analysis.test_explanation import run
from tests.model.ensembles import random_ensemble
from tests.model.reference import brute_force_interactions
from tests.report.test_report import MARKUP, TAGS, Page
from tfx_boost.analysis import explanation
from tfx_boost.analysis.explanation_files import load_explanation, read_attribution
from tfx_boost.errors import DataError
from tfx_boost.model import shap_interactions
from tfx_boost.report import ReportContent, write_report
from tfx_boost.report.shap_views import shap_views

METHODS = ["interactions", "interventional"]


def with_deep_trees(model):
    n_classes = len(model.card.classes)
    return replace(model, ensemble=random_ensemble(n_categories=(0, 0, 3, 0), n_classes=n_classes))


def gap_in_oslo(**card):
    """One tree, which adds 4 where `gap` is missing in Oslo. Each split halves its cover."""
    model = make_model(**card)
    tree = replace(
        model.ensemble,
        tree_start=[0, 5],
        tree_output=[0],
        feature=[2, -1, 1, -1, -1],
        threshold=[0, 0, -9, 0, 0],
        missing_left=[True] * 5,
        left=[1, -1, 3, -1, -1],
        right=[2, -1, 4, -1, -1],
        cover=[4, 2, 2, 1, 1],
        gain=[1, 0, 1, 0, 0],
        value=[[1], [0], [2], [4], [0]],
        category_start=[0, 2, 2, 2, 2, 2],
    )
    return replace(model, ensemble=tree)


def report_text(folder):
    write_report(ReportContent("run", "pushed", "", explanation=folder), folder / "report.html")
    return Page(folder / "report.html").text


@pytest.mark.parametrize("objective", ["logistic", "softmax", "poisson"])
def test_stored_values_add_up_to_the_shap_values_and_the_margin(objective, tmp_path, monkeypatch):
    monkeypatch.setattr(shap_interactions, "MAX_CELLS", 300)  # Many batches.
    model, table = task_case(objective, 400)
    model = with_deep_trees(model)
    summary = run(model, table, tmp_path, rows=90, interaction_rows=70, methods=METHODS)
    pairs, shap = load_explanation(tmp_path, "interactions"), load_explanation(tmp_path)[:70]
    assert_allclose(pairs.values.sum(axis=2), shap.values, atol=1e-12)
    assert_allclose(pairs.base_values, shap.base_values)
    for pair in summary.pairs:
        one, other = map(summary.columns.index, (pair.first, pair.second))
        assert pair.strength == pytest.approx(2 * np.abs(pairs.values[:, one, other]).sum() / 70)

    compared, rows = read_attribution(tmp_path, "interventional")
    background = pq.read_table(tmp_path / "background.parquet")
    assert_allclose(compared.total, model.margins(rows), atol=1e-12)
    assert_allclose(compared.base[0], model.margins(background).mean(axis=0))
    assert not set(background["x"].to_pylist()) & set(rows["x"].to_pylist())
    assert "The pair's mean effect" in report_text(tmp_path)


def test_features_of_one_column_add_up_and_a_cross_is_shared(tmp_path):
    model = with_deep_trees(make_model(sources=[["x"], ["x"], ["city", "noise"], ["gap"]]))
    run(model, make_table(5), tmp_path, methods=["interactions"])
    shares = np.array([[1, 0, 0, 0], [1, 0, 0, 0], [0, 0, 0.5, 0.5], [0, 1, 0, 0]])
    features = model.features(read_attribution(tmp_path)[1])
    by_feature = np.array([brute_force_interactions(model.ensemble, row) for row in features])
    found = load_explanation(tmp_path, "interactions").values
    assert_allclose(found, shares.T @ by_feature[..., 0] @ shares, atol=1e-12)


def test_interventional_values_are_kernel_shaps_when_a_column_has_several_features(tmp_path):
    plain = make_model()

    def transform(table):
        x, gap, city, _ = plain.transform(table).T
        return np.column_stack([x, gap, city, np.sin(3 * x)])

    card = plain.card.model_copy(update={"sources": [["x"], ["gap"], ["city"], ["x"]]})
    model = with_deep_trees(replace(plain, card=card, transform=transform))
    run(model, make_table(200), tmp_path, methods=["interventional", "kernel"], black_box_rows=5)
    exact, kernel = (load_explanation(tmp_path, it) for it in ("interventional", "kernel"))
    assert_allclose(exact.values[:5], kernel.values, atol=1e-8)


@pytest.mark.parametrize(("positive", "sign"), [("yes", 1), ("no", -1)])
def test_a_default_run_reports_the_pair_for_the_positive_class(positive, sign, tmp_path):
    model = gap_in_oslo(positive=positive)
    (pair,) = run(model, make_table(), tmp_path).pairs
    assert (pair.first, pair.second, pair.strength) == ("gap", "city", pytest.approx(1))
    views = shap_views(tmp_path)
    (grid,) = views.grids
    assert (grid.down, grid.headings) == ("gap", ["Lima", "Oslo", "Pune"])
    assert grid.lines[-1][0] == "(missing)"
    assert_allclose([mean for mean, _ in grid.lines[-1][1]], sign * np.array([-1, 1, -1]))
    assert [row.margin for row in views.rows[::2]] == pytest.approx([4, 0] if sign > 0 else [0, -4])
    assert f"log-odds of class {positive}" in report_text(tmp_path)
    with pytest.raises(DataError, match=r"explain\.methods"):
        load_explanation(tmp_path, "interactions")


def test_the_names_and_values_of_a_pair_stay_text(tmp_path):
    names, table = ["x", MARKUP, f"<b>{MARKUP}", "noise"], make_table(300)
    cities = pa.array([city.replace("Lima", MARKUP) for city in table["city"].to_pylist()])
    table = table.set_column(2, "city", cities).rename_columns(names + table.column_names[4:])
    inputs = dict(zip(names, INPUTS.values(), strict=True))
    run(gap_in_oslo(inputs=inputs, sources=[[name] for name in names]), table, tmp_path)
    assert f"{MARKUP} ↓" in report_text(tmp_path)
    assert {tag for tag, _ in Page(tmp_path / "report.html").elements} <= TAGS


def test_the_report_says_why_it_has_no_pairs(tmp_path, monkeypatch):
    run(make_model(skill=0), make_table(50), tmp_path, methods=METHODS)
    assert not load_explanation(tmp_path, "interactions").values.any()
    assert "No two columns interact" in report_text(tmp_path)
    monkeypatch.setattr(explanation, "MOST_PAIR_STEPS", 10)
    run(gap_in_oslo(), make_table(50), tmp_path)
    assert "add interactions to explain.methods" in report_text(tmp_path)
    assert run(gap_in_oslo(), make_table(50), tmp_path, methods=METHODS).pairs
