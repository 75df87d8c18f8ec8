from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from tests.metrics.outcomes import TASKS, every_metric, outcomes
from tfx_boost.config.evaluation import METRIC_NAMES
from tfx_boost.metrics.classification import best_ams, confusion_matrix
from tfx_boost.metrics.estimate import Outcomes
from tfx_boost.metrics.ranking import count_queries_without_relevant_rows, ndcg

draws = given(seed=st.integers(0, 2**32), weighted=st.booleans(), ties=st.booleans())


def assert_values(kind, rows, expected):
    metrics = every_metric(kind)
    assert {name: metrics[name](rows).value for name in expected} == pytest.approx(expected)


def test_every_name_in_the_config_is_a_metric_of_some_task():
    assert {name for kind in TASKS for name in every_metric(kind)} == set(METRIC_NAMES)


@draws
def test_binary_metrics_match_scikit_learn(seed, weighted, ties):
    rows = outcomes("binary", 80, seed, weighted=weighted, ties=ties)
    y, p, guess, w = rows.label, rows.value, rows.value > 0.5, {"sample_weight": rows.weight}
    bins = np.digitize(p, np.arange(1, 10) / 10)
    gaps = [abs((rows.weight * (p - y))[bins == it].sum()) for it in range(10)]
    expected = {
        "auc": sk.roc_auc_score(y, p, **w),
        "pr_auc": sk.average_precision_score(y, p, **w),
        "log_loss": sk.log_loss(y, p, **w),
        "accuracy": sk.accuracy_score(y, guess, **w),
        "precision": sk.precision_score(y, guess, **w),
        "recall": sk.recall_score(y, guess, **w),
        "f1": sk.f1_score(y, guess, **w),
        "calibration": p @ rows.weight / (y @ rows.weight),
        "calibration_error": sum(gaps) / rows.weight.sum(),
    }
    assert_values("binary", rows, expected)
    assert confusion_matrix(rows) == pytest.approx(sk.confusion_matrix(y, guess, **w))


@draws
def test_multiclass_metrics_match_scikit_learn(seed, weighted, ties):
    rows = outcomes("multiclass", 80, seed, weighted=weighted, ties=ties)
    y, p, w = rows.label, rows.predicted, {"sample_weight": rows.weight}
    guess, macro = p.argmax(axis=1), {"average": "macro", **w}
    expected = {
        "auc": sk.roc_auc_score(y, p, multi_class="ovr", **macro),
        "pr_auc": sk.average_precision_score(y, p, **macro),
        "log_loss": sk.log_loss(y, p, **w),
        "accuracy": sk.accuracy_score(y, guess, **w),
        "precision": sk.precision_score(y, guess, **macro),
        "recall": sk.recall_score(y, guess, **macro),
        "f1": sk.f1_score(y, guess, **macro),
    }
    assert_values("multiclass", rows, expected)


@pytest.mark.parametrize("name", ["precision", "recall", "f1"])
def test_macro_averages_match_scikit_learn_when_classes_are_absent(name):
    label, guess = np.array([0.0, 0, 1, 1, 4]), [0, 2, 1, 0, 1]
    rows = Outcomes(label, np.eye(5)[guess], np.ones(5))
    expected = getattr(sk, f"{name}_score")(label, guess, average="macro", zero_division=0)
    assert_values("multiclass", rows, {name: expected})


@draws
def test_regression_metrics_match_scikit_learn(seed, weighted, ties):
    rows = outcomes("regression", 80, seed, weighted=weighted, ties=ties)
    pair, w = (rows.label, rows.value), {"sample_weight": rows.weight}
    expected = {
        "rmse": sk.root_mean_squared_error(*pair, **w),
        "mae": sk.mean_absolute_error(*pair, **w),
        "msle": sk.mean_squared_log_error(*pair, **w),
        "r2": sk.r2_score(*pair, **w),
        "pinball": sk.mean_pinball_loss(*pair, alpha=0.8, **w),
        "poisson_deviance": sk.mean_poisson_deviance(*pair, **w),
        "tweedie_deviance": sk.mean_tweedie_deviance(*pair, power=1.5, **w),
    }
    assert_values("regression", rows, expected)


