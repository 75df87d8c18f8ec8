import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics as sk

from tests.analysis.models import OBJECTIVES, make_model, make_table, pieces, task_case, true_margin
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.evaluation.evaluator import evaluate
from tfx_boost.evaluation.results import Evaluation


def run(model, table, training_rows=(), **settings):
    settings = EvaluationSettings(**settings)
    return evaluate(model, {}, pieces(table), settings, training_rows=training_rows)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_good_model_is_blessed_and_its_evaluation_survives_json(objective):
    result = run(*task_case(objective))
    assert result.blessed
    assert result.clearly_better
    assert "beats a constant" in result.reason
    assert all(it.low <= it.value <= it.high for it in result.scores.values())
    assert Evaluation.model_validate_json(result.model_dump_json()) == result


def test_weighted_metrics_match_scikit_learn_overall_and_by_slice():
    table = make_table()
    result = run(make_model(weight="weight"), table)
    frame = table.to_pandas().assign(p=1 / (1 + np.exp(-true_margin(table))))
    assert [part.key for part in result.slices] == [{"city": it} for it in ("Lima", "Oslo", "Pune")]
    for part, (_, rows) in zip(
        [result, *result.slices], [("", frame), *frame.groupby("city")], strict=True
    ):
        arguments, weights = (rows.y == "yes", rows.p), {"sample_weight": rows.weight}
        assert part.rows == len(rows)
        assert part.scores["auc"].value == pytest.approx(sk.roc_auc_score(*arguments, **weights))
        assert part.scores["log_loss"].value == pytest.approx(sk.log_loss(*arguments, **weights))
    roc = result.curves["roc"]
    assert sk.auc(roc.x, roc.y) == pytest.approx(result.metrics["auc"], abs=1e-3)


def test_the_model_and_the_constant_both_get_the_exposure():
    model, table = task_case("poisson")
    years, label = table["years"].to_numpy(), table["y"].to_numpy()
    against_constant = run(model, table).comparisons[0].differences["poisson_deviance"]
    expected = sk.mean_poisson_deviance(label, years * np.exp(true_margin(table)))
    assert against_constant.candidate == pytest.approx(expected)
    assert against_constant.baseline == pytest.approx(sk.mean_poisson_deviance(label, years))


def test_numbers_are_sliced_by_range_with_missing_apart_and_columns_cross():
    table = make_table()
    slices = run(make_model(), table, slices=["gap", ["city", "y"]]).slices
    by_gap, crossed = slices[:6], slices[6:]
    assert by_gap[-1].key == {"gap": "(missing)"}
    assert by_gap[-1].rows == table["gap"].null_count
    gap = table["gap"].to_numpy()
    for part in by_gap[:-1]:
        low, high = map(float, part.key["gap"].split(" to "))
        assert part.rows == np.sum((gap >= low - 1e-6) & (gap <= high + 1e-6))
    counts = table.to_pandas().groupby(["city", "y"]).size().to_dict()
    assert {tuple(part.key.values()): part.rows for part in crossed} == counts
    assert all("auc" not in part.scores for part in crossed)


def test_dates_are_sliced_by_range_and_ids_by_their_most_common_values():
    days = np.datetime64("2024-01-01") + np.arange(1000)
    table = make_table(1000).append_column("day", pa.array(days.astype(str)))
    table = table.append_column("id", pa.array([f"id{n // 2}" for n in range(1000)]))
    result = run(make_model(), table, slices=["day", "id"])
    assert result.slices[0].key == {"day": "2024-01-01 to 2024-07-18"}
    assert len(result.slices) == 5 + 200
    assert result.notes == ["Only the largest 200 of the 500 slices of id are reported."]


def test_ams_rescales_each_class_to_its_weight_in_the_full_set():
    model, table = make_model(weight="weight"), make_table()
    totals = table.to_pandas().groupby("y").weight.sum()
    declared = {"signal_weight": totals["yes"], "background_weight": totals["no"]}
    found = run(model, table[:800], [table[800:]], metrics=["ams"]).metrics
    assert found == pytest.approx(run(model, table[:800], metrics=["ams"], ams=declared).metrics)
    assert found["ams"] > 2 * run(model, table[:800], metrics=["ams"]).metrics["ams"]
    assert 0 < found["ams_threshold"] < 1


def test_a_custom_metric_is_reported_sliced_and_gated():
    brier = {"function": "sklearn.metrics.brier_score_loss", "higher_is_better": False}
    table, gate = make_table(), {"metric": "brier", "max": 0.01}
    result = run(make_model(), table, custom_metrics={"brier": brier}, gates=[gate])
    error = (table["y"].to_numpy() == "yes") - 1 / (1 + np.exp(-true_margin(table)))
    assert result.metrics["brier"] == pytest.approx(np.mean(error**2))
    assert all("brier" in part.scores for part in result.slices)
    assert not result.blessed


def test_a_metric_that_was_asked_for_is_not_left_out_in_silence():
    result = run(*task_case("squared"), metrics=["poisson_deviance"])  # Some labels are negative.
    assert result.notes == ["poisson_deviance is left out: the eval rows do not define it."]


def test_queries_without_a_relevant_row_are_counted():
    model, table = task_case("lambdarank")
    barren = (table.to_pandas().groupby("query").y.max() == 0).sum()
    assert run(model, table).notes == [
        f"ndcg leaves out the queries that have no relevant row: {barren}."
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"metric": "AUC"}, "Did you mean 'auc'"),
        ({"gates": [{"metric": "logloss", "max": 1}]}, "Did you mean 'log_loss'"),
        ({"gates": [{"metric": "auc"}]}, "needs min, max or max_regression"),
        ({"gates": [{"metric": "auc", "min": 0.9, "max": 0.8}]}, "nothing passes"),
        ({"metric": "calibration"}, "cannot rank"),
    ],
)
def test_settings_that_could_not_work_are_refused_before_any_data_is_read(settings, message):
    with pytest.raises(ValueError, match=message):
        EvaluationSettings(**settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"metric": "rmse"}, "does not fit the objective"), ({"slices": ["City"]}, "mean 'city'")],
)
def test_settings_that_do_not_fit_the_data_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        run(make_model(), make_table(100), **settings)


def test_no_eval_rows_is_a_clear_error():
    with pytest.raises(DataError, match="no eval rows"):
        run(make_model(), make_table()[:0])
