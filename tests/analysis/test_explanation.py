from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.analysis.models import INPUTS, OBJECTIVES, make_model, make_table, pieces, task_case
from tfx_boost.analysis.explanation import explain
from tfx_boost.analysis.explanation_files import load_explanation, read_attribution, read_summary
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.errors import DataError
from tfx_boost.examples.sampling import sample_rows


def run(model, table, out, previous=None, **settings):
    return explain(model, pieces(table), ExplainSettings(**settings), out, previous=previous)


def column_effects(rows):
    """What each of `make_model`'s columns adds to the margin."""
    x, gap, city = (rows[name].to_numpy() for name in ("x", "gap", "city"))
    steps = (x[:, None] > np.linspace(-2, 2, 9)).sum(axis=1)
    return np.column_stack([steps / 2, 1.5 * np.isnan(gap), -1.0 * (city == "Oslo"), 0 * x])


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_stored_contributions_add_up_to_the_served_output(objective, tmp_path):
    model, table = task_case(objective)
    summary = run(model, table, tmp_path, rows=300, methods=["directional"])
    assert read_summary(tmp_path) == summary
    shap, rows = read_attribution(tmp_path)
    assert (shap.columns, len(rows)) == (list(model.card.inputs), 300)
    assert_allclose(shap.total, model.margins(rows), atol=1e-12)
    directional = read_attribution(tmp_path, "directional")[0].total
    served = model.predict(rows).get("probabilities", model.margins(rows))
    assert_allclose(directional, served[:, -directional.shape[1] :], atol=1e-12)


def test_an_additive_model_credits_each_column_with_its_own_term(tmp_path):
    summary = run(make_model(), make_table(), tmp_path)
    shap, rows = read_attribution(tmp_path)
    assert_allclose(shap.values[..., 0], column_effects(rows) - [2.25, 0.75, -0.5, 0], atol=1e-12)
    assert list(summary.importance) == ["x", "gap", "city", "noise"]
    assert summary.gain == pytest.approx({"x": 9 / 22, "gap": 9 / 22, "city": 4 / 22, "noise": 0})


def test_features_of_one_column_add_up_and_a_cross_is_shared(tmp_path):
    run(make_model(sources=[["x"], ["x"], ["city", "noise"], []]), make_table(), tmp_path)
    shap, rows = read_attribution(tmp_path)
    x, gap, city, _ = (column_effects(rows) - [2.25, 0.75, -0.5, 0]).T
    expected = np.column_stack([x + gap, 0 * x, city / 2, city / 2])
    assert_allclose(shap.values[..., 0], expected, atol=1e-12)


def test_a_column_called_base_keeps_its_own_contribution(tmp_path):
    names = ["base", "base_", "row", "class"]
    model = make_model(
        inputs=dict(zip(names, INPUTS.values(), strict=True)), sources=[[name] for name in names]
    )
    table = make_table()
    run(model, table.rename_columns(names + table.column_names[4:]), tmp_path)
    shap, rows = read_attribution(tmp_path)
    assert shap.columns == names
    assert_allclose(shap.total, model.margins(rows), atol=1e-12)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("objective", ["logistic", "softmax"])
def test_shaps_own_plots_draw_the_artifact(objective, tmp_path):
    import shap
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    model, table = task_case(objective)
    run(model, table, tmp_path, rows=60)
    explanation = load_explanation(tmp_path)
    if objective == "softmax":
        assert explanation.shape == (60, 4, 3)
        explanation = explanation[:, :, 2]
    shap.plots.beeswarm(explanation, show=False)
    shap.plots.bar(explanation, show=False)
    shap.plots.scatter(explanation[:, "gap"], show=False)
    shap.plots.scatter(explanation[:, "city"], show=False)
    assert {"Lima", "Oslo"} <= {tick.get_text() for tick in pyplot.gca().get_xticklabels()}
    pyplot.close("all")
    shap.plots.waterfall(explanation[0], show=False)
    texts = [tick.get_text() for axes in pyplot.gcf().axes for tick in axes.get_yticklabels()]
    pyplot.close("all")
    assert f"{read_attribution(tmp_path)[1]['city'][0]} = city" in texts


