import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from tests.trainer.samples import LOGISTIC, SOFTMAX, fit, grid_rows, margins
from tfx_boost.model.batch import Batch

FOREST = {"learner": "random_forest", "n_trees": 40, "node_column_subsample": 0.5}
PEER = {"n_estimators": 40, "max_features": 0.5, "random_state": 0}


@pytest.mark.parametrize("least", [2, 30])
def test_regression_fits_and_generalises_as_scikit_learn_does(least):
    rows, new = grid_rows(1500), grid_rows(3000, seed=1)
    ours = fit(rows, min_samples_split=least, **FOREST)
    theirs = RandomForestRegressor(min_samples_split=least, **PEER).fit(rows.features, rows.label)
    for part in (rows, new):
        errors = [
            np.mean((p - part.label) ** 2)
            for p in (margins(ours, part), theirs.predict(part.features))
        ]
        assert errors[0] == pytest.approx(errors[1], rel=0.06)


@pytest.mark.parametrize("task", [LOGISTIC, SOFTMAX])
def test_class_shares_are_as_good_as_those_of_scikit_learn(task):
    rows, new = grid_rows(1500, task), grid_rows(3000, task, seed=1)
    ours = margins(fit(rows, task, **FOREST), new)
    theirs = (
        RandomForestClassifier(**PEER).fit(rows.features, rows.label).predict_proba(new.features)
    )
    assert ours.min() >= 0
    assert_allclose(ours.sum(axis=1), 1)
    truth = np.eye(task.n_classes)[new.label.astype(int)]
    assert np.mean((ours - truth) ** 2) == pytest.approx(np.mean((theirs - truth) ** 2), rel=0.04)


def test_a_tree_fits_exactly_the_rows_of_its_bootstrap_sample():
    rng = np.random.default_rng(0)
    rows = Batch(rng.random((3000, 4)), rng.normal(size=3000))
    tree = fit(rows, learner="random_forest", n_trees=1, node_column_subsample=1)
    is_exact = np.abs(margins(tree, rows) - rows.label) < 1e-5
    assert is_exact.mean() == pytest.approx(1 - np.exp(-1), abs=0.03)
