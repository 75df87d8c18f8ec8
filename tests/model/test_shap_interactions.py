import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import brute_force_interactions
from tfx_boost.errors import DataError
from tfx_boost.model import shap_interactions as module
from tfx_boost.model.shap_interactions import (
    as_matrices,
    interaction_matrices,
    ranked_pairs,
    shap_interactions,
)
from tfx_boost.model.tree_shap import tree_shap


def assert_matches_enumeration(ensemble, rows):
    expected = [brute_force_interactions(ensemble, row) for row in rows]
    assert_allclose(interaction_matrices(ensemble, rows), expected, atol=1e-11)


@settings(max_examples=60)
@given(ensembles(max_features=5))
def test_interactions_match_enumeration_of_all_subsets(ensemble):
    assert_matches_enumeration(ensemble, probing_rows(ensemble, 2))


def test_interactions_are_exact_on_paths_with_many_features():
    ensemble = random_ensemble(3, n_categories=[0] * 9, n_trees=2, max_depth=14, split_chance=0.62)
    assert_matches_enumeration(ensemble, probing_rows(ensemble, 1))


def test_a_rows_values_do_not_depend_on_threads_or_batches(monkeypatch):
    ensemble = random_ensemble(n_classes=3, vector_leaves=True)
    rows = probing_rows(ensemble, 2500)
    values = interaction_matrices(ensemble, rows, n_threads=1)
    assert_allclose(values.sum(axis=2), tree_shap(ensemble, rows)[0], atol=1e-12)
    assert_array_equal(interaction_matrices(ensemble, rows, n_threads=3), values)
    monkeypatch.setattr(module, "MAX_CELLS", 1000)
    assert_allclose(
        np.concatenate([as_matrices(it, 4) for it in shap_interactions(ensemble, rows)]),
        values,
        atol=1e-13,
    )

    pairs, strengths = ranked_pairs(shap_interactions(ensemble, rows))
    expected = 2 * np.abs(values).mean(axis=0).sum(axis=2)
    assert_allclose(strengths, expected[tuple(pairs)])
    assert_allclose(strengths, np.sort(expected[np.triu_indices(4, 1)])[::-1])


def test_a_wide_table_holds_only_the_pairs_that_share_a_path():
    ensemble = random_ensemble(n_categories=[0] * 100_000, n_trees=20)
    rows = np.random.default_rng(0).normal(size=(20, 100_000))
    (batch,) = shap_interactions(ensemble, rows)
    assert batch.pairs.shape[1] < 4 * len(ensemble.feature)
    assert_allclose(batch.effects.sum(axis=0).T, tree_shap(ensemble, rows)[0].sum(axis=1))
    with pytest.raises(DataError, match="20 rows of 100,000 columns take 1,600 GB"):
        interaction_matrices(ensemble, rows)


def test_no_rows_give_no_values():
    ensemble, rows = random_ensemble(n_classes=3), np.empty((0, 4))
    assert interaction_matrices(ensemble, rows).shape == (0, 4, 4, 3)
    assert ranked_pairs(shap_interactions(ensemble, rows))[0].shape == (2, 0)
