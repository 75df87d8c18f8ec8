import numpy as np
import pytest
import tensorflow as tf
from hypothesis import assume, given, settings
from numpy.testing import assert_allclose

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import brute_force_shap
from tfx_boost.export import shap_graph, shap_tables
from tfx_boost.export.shap_graph import ShapGraph
from tfx_boost.export.tree_graph import Trees
from tfx_boost.model import routing
from tfx_boost.model.routing import route
from tfx_boost.model.tree_shap import tree_shap


def traced(ensemble):
    specs = [
        tf.TensorSpec([None, len(ensemble.features)], tf.float64),
        tf.TensorSpec([None], "int32"),
    ]
    graph = ShapGraph(Trees(ensemble))
    return tf.function(
        lambda rows, outputs: graph(tf.transpose(rows), outputs),
        input_signature=specs,
        autograph=False,
    )


def some_outputs(ensemble, n_rows):
    return np.random.default_rng(0).integers(ensemble.n_outputs, size=n_rows, dtype=np.int32)


def kernels_values(ensemble, rows, outputs):
    return tree_shap(ensemble, rows)[0][np.arange(len(rows)), :, outputs][
        :, route(ensemble).columns
    ]


@pytest.mark.parametrize("values_per_block", [30, shap_tables.VALUES_PER_BLOCK])
@settings(max_examples=20)
@given(ensemble=ensembles())
def test_the_ops_equal_the_sum_over_all_subsets(values_per_block, ensemble):
    assume(len(columns := route(ensemble).columns))
    rows, outputs = probing_rows(ensemble, 4), some_outputs(ensemble, 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shap_tables, "VALUES_PER_BLOCK", values_per_block)
        values = ShapGraph(Trees(ensemble))(tf.constant(rows.T), tf.constant(outputs))
    for row, output, found in zip(rows, outputs, values, strict=True):
        assert_allclose(found, brute_force_shap(ensemble, row)[columns, output], atol=1e-10)


@pytest.mark.parametrize(
    "shape",
    [
        {"n_trees": 5, "max_depth": 1},
        {"n_trees": 3, "max_depth": 26, "split_chance": 0.62, "n_categories": [0] * 30, "seed": 3},
        {"n_trees": 90, "n_classes": 5},
        {"n_trees": 40, "n_classes": 3, "vector_leaves": True, "empty_chance": 0.3},
    ],
    ids=["stumps", "deep", "classes", "vector leaves"],
)
def test_a_traced_graph_takes_any_number_of_rows(monkeypatch, shape):
    monkeypatch.setattr(shap_tables, "VALUES_PER_BLOCK", 200)
    monkeypatch.setattr(shap_graph, "_VALUES_PER_JOB", 4000)
    ensemble = random_ensemble(**shape)
    graph, rows, outputs = (
        traced(ensemble),
        probing_rows(ensemble, 301),
        some_outputs(ensemble, 301),
    )
    expected = kernels_values(ensemble, rows, outputs)
    for n in (301, 2, 1, 0):
        assert_allclose(graph(rows[:n], outputs[:n]), expected[:n], atol=1e-10)


@pytest.mark.parametrize("table_bytes", [0, 200_000, routing.MAX_TABLE_BYTES])
def test_sets_of_50000_categories_whether_or_not_they_fit_the_table(monkeypatch, table_bytes):
    monkeypatch.setattr(routing, "MAX_TABLE_BYTES", table_bytes)
    ensemble = random_ensemble(n_categories=(50_000, 0, 4), max_depth=5)
    rows, outputs = probing_rows(ensemble, 50), some_outputs(ensemble, 50)
    values = ShapGraph(Trees(ensemble))(tf.constant(rows.T), tf.constant(outputs))
    assert_allclose(values, kernels_values(ensemble, rows, outputs), atol=1e-10)


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("MAX_DEPTH", "depth 12"), ("MAX_BYTES", "splits"), ("MAX_CONDITIONS_PER_SPLIT", "triple")],
)
def test_each_limit_names_its_cause(monkeypatch, limit, cause):
    ensemble = random_ensemble(n_trees=1, max_depth=12, split_chance=1, n_categories=[0])
    monkeypatch.setattr(shap_tables, limit, 2)
    with pytest.raises(shap_tables.TooLargeError, match=cause):
        ShapGraph(Trees(ensemble))


def test_the_graph_does_not_grow_with_trees_features_or_classes():
    def n_ops(n_trees, n_features, n_classes):
        ensemble = random_ensemble(
            n_trees=n_trees, n_categories=[0] * n_features, n_classes=n_classes, split_chance=1
        )
        graph = traced(ensemble).get_concrete_function().graph.as_graph_def()
        return sum(len(function.node_def) for function in graph.library.function)

    assert n_ops(100, 500, 40) <= n_ops(9, 5, 3)