@draws
def test_metrics_of_amounts_match_scikit_learn_and_need_labels_above_zero(seed, weighted, ties):
    rows = outcomes("amounts", 80, seed, weighted=weighted, ties=ties)
    w = {"sample_weight": rows.weight}
    expected = {
        "gamma_deviance": sk.mean_gamma_deviance(rows.label, rows.value, **w),
        "log_rmse": sk.root_mean_squared_error(np.log(rows.label), np.log(rows.value), **w),
    }
    assert_values("amounts", rows, expected)
    rows.label[0] = 0
    assert not any(every_metric("amounts")[name](rows).is_defined for name in expected)


@draws
def test_ndcg_matches_scikit_learn_on_the_queries_with_a_relevant_row(seed, weighted, ties):
    rows = outcomes("ranking", 60, seed, weighted=weighted, ties=ties)
    scores, weights = [], []
    for query in np.unique(rows.group):
        part = rows.take(np.flatnonzero(rows.group == query))
        if part.label.any():
            # The extra row ranks last and has no gain: scikit-learn refuses a query of one row.
            gain, score = [*(2**part.label - 1), 0], [*part.value, -1]
            scores.append(sk.ndcg_score([gain], [score], k=3))
            weights.append(part.weight.mean())
    assert_values("ranking", rows, {"ndcg": np.average(scores, weights=weights)})


def test_a_query_without_a_relevant_row_is_counted_and_left_out():
    label, score = np.array([1.0, 0, 1, 0, 0, 0]), np.array([[3.0], [1], [2], [1], [2], [3]])
    rows = Outcomes(label, score, np.ones(6), np.array([5, 5, 5, 9, 9, 9]))
    assert ndcg(rows, at=10).value == pytest.approx(1)
    assert count_queries_without_relevant_rows(rows) == 1


@draws
def test_ams_matches_a_search_of_every_threshold(seed, weighted, ties):
    rows = outcomes("binary", 80, seed, weighted=weighted, ties=ties)
    signal, background = rows.weight * rows.label, rows.weight * (1 - rows.label)

    def ams(threshold):
        s = 692 * signal[rows.value >= threshold].sum() / signal.sum()
        b = 411_000 * background[rows.value >= threshold].sum() / background.sum()
        return np.sqrt(2 * ((s + b + 10) * np.log(1 + s / (b + 10)) - s))

    for fewest in (0, 10):
        estimate, threshold = best_ams(rows, 692, 411_000, 10, fewest)
        allowed = [it for it in rows.value if np.sum(rows.value[rows.label == 0] >= it) >= fewest]
        assert estimate.value == pytest.approx(max(map(ams, allowed)))
        assert ams(threshold) == pytest.approx(estimate.value)


def test_ams_on_a_small_sample_is_not_set_by_a_run_of_signal_at_the_top():
    truth = best_ams(outcomes("binary", 200_000, seed=99), 692, 411_000, 10)[0].value
    found = [best_ams(outcomes("binary", 1000, seed), 692, 411_000, 10)[0] for seed in range(30)]
    assert max(it.value for it in found) < 1.5 * truth


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression", "amounts"])
def test_a_row_of_weight_zero_counts_for_nothing(kind):
    rows = outcomes(kind, 60, seed=0)
    kept = rows.value < np.quantile(rows.value, 0.7)
    for metric in every_metric(kind).values():
        zeroed = metric(replace(rows, weight=rows.weight * kept))
        assert zeroed.value == pytest.approx(metric(rows.take(np.flatnonzero(kept))).value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", TASKS)
def test_no_rows_and_no_weight_define_no_metric(kind):
    rows = outcomes(kind, 30, seed=0)
    for metric in every_metric(kind).values():
        assert not metric(rows.take(np.arange(0))).is_defined
        assert not metric(replace(rows, weight=np.zeros(30))).is_defined


@pytest.mark.parametrize(
    ("kind", "label", "undefined"),
    [
        ("binary", 0, {"auc", "pr_auc", "recall", "calibration", "ams"}),
        ("regression", -2, {"msle", "r2", "poisson_deviance", "tweedie_deviance"}),
    ],
)
def test_a_constant_label_leaves_some_metrics_undefined(kind, label, undefined):
    rows = replace(outcomes(kind, 30, seed=0), label=np.full(30, float(label)))
    assert {name for name, it in every_metric(kind).items() if not it(rows).is_defined} == undefined
