import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import brute_force_shap, expected_margin
from tfx_boost.model import routing
from tfx_boost.model.prediction import predict_margins
from tfx_boost.model.shap_plan import plan_shap
from tfx_boost.model.tree_shap import tree_shap


def assert_matches_enumeration(ensemble, rows):
    values, base = tree_shap(ensemble, rows)
    assert_allclose(values, [brute_force_shap(ensemble, row) for row in rows], atol=1e-11)
    assert_allclose(base, expected_margin(ensemble, rows[0], known=()), atol=1e-12)


@settings(max_examples=60)
@given(ensembles(max_features=5))
def test_shap_matches_enumeration_of_all_subsets(ensemble):
    assert_matches_enumeration(ensemble, probing_rows(ensemble, 3))


def test_shap_is_exact_on_paths_with_many_features():
    ensemble = random_ensemble(3, n_categories=[0] * 9, n_trees=2, max_depth=14, split_chance=0.62)
    assert routing.route(ensemble).depth.max() == 14
    assert_matches_enumeration(ensemble, probing_rows(ensemble, 1))


@pytest.mark.parametrize("table_bytes", [0, 200_000, routing.MAX_TABLE_BYTES])
def test_sets_of_50000_categories_whether_or_not_they_fit_the_table(monkeypatch, table_bytes):
    monkeypatch.setattr(routing, "MAX_TABLE_BYTES", table_bytes)
    ensemble = random_ensemble(n_categories=(50_000, 0, 4), max_depth=5)
    assert_matches_enumeration(ensemble, probing_rows(ensemble, 20))


@given(ensembles(max_features=40, max_depth=16))
def test_values_add_up_to_the_margin(ensemble):
    rows = probing_rows(ensemble, 150)
    values, base = tree_shap(ensemble, rows)
    assert_allclose(base + values.sum(axis=1), predict_margins(ensemble, rows), atol=1e-10)


def test_a_rows_values_do_not_depend_on_threads_or_on_the_other_rows():
    ensemble = random_ensemble(n_classes=3, vector_leaves=True)
    rows = probing_rows(ensemble, 3000)
    values, _ = tree_shap(ensemble, rows, n_threads=1)
    assert_array_equal(tree_shap(ensemble, rows, n_threads=3)[0], values)
    assert_allclose(tree_shap(ensemble, rows[2999:])[0], values[2999:], atol=1e-14)


def test_no_rows_give_no_values():
    values, base = tree_shap(random_ensemble(n_classes=3), np.empty((0, 4)))
    assert (values.shape, base.shape) == ((0, 4, 3), (3,))


def test_shallow_trees_leave_nothing_behind_for_the_deep_trees_after_them():
    ensemble = random_ensemble(n_categories=[0] * 12, n_trees=60, max_depth=12, split_chance=0.55)
    assert {1, 2, 5} <= set(plan_shap(ensemble).n_points)
    rows = probing_rows(ensemble, 70)
    values, base = tree_shap(ensemble, rows)
    assert_allclose(base + values.sum(axis=1), predict_margins(ensemble, rows), atol=1e-10)
