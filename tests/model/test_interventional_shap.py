from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import brute_force_interventional, reference_margins
from tfx_boost.errors import DataError
from tfx_boost.model import interventional_shap as module
from tfx_boost.model import routing
from tfx_boost.model.ensemble import LEAF
from tfx_boost.model.interventional_shap import interventional_shap
from tfx_boost.model.prediction import predict_margins


def assert_matches_enumeration(ensemble, n_rows, n_background, margins=reference_margins):
    rows, background = probing_rows(ensemble, n_rows), probing_rows(ensemble, n_background, 1)
    values, base = interventional_shap(ensemble, rows, background)
    margins = partial(margins, ensemble)
    expected = [brute_force_interventional(margins, row, background) for row in rows]
    assert_allclose(values, expected, atol=1e-11)
    assert_allclose(base, margins(background).mean(axis=0), atol=1e-12)


@settings(max_examples=60)
@given(ensembles(max_features=4))
def test_values_match_enumeration_of_all_mixes(ensemble):
    assert_matches_enumeration(ensemble, 3, 4)


def test_values_are_exact_on_paths_with_many_features():
    ensemble = random_ensemble(3, n_categories=[0] * 9, n_trees=2, max_depth=14, split_chance=0.62)
    assert_matches_enumeration(ensemble, 3, 150, predict_margins)


def test_category_sets_that_do_not_fit_the_table(monkeypatch):
    monkeypatch.setattr(routing, "MAX_TABLE_BYTES", 0)
    ensemble = random_ensemble(n_categories=(50_000, 0, 4), max_depth=5)
    assert_matches_enumeration(ensemble, 70, 70, predict_margins)


def test_features_with_one_leader_are_one_player():
    ensemble = random_ensemble(n_categories=(0, 0, 5, 0, 0, 0), n_trees=9, max_depth=6)
    rows, background = probing_rows(ensemble, 5), probing_rows(ensemble, 30, 1)
    values, _ = interventional_shap(
        ensemble, rows, background, leaders=np.array([0, 0, 2, 3, 0, 3])
    )
    margins, players = partial(predict_margins, ensemble), [0, 0, 1, 2, 0, 2]
    expected = [brute_force_interventional(margins, row, background, players) for row in rows]
    assert_allclose(values[:, [0, 2, 3]], expected, atol=1e-12)
    assert not values[:, [1, 4, 5]].any()


@settings(max_examples=40)
@given(ensembles(max_features=40, max_depth=16))
def test_values_add_up_to_the_margin(ensemble):
    rows = probing_rows(ensemble, 150)
    values, base = interventional_shap(ensemble, rows, probing_rows(ensemble, 70, 1))
    assert_allclose(base + values.sum(axis=1), predict_margins(ensemble, rows), atol=1e-10)


def test_a_chain_of_a_hundred_features_shares_its_last_leaf_among_those_that_differ():
    n, nodes = 100, np.arange(201)
    is_split = (nodes % 2 == 0) & (nodes < 200)
    chain = replace(
        random_ensemble(n_categories=[0] * n, n_trees=1),
        tree_start=[0, 201],
        feature=np.where(is_split, nodes // 2, LEAF),
        left=np.where(is_split, nodes + 1, LEAF),
        right=np.where(is_split, nodes + 2, LEAF),
        value=(nodes == 200)[:, None],
        category_start=np.zeros(202),
        **dict.fromkeys(["threshold", "missing_left", "gain", "cover"], np.zeros(201)),
    )
    background = np.where(np.arange(n) < 20, 1.0, -1.0)[None]
    values, _ = interventional_shap(chain, np.ones((1, n)), background)
    assert_allclose(values[0, :, 0], [0] * 20 + [1 / 80] * 80, atol=1e-15)


def test_a_rows_values_do_not_depend_on_threads_memory_or_sparseness(monkeypatch):
    ensemble = random_ensemble(n_classes=3, vector_leaves=True, max_depth=8)
    rows, background = probing_rows(ensemble, 700), probing_rows(ensemble, 130, 1)
    values, _ = interventional_shap(ensemble, rows, background, n_threads=1)
    assert_array_equal(interventional_shap(ensemble, rows, background, n_threads=3)[0], values)
    monkeypatch.setattr(module, "MAX_WORK_BYTES", 60_000)
    found, _ = interventional_shap(ensemble, *map(sparse.csr_matrix, (rows, background)))
    assert_allclose(found, values, atol=1e-12)


def test_no_rows_give_no_values_but_no_background_is_an_error():
    ensemble, none, one = random_ensemble(n_classes=3), np.empty((0, 4)), np.zeros((1, 4))
    assert interventional_shap(ensemble, none, one)[0].shape == (0, 4, 3)
    with pytest.raises(DataError, match="background has no rows"):
        interventional_shap(ensemble, one, none)
