"""Trees are compared with the peers' on small integers, where all libraries find the same bins."""

import itertools
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
import xgboost
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.tree import DecisionTreeRegressor

from tests.trainer.samples import (
    LOGISTIC,
    MIXED,
    SOFTMAX,
    SQUARED,
    fit,
    grid_rows,
    margins,
    mixed_rows,
)
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import LEAF
from tfx_boost.model.prediction import find_leaves, predict_margins
from tfx_boost.model.task import Task

EXACT = {"n_trees": 1, "learning_rate": 1.0, "l2": 0.0, "min_samples_leaf": 1}


@pytest.mark.parametrize("n_rows", [1000, 20_000])
@pytest.mark.parametrize(
    ("task", "objective"), [(SQUARED, "reg:squarederror"), (LOGISTIC, "binary:logitraw")]
)
@pytest.mark.parametrize(("l1", "l2", "weight", "gamma"), [(0, 1, 1, 0), (2, 5, 8, 1.5)])
def test_depth_growth_equals_xgboost(n_rows, task, objective, l1, l2, weight, gamma):
    rows = replace(grid_rows(n_rows, task, missing=0.1), weight=np.linspace(0.5, 2, n_rows))
    shared = {"max_depth": 4, "learning_rate": 0.3, "min_child_weight": weight}
    ours = fit(
        rows, task, n_trees=5, l1=l1, l2=l2, min_loss_reduction=gamma, center_bias=False, **shared
    )
    table = xgboost.DMatrix(rows.features, rows.label, weight=rows.weight, nthread=1)
    theirs = {"alpha": l1, "lambda": l2, "gamma": gamma, "base_score": 0, "nthread": 1}
    booster = xgboost.train({"objective": objective, **shared, **theirs}, table, 5)
    assert_allclose(margins(ours, rows), booster.predict(table), atol=1e-4)


def test_leaf_growth_equals_lightgbm():
    rows = grid_rows(3000, missing=0.1)
    ours = fit(rows, n_trees=5, max_leaves=12, l2=2.0, min_samples_leaf=30)
    theirs = lightgbm.LGBMRegressor(
        n_estimators=5, num_leaves=12, reg_lambda=2.0, min_child_samples=30, n_jobs=1, verbose=-1
    )
    expected = theirs.fit(rows.features, rows.label).predict(rows.features)
    assert_allclose(margins(ours, rows), expected, atol=1e-5)
    assert np.count_nonzero(ours.ensemble.feature == LEAF) == 5 * 12


@given(seed=st.integers(0, 1000), depth=st.integers(1, 12), least=st.integers(2, 40))
def test_one_unpenalised_tree_equals_cart(seed, depth, least):
    rows = grid_rows(300, seed=seed)
    rows = replace(rows, features=rows.features[:, :2])
    ours = fit(rows, max_depth=depth, min_samples_split=least, **EXACT)
    cart = DecisionTreeRegressor(max_depth=depth, min_samples_split=least)
    expected = cart.fit(rows.features, rows.label).predict(rows.features)
    assert_allclose(margins(ours, rows), expected, atol=1e-5)


@given(seed=st.integers(0, 1000))
def test_a_categorical_split_is_the_best_of_all_subsets(seed):
    rng = np.random.default_rng(seed)
    codes = np.arange(700) % 7
    label = rng.normal(size=7)[codes] + rng.normal(size=700)
    rows = Batch(np.where(codes == 6, np.nan, codes)[:, None], label)
    ours = fit(rows, features=[Feature("kind", 6)], max_depth=1, **EXACT)

    def error(subset):
        left = np.isin(codes, subset)
        return sum(side.var() * len(side) for side in (label[left], label[~left]))

    subsets = (s for size in range(1, 4) for s in itertools.combinations(range(7), size))
    assert np.square(margins(ours, rows) - label).sum() == pytest.approx(min(map(error, subsets)))


def test_a_category_without_training_rows_is_treated_as_missing():
    rows = mixed_rows(2000)
    ensemble = fit(rows, features=[*MIXED[:3], Feature("few", 7), Feature("many", 401)]).ensemble
    absent, missing = rows.features.copy(), rows.features.copy()
    absent[:, 3:], missing[:, 3:] = (6, 400), np.nan
    assert (predict_margins(ensemble, absent) == predict_margins(ensemble, missing)).all()


def test_missing_values_that_training_never_saw_follow_the_majority():
    rows = Batch(np.arange(100.0)[:, None], np.arange(100) < 10.0)
    ensemble = fit(rows, max_depth=1, **EXACT).ensemble
    assert predict_margins(ensemble, np.array([[np.nan]])) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("growth", ["depth", "layer"])
