import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from numpy.testing import assert_allclose

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import reference_margins
from tfx_boost.export.tree_graph import Trees
from tfx_boost.export.tree_grid import Grid
from tfx_boost.export.tree_masks import TreeMasks
from tfx_boost.model import routing
from tfx_boost.model.prediction import predict_margins

cost_per_word = TreeMasks.cost_per_word  # As it is without a `strategy`.


@pytest.fixture(params=["masks", "walk"], scope="module")
def strategy(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TreeMasks, "cost_per_word", lambda _: 0 if request.param == "masks" else 1e12)
        yield


def margin_graph(ensemble):
    trees = Trees(ensemble)
    return lambda rows: trees.margins(tf.transpose(rows), tf.identity)


def traced(ensemble):
    signature = [tf.TensorSpec([None, len(ensemble.features)], tf.float64)]
    return tf.function(margin_graph(ensemble), input_signature=signature, autograph=False)


@settings(max_examples=60)
@given(ensemble=ensembles())
def test_the_ops_equal_the_plain_predictor(strategy, ensemble):
    graph, rows = margin_graph(ensemble), probing_rows(ensemble, 70)
    expected = reference_margins(ensemble, rows)
    for n_rows in (70, 1, 0):
        assert_allclose(graph(tf.constant(rows[:n_rows])), expected[:n_rows], atol=1e-12)


@pytest.mark.parametrize(
    "shape",
    [
        {"n_trees": 1, "max_depth": 0},
        {"n_trees": 3, "max_depth": 26, "split_chance": 0.62, "n_categories": [0] * 30, "seed": 3},
        {"n_trees": 90, "n_classes": 3},
        {"n_trees": 2, "max_depth": 9, "split_chance": 1, "n_categories": [0] * 60 + [3, 70]},
    ],
)
def test_a_traced_graph_takes_any_number_of_rows(strategy, shape):
    ensemble = random_ensemble(**shape)
    graph, rows = traced(ensemble), probing_rows(ensemble, 7001)
    for n_rows in (7001, 128, 1, 0):
        assert_allclose(graph(rows[:n_rows]), predict_margins(ensemble, rows[:n_rows]), atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_thresholds_that_are_few_even_crowded_or_tiny(strategy, seed):
    ensemble = random_ensemble(seed, n_categories=[0] * 6, n_trees=40, max_depth=5)
    rng, size = np.random.default_rng(seed), len(ensemble.feature)
    even = rng.integers(1, 200, size) * 0.1
    by_feature = [
        rng.choice([-1.5, 0.1, 7], size),
        even,
        np.where(rng.random(size) < 0.5, even, np.nextafter(even, 0)) - 10.05,
        even * 1e-3 + 1e9,
        rng.lognormal(sigma=6, size=size),
        rng.integers(-1, 2, size) * 5e-324,
    ]
    thresholds = np.choose(ensemble.feature.clip(0), by_feature)
    ensemble = dataclasses.replace(ensemble, threshold=thresholds)
    suits = [Grid.suits(np.unique(thresholds[ensemble.feature == it])) for it in range(1, 6)]
    assert suits == [True, True, True, False, False]
    rows = probing_rows(ensemble, 3000)
    margins = margin_graph(ensemble)(tf.constant(rows))
    assert_allclose(margins, predict_margins(ensemble, rows), atol=1e-12)


@pytest.mark.parametrize("table_bytes", [0, 200_000, routing.MAX_TABLE_BYTES])
def test_sets_of_50000_categories_whether_or_not_they_fit_the_table(
    strategy, monkeypatch, table_bytes
):
    monkeypatch.setattr(routing, "MAX_TABLE_BYTES", table_bytes)
    ensemble = random_ensemble(n_categories=(50_000, 0, 4), max_depth=5)
    rows = probing_rows(ensemble, 150)
    assert_allclose(margin_graph(ensemble)(tf.constant(rows)), reference_margins(ensemble, rows))


def test_a_million_categories_add_no_large_table():
    ensemble = random_ensemble(n_categories=[5] * 3, n_trees=40)
    features = tuple(dataclasses.replace(it, n_categories=10**6) for it in ensemble.features)
    assert np.isfinite(cost_per_word(ensemble))
    assert cost_per_word(dataclasses.replace(ensemble, features=features)) == np.inf


def test_the_graph_does_not_grow_with_trees_or_features(strategy):
    def n_ops(n_trees, n_features):
        ensemble = random_ensemble(n_trees=n_trees, n_categories=[0] * n_features, split_chance=1)
        graph = traced(ensemble).get_concrete_function().graph.as_graph_def()
        return sum(len(function.node_def) for function in graph.library.function)

    assert n_ops(400, 500) <= n_ops(40, 50)


def test_a_graph_built_inside_a_function_can_be_saved(tmp_path):
    ensemble = random_ensemble(n_trees=40, n_classes=3, vector_leaves=True)
    module = tf.Module()
    module.margins = tf.function(
        lambda features: margin_graph(ensemble)(features),
        input_signature=[tf.TensorSpec([None, 4], tf.float64)],
        autograph=False,
    )
    tf.saved_model.save(module, str(tmp_path))
    rows = probing_rows(ensemble, 300)
    margins = tf.saved_model.load(str(tmp_path)).margins(rows)
    assert_allclose(margins, predict_margins(ensemble, rows), atol=1e-12)
