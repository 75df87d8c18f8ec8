from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from tests.analysis.models import task_case
from tfx_boost.evaluation.calibration import (
    Calibration,
    Margins,
    fit_calibration,
    needed_calibration,
)
from tfx_boost.model.tree_shap import tree_shap


def true_margins(n_rows, n_outputs, seed=0, weighted=False):
    rng = np.random.default_rng(seed)
    values = 1.5 * rng.normal(size=(n_rows, n_outputs)) - 1
    scores = values if n_outputs > 1 else np.column_stack([np.zeros(n_rows), values])
    label = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1).astype(float)
    return Margins(values, label, rng.lognormal(size=n_rows) if weighted else np.ones(n_rows))


def test_of_two_classes_it_is_a_logistic_regression_on_the_margin():
    rows = Calibration(3.0, np.array([2.0])).of_margins(true_margins(5000, 1, weighted=True))
    peer = LogisticRegression(C=1e9, tol=1e-8).fit(rows.values, rows.label, rows.weight)
    found = fit_calibration(rows)
    assert_allclose([found.scale, *found.shift], [*peer.coef_[0], *peer.intercept_], rtol=0.01)


@pytest.mark.parametrize("n_outputs", [1, 4])
@pytest.mark.parametrize("scale", [0.02, 1.0, 20.0])
def test_it_restores_the_true_probabilities(n_outputs, scale):
    truth = true_margins(8000, n_outputs)
    bent = Calibration(scale, np.arange(1.0, n_outputs + 1)).of_margins(truth)
    restored = needed_calibration(bent).of_margins(bent)
    assert np.abs(restored.outcomes().predicted - truth.outcomes().predicted).mean() < 0.015


@pytest.mark.parametrize(("n_rows", "n_outputs"), [(60, 1), (400, 1), (400, 8)])
def test_true_probabilities_are_left_alone(n_rows, n_outputs):
    found = [needed_calibration(true_margins(n_rows, n_outputs, seed)) for seed in range(40)]
    assert sum(it is not None for it in found) <= 3


def test_separable_rows_are_not_made_certain():
    label = np.arange(100.0) % 2
    rows = Margins(label[:, None] - 0.5, label, np.ones(100))
    assert 0.98 < fit_calibration(rows).of_margins(rows).outcomes().predicted.max() < 0.999


@pytest.mark.parametrize("objective", ["logistic", "softmax"])
def test_the_trees_take_it_in_and_shap_values_still_add_up(objective):
    model, table = task_case(objective, 50)
    calibration = Calibration(0.4, np.linspace(1, 2, model.ensemble.n_outputs))
    folded = replace(model, ensemble=calibration.of_ensemble(model.ensemble))
    expected = 0.4 * model.margins(table) + calibration.shift
    values, base = tree_shap(folded.ensemble, model.features(table))
    assert_allclose(folded.margins(table), expected)
    assert_allclose(base + values.sum(axis=1), expected)