def test_only_post_pruning_finds_an_interaction_behind_a_weak_split(growth):
    X = np.array(list(itertools.product([0.0, 1.0], repeat=3)) * 25)
    rows = Batch(X, (X[:, 0] != X[:, 1]) + 0.01 * X[:, 0] + 0.001 * X[:, 2])

    def leaves(pruning):
        settings = {"max_depth": 3, "min_loss_reduction": 1, "growth": growth, **EXACT}
        return np.count_nonzero(fit(rows, pruning=pruning, **settings).ensemble.feature == LEAF)

    assert [leaves(pruning) for pruning in ("pre", "post", "none")] == [1, 4, 8]


@pytest.mark.parametrize("multiclass", ["diagonal", "full"])
def test_a_vector_leaf_is_the_newton_step_of_its_rows(multiclass):
    rows = grid_rows(500, SOFTMAX)
    settings = {**EXACT, "l2": 2.0, "max_depth": 2, "multiclass": multiclass}
    ensemble = fit(rows, SOFTMAX, **settings).ensemble
    shares = np.bincount(rows.label.astype(int)) / len(rows)
    hessian = np.diag(shares) - np.outer(shares, shares)
    hessian = hessian if multiclass == "full" else np.diag(np.diag(hessian))
    leaves = find_leaves(ensemble, rows.features)[0, : len(rows)]
    for leaf in np.unique(leaves):
        counts = np.bincount(rows.label[leaves == leaf].astype(int), minlength=3)
        step = np.linalg.solve(
            counts.sum() * hessian + 2 * np.eye(3), counts - counts.sum() * shares
        )
        assert_allclose(ensemble.value[leaf], step, atol=1e-4)


@pytest.mark.parametrize("growth", ["depth", "leaf", "layer"])
@pytest.mark.parametrize("task", [SQUARED, LOGISTIC, Task("absolute")])
def test_monotone_constraints_hold_everywhere(growth, task):
    rows = mixed_rows(1500, task)
    monotone = {"b": 1, "gaps": -1}
    ensemble = fit(rows, task, MIXED, n_trees=20, growth=growth, monotone=monotone).ensemble
    for column, direction in ((1, 1), (2, -1)):
        swept = np.repeat(rows.features[:50], 60, axis=0)
        swept[:, column] = np.tile(np.linspace(-3, 3, 60), 50)
        rises = direction * np.diff(predict_margins(ensemble, swept).reshape(50, 60))
        assert rises.min() > -1e-12
        assert rises.max() > 0


@pytest.mark.parametrize(("name", "message"), [("gap", "Did you mean 'gaps'"), ("few", "no order")])
def test_a_wrong_monotone_constraint_is_refused(name, message):
    with pytest.raises(ConfigError, match=message):
        fit(mixed_rows(50), features=MIXED, monotone={name: 1})


def test_column_sampling_gives_each_tree_its_own_few_columns():
    ensemble = fit(grid_rows(500), n_trees=20, column_subsample=0.5).ensemble
    trees = np.split(ensemble.feature, ensemble.tree_start[1:-1])
    used = {frozenset(tree[tree != LEAF]) for tree in trees}
    assert max(map(len, used)) == 2
    assert len(used) > 3


@pytest.mark.parametrize(
    "settings",
    [
        {"row_subsample": 0.5, "node_column_subsample": 0.3, "max_depth": 12},
        {"max_leaves": 9, "pruning": "post", "min_loss_reduction": 20},
        {"growth": "layer", "batch_size": 300, "pruning": "post", "min_loss_reduction": 5},
        {"learner": "random_forest"},
    ],
)
def test_the_ensemble_routes_the_training_rows_as_the_grower_did(settings):
    rows = mixed_rows(1500)
    rows = replace(rows, features=rows.features[:, :4], weight=np.linspace(1, 3, 1500))
    training = fit(rows, features=MIXED[:4], n_trees=6, **settings)
    ensemble, errors = training.ensemble, np.square(margins(training, rows) - rows.label)
    assert training.curve.train[-1] == pytest.approx(np.average(errors, weights=rows.weight))
    leaves = find_leaves(ensemble, rows.features)[:, : len(rows)].ravel()
    reached = np.bincount(leaves, np.tile(rows.weight, 6), len(ensemble.cover))
    assert_allclose(np.where(ensemble.feature == LEAF, ensemble.cover, 0), reached, rtol=1e-6)
