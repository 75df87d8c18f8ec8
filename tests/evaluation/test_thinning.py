"""Evaluation by shards equals that of one stream, and beyond a limit stays close and honest."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from tests.analysis.models import OBJECTIVES, make_model, make_table, pieces, task_case
from tests.support.shards import stored
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.evaluation import thinning
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.evaluator import evaluate
from tfx_boost.examples import shards

N_ROWS = 120_000


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(shards, "batch_rows", lambda _: 2500)
    monkeypatch.setattr(thinning, "MOST_ROWS", 24_000)
    monkeypatch.setattr(thinning, "ROWS_OF_A_SLICE", 500)


def exact_and_stored(model, table, folder, baselines=None, **settings):
    settings = EvaluationSettings(**settings)
    return [
        evaluate(model, baselines or {}, rows, settings)
        for rows in (pieces(table, 30_000), stored(table, folder))
    ]


def weaker(model, share=0.8):
    return replace(model, ensemble=replace(model.ensemble, value=share * model.ensemble.value))


def with_column(table, name, values):
    return table.drop({name} & {*table.column_names}).append_column(name, pa.array(values))


def width(score):
    return score.high - score.low


def assert_close(exact, thinned):
    """Each exact value lies within four of the standard errors that the interval claims."""
    assert exact.keys() == thinned.keys()
    for name, score in thinned.items():
        assert abs(score.value - exact[name].value) <= width(score), name


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_up_to_the_limit_shards_change_nothing(objective, tmp_path):
    model, table = task_case(objective, 24_000)
    serving = {"serving": EarlierModel(weaker(model), np.arange(24_000) % 7 > 0)}
    exact, by_shard = exact_and_stored(model, table, tmp_path, serving, slices=["city", "x"])
    assert exact == by_shard


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_beyond_it_metrics_and_comparisons_stay_close(objective, tmp_path):
    model, table = task_case(objective, N_ROWS)
    exact, thinned = exact_and_stored(
        model, table, tmp_path, {"serving": EarlierModel(weaker(model))}
    )
    assert "weighted sample" in " ".join(thinned.notes)
    assert (thinned.rows, thinned.blessed) == (N_ROWS, exact.blessed)
    assert_close(exact.scores, thinned.scores)
    assert np.allclose(thinned.confusion, exact.confusion)
    for ours, theirs in zip(thinned.comparisons, exact.comparisons, strict=True):
        assert ours.rows == theirs.rows
        assert_close(*({k: d.change for k, d in it.differences.items()} for it in (theirs, ours)))


def test_a_rare_class_a_small_slice_and_few_fair_rows_are_kept_whole(tmp_path):
    table, place = make_table(N_ROWS), np.arange(N_ROWS)
    is_rare = (table["y"].to_numpy() == "yes") & (place % 200 == 0)
    table = with_column(table, "y", np.where(is_rare, "yes", "no"))
    table = with_column(table, "shop", np.where(abs(place - 50_000) < 200, "small", "large"))
    model = make_model()
    serving = {"serving": EarlierModel(weaker(model), place >= N_ROWS - 600)}
    gates = [{"metric": "log_loss", "max": 0.01, "slice": "shop"}]
    exact, thinned = exact_and_stored(model, table, tmp_path, serving, slices=[], gates=gates)
    assert thinned.slices[1] == exact.slices[1]
    assert thinned.slices[1].rows == 399
    assert thinned.comparisons[1] == exact.comparisons[1]
    for name in ("auc", "recall"):
        assert abs(thinned.scores[name].value - exact.scores[name].value) < 0.005
        assert width(thinned.scores[name]) < 1.1 * width(exact.scores[name])


def test_a_few_wild_errors_and_weights_are_not_missed(tmp_path):
    model, table = make_model("squared", weight="weight"), make_table(N_ROWS, objective="squared")
    label, weight = table["y"].to_numpy().copy(), table["weight"].to_numpy().copy()
    label[[5, 70_001]], weight[[9, 99_999]] = 1e5, 3e4
    table = with_column(with_column(table, "y", label), "weight", weight)
    exact, thinned = exact_and_stored(model, table, tmp_path)
    for name in ("rmse", "mae"):
        assert thinned.metrics[name] == pytest.approx(exact.metrics[name], rel=0.02)


def test_the_paired_interval_covers_the_truth_as_often_as_it_claims(tmp_path, monkeypatch):
    """Two models are equally good by symmetry, so the truth is zero."""
    monkeypatch.setattr(thinning, "MOST_ROWS", 1500)
    monkeypatch.setattr(thinning, "ROWS_OF_A_SLICE", 100)
    model, other = (make_model("squared", oslo=it) for it in (-0.5, -1.5))
    settings, scaled = EvaluationSettings(slices=[]), []
    for seed in range(60):
        rows = stored(make_table(6000, seed, "squared"), tmp_path)
        result = evaluate(model, {"serving": EarlierModel(other)}, rows, settings)
        change = result.comparisons[1].differences["rmse"].change
        scaled.append(change.value / (width(change) / 2 / 1.96))
    assert abs(np.mean(scaled)) < 0.4
    assert 0.7 < np.std(scaled) < 1.2


def test_a_small_slice_of_whole_queries_is_kept_whole(tmp_path):
    model, table = task_case("lambdarank", N_ROWS)
    table = with_column(table, "market", (table["query"].to_numpy() < 40).astype(int))
    exact, thinned = exact_and_stored(model, table, tmp_path, slices=["market", "city"])
    assert thinned.slices[1] == exact.slices[1]
    assert_close(exact.scores, thinned.scores)


def total_error(label, predicted):
    return np.abs(label - predicted).sum()


def test_a_metric_that_takes_no_weights_gets_all_rows(tmp_path):
    model, table = task_case("squared", 30_000)
    custom = {"total": {"function": f"{__name__}.total_error", "higher_is_better": False}}
    exact, by_shard = exact_and_stored(model, table, tmp_path, custom_metrics=custom, slices=[])
    assert exact == by_shard
