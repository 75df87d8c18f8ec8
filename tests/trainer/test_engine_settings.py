"""Every setting has its documented effect, with every objective on every engine, or is refused."""

from dataclasses import replace
from functools import cache
from typing import get_args

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import huber

from tests.trainer.samples import (
    SOFTMAX,
    SQUARED,
    fit,
    grid_rows,
    margins,
    rows_in_leaves,
)
from tfx_boost.config.trainer import Engine, Objective
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch
from tfx_boost.model.ensemble import LEAF
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.routing import route
from tfx_boost.model.task import Task

ENGINES, OBJECTIVES = get_args(Engine), get_args(Objective)
NOT_IN_SKLEARN = ("poisson", "tweedie", "gamma", "lambdarank")
QUANTILES = ("absolute", "quantile")


@cache
def table(objective):
    task = SOFTMAX if objective == "softmax" else Task(objective)
    rows = grid_rows(600, task)
    return task, replace(rows, group=np.arange(600) // 20 if objective == "lambdarank" else None)


def trained(engine, objective, weight=None, **settings):
    task, rows = table(objective)
    settings = {"n_trees": 6, "learning_rate": 0.5, "n_threads": 1} | settings
    return fit(replace(rows, weight=weight), task, engine=engine, **settings).ensemble


plain = cache(trained)


def trees_of(model, values):
    return np.split(values, model.tree_start[1:-1])


def n_splits(model):
    return np.count_nonzero(model.feature != LEAF)


def swing(model, rows):
    return predict_margins(model, rows.features).std(axis=0).sum()


def is_monotone(model, rows, _):
    for column, direction in ((0, -1), (1, 1)):
        swept = np.repeat(rows.features[:40], 20, axis=0)
        swept[:, column] = np.tile(np.arange(20), 40)
        if (direction * np.diff(predict_margins(model, swept).reshape(40, 20))).min() < -1e-6:
            return False
    return n_splits(model) > 0


def has_large_leaves(model, rows, _):
    return n_splits(model) > 0 and rows_in_leaves(model, rows).min() >= 40


def has_large_parents(model, rows, _):
    sizes = np.zeros(len(model.feature))
    sizes[model.feature == LEAF] = rows_in_leaves(model, rows)
    for node in np.flatnonzero(model.feature != LEAF)[::-1]:
        sizes[node] = sizes[model.left[node]] + sizes[model.right[node]]
    return sizes[model.feature != LEAF].min() >= 150


def has_few_leaves(model, *_):
    return max(map(np.sum, trees_of(model, model.feature == LEAF))) == 5


def has_few_bins(model, *_):
    return len(np.unique(model.threshold[model.feature == 0])) <= 3


def has_few_columns(model, *_):
    return max(len(set(tree) - {LEAF}) for tree in trees_of(model, model.feature)) == 2


def is_flat(model, rows, usual):
    return swing(model, rows) < 0.01 * swing(usual, rows)


def differs(model, rows, usual):
    return (predict_margins(model, rows.features) != predict_margins(usual, rows.features)).any()


def starts_at_zero(model, rows, _):
    return np.abs(predict_margins(model, rows.features)).max() < 1e-3


EFFECTS = {
    "monotone": ({"monotone": {"x0": -1, "x1": 1}}, is_monotone),
    "min_samples_leaf": ({"min_samples_leaf": 40}, has_large_leaves),
    "weighted leaves": (
        {"min_samples_leaf": 40, "weight": np.repeat([0.05, 1, 20] * 10, 20)},
        has_large_leaves,
    ),
    "min_samples_split": ({"min_samples_split": 150}, has_large_parents),
    "max_depth": ({"max_depth": 2}, lambda model, *_: route(model).depth.max() == 2),
    "max_leaves": ({"max_leaves": 5}, has_few_leaves),
    "max_bins": ({"max_bins": 4}, has_few_bins),
    "column_subsample": ({"column_subsample": 0.5}, has_few_columns),
    "node_column_subsample": ({"node_column_subsample": 0.5}, differs),
    "row_subsample": ({"row_subsample": 0.5}, differs),
    "min_child_weight": ({"min_child_weight": 1e5}, lambda model, *_: n_splits(model) == 0),
    "min_loss_reduction": ({"min_loss_reduction": 1e5}, lambda model, *_: n_splits(model) == 0),
    "l1": ({"l1": 1e5}, is_flat),
    "l2": ({"l2": 1e7}, is_flat),
    "learning_rate": ({"learning_rate": 1e-5}, is_flat),
    "center_bias": ({"center_bias": False, "learning_rate": 1e-6}, starts_at_zero),
}


def is_refused(engine, objective, effect):
    """The tables of docs/engines.md."""
    if engine == "sklearn" and objective in NOT_IN_SKLEARN:
        return True
    if effect == "monotone":
        is_refitted = engine != "native" and objective in QUANTILES
        return objective == "softmax" or engine == "sklearn" or is_refitted
    if effect == "min_samples_leaf" and engine == "lightgbm":
        return objective not in ("squared", "log_squared", *QUANTILES)
    penalties = {"l1", "l2", "min_child_weight", "min_loss_reduction"}
    return (
        effect
        in {
            "native": (),
            "xgboost": {"min_samples_leaf", "weighted leaves", "min_samples_split"},
            "lightgbm": {"weighted leaves", "min_samples_split"},
            "sklearn": {*penalties, "max_bins", "column_subsample"},
        }[engine]
    )


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("effect", EFFECTS)
def test_a_setting_has_its_effect_or_is_refused(engine, objective, effect):
    settings, holds = EFFECTS[effect]
    if is_refused(engine, objective, effect):
        with pytest.raises(ConfigError, match="|".join([*settings, objective])):
            trained(engine, objective, **settings)
        return
    if effect == "l2" and objective in QUANTILES:  # It bears on the splits alone.
        holds = differs
    model = trained(engine, objective, **settings)
    assert holds(model, table(objective)[1], plain(engine, objective))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("objective", ["absolute", "quantile", "huber"])
@pytest.mark.parametrize("tied", [0, 7.3])
@pytest.mark.parametrize("shares", [(0, 0.7, 0.3), (0.3, 0.7, 0), (0.04, 0.92, 0.04)])
def test_groups_are_learnt_beside_a_majority_of_equal_labels(engine, objective, tied, shares):
    rng = np.random.default_rng(0)
    side = rng.choice([-1.0, 0, 1], 1000, p=shares)
    rows = Batch(side[:, None], tied + side * (100 + rng.normal(size=1000)))
    settings = {"n_trees": 40, "learning_rate": 0.3, "quantile": 0.4, "n_threads": 1}
    training = fit(rows, Task(objective), engine=engine, **settings)
    assert_allclose(margins(training, rows), tied + 100 * side, atol=1)


@pytest.mark.parametrize("engine", ["native", "xgboost", "lightgbm"])
def test_huber_ends_at_each_groups_least_loss(engine):
    rng = np.random.default_rng(0)
    flag, weight = (rng.random(600) < 0.3) * 1.0, rng.uniform(1, 5, 600)
    rows = Batch(flag[:, None], 1000 * flag + rng.exponential(4, 600), weight)
    settings = {"n_trees": 80, "learning_rate": 0.5, "huber_delta": 2.0, "n_threads": 1}
    found = margins(fit(rows, Task("huber"), engine=engine, **settings), rows)
    for group in (flag == 0, flag == 1):
        tried = np.median(rows.label[group]) + np.linspace(-2, 2, 2001)
        losses = huber(2.0, rows.label[group] - tried[:, None]) @ weight[group]
        assert_allclose(found[group], tried[losses.argmin()], atol=0.01)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("quantile", [0.1, 0.8])
def test_a_quantile_has_its_share_of_the_labels_below_it(engine, quantile):
    rows = grid_rows(2000)
    settings = {"n_trees": 40, "max_depth": 2, "learning_rate": 0.3, "quantile": quantile}
    found = margins(fit(rows, Task("quantile"), engine=engine, n_threads=1, **settings), rows)
    assert np.mean(rows.label < found) == pytest.approx(quantile, abs=0.02)


@pytest.mark.parametrize("engine", ["xgboost", "lightgbm"])
@pytest.mark.parametrize(
    "penalty", [{"l1": 30}, {"l2": 300}, {"min_child_weight": 400}, {"min_loss_reduction": 100}]
)
def test_penalties_are_in_the_native_engines_units(engine, penalty):
    rows = replace(grid_rows(600), weight=np.linspace(2, 12, 600))
    # Stumps, as LightGBM never tries a column again below a node in which it gained too little.
    settings = {"n_trees": 12, "max_depth": 1, "learning_rate": 0.5, "n_threads": 1} | penalty
    ours, theirs = (fit(rows, SQUARED, engine=it, **settings) for it in ("native", engine))
    assert_allclose(margins(theirs, rows), margins(ours, rows), atol=1e-3)
    assert differs(ours.ensemble, rows, fit(rows, **settings | dict.fromkeys(penalty, 0)).ensemble)