def test_kernel_shap_is_exact_on_missing_values_and_categories(tmp_path):
    model, table = make_model(), make_table(200)
    state = np.random.get_state()[1].copy()
    run(model, table, tmp_path, methods=["kernel"], background_rows=200, black_box_rows=8)
    kernel, rows = read_attribution(tmp_path, "kernel")
    assert rows["gap"].null_count
    expected = column_effects(rows) - column_effects(table).mean(axis=0)
    assert_allclose(kernel.values[..., 0], expected, atol=1e-8)
    assert_allclose(kernel.total, model.margins(rows))
    assert_array_equal(np.random.get_state()[1], state)


def test_lime_credits_a_missing_value_and_names_each_condition(tmp_path):
    run(make_model(), make_table(), tmp_path, methods=["lime"])
    stored, rows = (
        pq.read_table(tmp_path / "lime.parquet").to_pandas(),
        read_attribution(tmp_path, "lime")[1],
    )
    missing, in_oslo = np.isnan(rows["gap"].to_numpy()), rows["city"].to_numpy() == "Oslo"
    assert missing.any()
    assert in_oslo.any()
    assert list(stored.condition_gap == "(missing)") == list(missing)
    assert list(stored.condition_city) == rows["city"].to_pylist()
    assert_allclose(stored.lime_gap[missing], 1.5, atol=0.2)
    assert_allclose(stored.lime_city[in_oslo], -1, atol=0.2)
    assert_allclose(stored.lime_noise, 0, atol=0.2)


@pytest.mark.parametrize("objective", ["softmax", "poisson"])
def test_the_seed_decides_every_method(objective, tmp_path):
    model, table = task_case(objective)
    methods = ["kernel", "lime", "permutation"]
    found = []
    for index, seed in enumerate([1, 1, 2]):
        out = tmp_path / str(index)
        summary = run(model, table, out, methods=methods, black_box_rows=2, seed=seed)
        values = [load_explanation(out, it).values.tolist() for it in ("shap", "kernel", "lime")]
        found.append([summary.permutation, *values])
    assert found[0] == found[1]
    assert all(one != other for one, other in zip(found[0], found[2], strict=True))


def test_permutation_importance_agrees_with_the_variance_of_each_term(tmp_path):
    model, table = task_case("squared", 8000)
    summary = run(model, table, tmp_path, methods=["permutation"])
    expected = np.sqrt(1 + 2 * column_effects(table).var(axis=0)) - 1
    assert_allclose(list(summary.permutation.values()), expected, atol=0.03)
    assert (summary.permutation["noise"], summary.permutation_metric) == (0, "rmse")


def test_importance_that_moved_since_the_serving_model_is_reported(tmp_path):
    table = make_table()
    before = run(make_model(), table, tmp_path / "before")
    assert run(make_model(skill=3), table, tmp_path / "same", before).moved == pytest.approx(0)
    after = run(make_model(oslo=0), table, tmp_path / "after", before)
    share = before.importance["city"] / sum(before.importance.values())
    assert after.shifts[0].model_dump() == {"column": "city", "before": share, "after": 0}
    assert after.moved == pytest.approx(share)


def test_a_method_that_was_not_run_is_a_clear_error(tmp_path):
    run(make_model(), make_table(50), tmp_path)
    with pytest.raises(DataError, match=r"explain\.methods"):
        read_attribution(tmp_path, "lime")


@given(size=st.integers(1, 400), batch=st.integers(20, 400))
def test_the_sample_does_not_depend_on_the_batches(size, batch):
    table = pa.table({"n": np.arange(300)})
    sample = sample_rows(pieces(table, batch), size, seed=0)
    assert sample == sample_rows([table], 300, seed=0)[:size]
    assert len(sample["n"].unique()) == min(size, 300)


def test_queries_are_sampled_whole(tmp_path):
    model, table = task_case("lambdarank")
    sizes = table.to_pandas().groupby("query").size()
    model = replace(model, card=model.card.model_copy(update={"label": "query"}))  # To store it.
    explain(model, pieces(table), ExplainSettings(rows=200), tmp_path)
    sample = pd.read_parquet(tmp_path / "rows.parquet")
    sampled = sample.groupby("query", sort=False).size()[:-1]
    assert list(sampled) == list(sizes[sampled.index])


def test_a_model_without_trees_is_explained(tmp_path):
    model = make_model(skill=0)
    flat = replace(model, ensemble=replace(model.ensemble, gain=0 * model.ensemble.gain))
    assert set(run(flat, make_table(1), tmp_path).importance.values()) == {0}
