from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from tests.metrics.outcomes import TASKS, every_metric, outcomes
from tfx_boost.errors import ConfigError
from tfx_boost.metrics.catalog import interval
from tfx_boost.metrics.custom import load_custom_metric
from tfx_boost.metrics.estimate import Outcomes


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("kind", TASKS)
def test_influence_is_the_derivative_by_a_units_weight(kind, ties):
    rows, step = outcomes(kind, 36, seed=1, ties=ties), 1e-6
    for name, metric in every_metric(kind).items():
        estimate = metric(rows)
        nudged = [
            metric(replace(rows, weight=rows.weight * (1 + step * (rows.unit == unit)))).value
            for unit in range(rows.unit.max() + 1)
        ]
        slopes = (np.array(nudged) - estimate.value) / step
        assert estimate.influence == pytest.approx(slopes, rel=1e-4, abs=1e-6), name


@pytest.mark.parametrize("kind", TASKS)
def test_intervals_cover_the_population_value_about_as_often_as_they_claim(kind):
    samples = [outcomes(kind, 600, seed) for seed in range(200)]
    population = outcomes(kind, 120_000, seed=1000)
    for name, metric in every_metric(kind).items():
        truth = metric(population).value
        ends = np.array([interval(metric(rows), 0.9, metric.scale) for rows in samples])
        covered = np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))
        # A maximum over thresholds and a sum of absolute gaps both err upward on few rows.
        assert (0.7 if name in ("ams", "calibration_error") else 0.83) <= covered <= 0.97, name


def test_the_interval_of_a_mean_difference_is_that_of_the_paired_t_test():
    ours = outcomes("regression", 25, seed=0, weighted=False)
    theirs = replace(ours, predicted=ours.predicted + 0.3)
    mae = every_metric("regression")["mae"]
    test = stats.ttest_rel(*(np.abs(it.label - it.value) for it in (ours, theirs)))
    assert interval(mae(ours) - mae(theirs), 0.95) == pytest.approx(test.confidence_interval())


def test_a_perfect_score_on_few_rows_has_a_wide_interval():
    label = np.arange(10) % 2
    rows, accuracy = (
        Outcomes(label, np.eye(2)[label], np.ones(10)),
        every_metric("binary")["accuracy"],
    )
    low, high = interval(accuracy(rows), 0.95, accuracy.scale)
    assert 0.6 < low < 0.75
    assert high == pytest.approx(1)


def test_copies_of_a_row_within_its_group_do_not_narrow_the_interval():
    rows, rmse = outcomes("regression", 50, seed=0), every_metric("regression")["rmse"]
    copies = replace(rows, group=np.arange(50)).take(np.arange(50).repeat(8))
    assert rmse(copies).standard_error == pytest.approx(rmse(rows).standard_error)


def test_a_custom_metric_agrees_with_its_built_in_twin():
    rows = outcomes("binary", 2000, seed=0)
    custom, built_in = (
        load_custom_metric("sklearn.metrics.roc_auc_score"),
        every_metric("binary")["auc"],
    )
    assert custom(rows).value == pytest.approx(built_in(rows).value)
    assert custom(rows).standard_error == pytest.approx(built_in(rows).standard_error, rel=0.35)


def test_a_custom_metric_may_not_ignore_weights():
    metric = load_custom_metric("sklearn.metrics.max_error")
    rows = outcomes("regression", 50, seed=0, weighted=False)
    assert metric(rows).value == np.abs(rows.label - rows.value).max()
    with pytest.raises(ConfigError, match="sample_weight"):
        metric(outcomes("regression", 50, seed=0))


def test_a_custom_metric_that_fails_is_named():
    with pytest.raises(ConfigError, match=r"sklearn\.metrics\.f1_score.*failed"):
        load_custom_metric("sklearn.metrics.f1_score")(outcomes("binary", 50, seed=0))


def test_a_custom_metric_is_undefined_on_rows_that_lack_a_class_that_it_needs():
    rows, metric = outcomes("multiclass", 90, 0), load_custom_metric("sklearn.metrics.log_loss")
    assert metric(rows).value == pytest.approx(every_metric("multiclass")["log_loss"](rows).value)
    assert not metric(rows.take(np.flatnonzero(rows.label > 0))).is_defined
