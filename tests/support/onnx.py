"""Whole ONNX models and parts of one, run in ONNX Runtime."""

import numpy as np

from tfx_boost.export.onnx.features import feature_matrix
from tfx_boost.export.onnx.graph import Graph
from tfx_boost.export.onnx.model import graph_for
from tfx_boost.export.onnx.request_values import as_read
from tfx_boost.export.onnx.verification import open_session
from tfx_boost.serving.card import ModelCard


def onnx_outputs(model, columns):
    session = open_session(model.SerializeToString(), threads=1)
    feed = {
        it.name: np.asarray(columns[it.name], object if "string" in it.type else np.float64)
        for it in session.get_inputs()
    }
    names = [it.name for it in session.get_outputs()]
    return dict(zip(names, session.run(None, feed), strict=True))


def onnx_function(build, dtype, shape=()):
    """`build` takes a vector. `shape` is that of its result in one row."""
    graph = Graph({"x": dtype})
    model = graph.model({"y": (build(graph.inputs["x"]), shape)})
    session = open_session(model.SerializeToString(), threads=1)
    return lambda values: session.run(None, {"x": np.array(values, dtype)})[0]


def onnx_features(plan, columns, card=None):
    card = card or ModelCard(inputs=plan.inputs, sources=[], label="y", label_type="float")
    graph = graph_for(card)
    features = feature_matrix(plan, as_read(graph, plan, card))
    return onnx_outputs(graph.model({"features": (features, [None])}), columns)["features"]
