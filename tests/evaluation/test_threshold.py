import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.special import expit
from sklearn import metrics as peer

from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.evaluation import AmsSettings, EvaluationSettings
from tfx_boost.evaluation.threshold import choose_threshold
from tfx_boost.metrics.catalog import choose_metrics
from tfx_boost.metrics.estimate import Outcomes
from tfx_boost.model.task import Task

AMS = AmsSettings(signal_weight=692, background_weight=411_000, min_background_rows=0)
COSTS = {"false_positive": 1, "false_negative": 4}


def ams(label, decided, sample_weight):
    signal = 692 * np.average(decided, weights=sample_weight * label)
    background = 411_000 * np.average(decided, weights=sample_weight * (1 - label)) + 10
    return np.sqrt(2 * ((signal + background) * np.log(1 + signal / background) - signal))


PEERS = {
    "f1": peer.f1_score,
    "f2": lambda *both, **weights: peer.fbeta_score(*both, beta=2, **weights),
    "mcc": peer.matthews_corrcoef,
    "accuracy": peer.accuracy_score,
    "balanced_accuracy": peer.balanced_accuracy_score,
    "ams": ams,
}


def scored(n_rows, seed, weighted=False, digits=None, bias=0.0):
    rng = np.random.default_rng(seed)
    margin = 1.5 * rng.normal(size=n_rows) - 1.3
    label = (rng.random(n_rows) < expit(margin)).astype(float)
    label[:2] = 0, 1
    p = expit(margin + bias) if digits is None else expit(margin).round(digits).clip(0.01, 0.99)
    weight = rng.lognormal(size=n_rows) if weighted else np.ones(n_rows)
    return Outcomes(label, np.column_stack([1 - p, p]), weight)


def chosen(rows, **decision):
    return choose_threshold(rows, DecisionSettings(**decision), AMS)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.sampled_from(list(PEERS)), st.integers(0, 999), st.booleans())
def test_no_other_threshold_scores_higher(name, seed, weighted):
    rows = scored(80, seed, weighted, digits=1)

    def value(threshold):
        return PEERS[name](rows.label, rows.value > threshold, sample_weight=rows.weight)

    best = max(value(score - 1e-9) for score in np.unique(rows.value))
    assert value(chosen(rows, maximize=name).threshold) == pytest.approx(best)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_a_minimum_holds_on_new_rows_about_as_often_as_promised(metric, weighted):
    population = scored(100_000, 1000)
    reached = []
    for seed in range(100):
        threshold = chosen(scored(4000, seed, weighted), **{f"min_{metric}": 0.7}).threshold
        decided, is_positive = population.value > threshold, population.label == 1
        reached.append(
            (decided[is_positive] if metric == "recall" else is_positive[decided]).mean()
        )
    assert np.mean(np.array(reached) >= 0.7) >= 0.85
    assert np.median(reached) < 0.8


@pytest.mark.parametrize("metric", ["recall", "precision"])
def test_without_a_margin_the_threshold_is_the_last_that_meets_the_minimum(metric):
    rows = scored(500, 0, weighted=True)
    precision, recall, cuts = peer.precision_recall_curve(
        rows.label, rows.value, sample_weight=rows.weight
    )
    meets = cuts[(recall if metric == "recall" else precision)[:-1] >= 0.6]
    threshold = chosen(rows, confidence=0.5, **{f"min_{metric}": 0.6}).threshold
    assert rows.value[rows.value > threshold].min() == meets[-1 if metric == "recall" else 0]


def test_targets_that_the_rows_cannot_assure():
    rows = scored(300, 0)
    all_found = chosen(rows, min_recall=1)
    assert all_found.reaches_target
    assert not all_found.is_assured
    assert all_found.threshold < rows.value[rows.label == 1].min()
    assert not chosen(rows, min_precision=0.99).reaches_target


def test_costs_give_the_break_even_point_unless_the_probabilities_are_wrong():
    assert sum(chosen(scored(3000, it), costs=COSTS).threshold == 0.2 for it in range(20)) >= 19
    shifted = chosen(scored(20_000, 0, bias=2), costs=COSTS).threshold
    assert shifted == pytest.approx(expit(np.log(1 / 4) + 2), abs=0.08)


@pytest.mark.parametrize("name", [*PEERS, "cost", "lift"])
def test_metrics_of_the_decision_and_their_standard_errors(name):
    def of(rows):
        decided = (rows.value > 0.3).astype(int)
        rows = Outcomes(rows.label, rows.predicted, rows.weight, decided=decided)
        return metric(rows), decided

    evaluation, decision = (
        EvaluationSettings(metrics=[name], ams=AMS),
        DecisionSettings(costs=COSTS),
    )
    metric = choose_metrics(Task("logistic"), {}, evaluation, decision)[name]
    rows = scored(2000, 0, weighted=True)
    estimate, decided = of(rows)
    label, weight = rows.label, rows.weight
    if name == "cost":
        expected = np.average((decided != label) * (1 + 3 * label), weights=weight)
    elif name == "lift":
        expected = np.average(label, weights=weight * decided) / np.average(label, weights=weight)
    else:
        expected = PEERS[name](label, decided, sample_weight=weight)
    assert estimate.value == pytest.approx(expected)
    spread = np.std([of(scored(2000, seed, weighted=True))[0].value for seed in range(100)])
    assert estimate.standard_error == pytest.approx(spread, rel=0.3)


def test_two_rules_are_refused():
    with pytest.raises(ValidationError, match="threshold and min_recall would each set"):
        DecisionSettings(threshold=0.3, min_recall=0.8)


@pytest.mark.parametrize("decision", [{"maximize": "f1"}, {"maximize": "ams"}, {"min_recall": 0.8}])
def test_rounding_noise_in_votes_does_not_move_the_threshold(decision):
    rows = scored(2000, seed=0, digits=1)
    # The noise even favours the positive rows, so a cut inside a tie would look good.
    noisy = rows.predicted + np.outer(rows.label, [-2e-10, 2e-10])
    found = chosen(Outcomes(rows.label, noisy, rows.weight), **decision).threshold
    assert found == pytest.approx(chosen(rows, **decision).threshold, abs=1e-9)


def test_rows_without_a_vote_are_not_counted_as_found():
    p = np.repeat([0.9, 0.4, 0.0], [10, 4, 30])
    label = np.r_[np.ones(10), np.zeros(4), np.ones(30)]
    rows = Outcomes(label, np.column_stack([1 - p, p]), np.ones(len(p)))
    assert chosen(rows, maximize="f1").threshold == pytest.approx(0.65)
