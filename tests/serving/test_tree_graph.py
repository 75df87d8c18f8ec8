import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from numpy.testing import assert_allclose

from tests.model.ensembles import ensembles, probing_rows, random_ensemble
from tests.model.reference import reference_margins
from tfx_boost.serving.tree_graph import margin_graph


def traced(ensemble):
    signature = [tf.TensorSpec([None, len(ensemble.features)], tf.float64)]
    return tf.function(margin_graph(ensemble), input_signature=signature, autograph=False)


@settings(max_examples=30)
@given(ensembles())
def test_the_graph_equals_the_plain_predictor(ensemble):
    graph, rows = traced(ensemble), probing_rows(ensemble, 70)
    expected = reference_margins(ensemble, rows)
    for n_rows in (70, 1, 0):
        assert_allclose(graph(rows[:n_rows]), expected[:n_rows], atol=1e-12)
