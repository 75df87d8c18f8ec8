"""`min_samples_leaf` counts rows, whatever the loss or the weights."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

from tests.trainer.samples import (
    MIXED,
    SOFTMAX,
    fit,
    grid_rows,
    margins,
    mixed_rows,
    rows_in_leaves,
)
from tfx_boost.config.trainer import Objective
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task

TASKS = [SOFTMAX if name == "softmax" else Task(name) for name in get_args(Objective)]


@given(seed=st.integers(0, 1000), least=st.integers(2, 60), n_rows=st.sampled_from([300, 6000]))
def test_a_weighted_tree_equals_cart(seed, least, n_rows):
    rows, rng = grid_rows(n_rows, seed=seed), np.random.default_rng(seed)
    rows = replace(rows, weight=np.exp(rng.uniform(-2, 2, n_rows)))
    shape = {"max_depth": 6, "min_samples_leaf": least}
    ours = fit(rows, n_trees=1, learning_rate=1.0, l2=0.0, **shape)
    cart = DecisionTreeRegressor(**shape).fit(rows.features, rows.label, rows.weight)
    assert_allclose(margins(ours, rows), cart.predict(rows.features), atol=1e-3)


@pytest.mark.parametrize("n_threads", [1, 3])
def test_a_wide_table_gives_the_trees_of_its_few_useful_columns(n_threads):
    rows = replace(grid_rows(9000), weight=np.random.default_rng(0).lognormal(0, 2, 9000))
    wide = np.zeros((9000, 100))
    wide[:, ::30] = rows.features
    settings = {"n_trees": 5, "max_depth": 9, "min_samples_leaf": 12, "n_threads": n_threads}
    narrow, spread = (fit(it, **settings) for it in (rows, replace(rows, features=wide)))
    assert_array_equal(spread.ensemble.value, narrow.ensemble.value)


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task.objective)
@pytest.mark.parametrize(
    "settings",
    [
        {"threshold_subsample": 0.3},
        {"max_leaves": 30, "multiclass": "diagonal"},
        {"growth": "layer", "max_depth": 4},
    ],
)
@pytest.mark.parametrize("spread", [0, 3])
def test_the_smallest_leaf_has_just_the_rows_asked_for(task, settings, spread):
    rows = mixed_rows(1000, task)
    weight = np.random.default_rng(0).lognormal(0, spread, 1000)
    rows = replace(rows, features=rows.features[:, :4], weight=weight)
    settings = {"n_trees": 12, "learning_rate": 0.5, "min_samples_leaf": 15, **settings}
    assert rows_in_leaves(fit(rows, task, MIXED[:4], **settings).ensemble, rows).min() == 15


@pytest.mark.parametrize(("n_flagged", "is_split"), [(19, False), (20, True)])
@pytest.mark.parametrize("weight", [1e-4, 1e4])
def test_light_rows_count_in_full_and_heavy_rows_once(n_flagged, is_split, weight):
    flag = (np.arange(500) < n_flagged) * 1.0
    rows = Batch(flag[:, None], flag, weight=np.where(flag, weight, 1))
    ensemble = fit(rows, n_trees=1, min_samples_leaf=20).ensemble
    assert (len(ensemble.feature) > 1) == is_split


@pytest.mark.parametrize("settings", [{}, {"n_trees": 100}])
@pytest.mark.parametrize("feature", [Feature("number"), Feature("category", 3)])
def test_huber_learns_groups_that_lie_far_off(settings, feature):
    rng, levels = np.random.default_rng(0), np.array([-1000, 20, 1020])
    kind = rng.choice(3, 1000, p=[0.15, 0.7, 0.15])
    rows = Batch(kind[:, None] * 1.0, levels[kind] + 3 * rng.normal(size=1000))
    training = fit(rows, Task("huber"), [feature], **settings)
    assert_allclose(margins(training, rows), levels[kind], atol=5)
