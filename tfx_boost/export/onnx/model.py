"""The signature `predict` as an ONNX model."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx

from tfx_boost.errors import ModelError
from tfx_boost.export.onnx.features import feature_matrix, refuse_inexact
from tfx_boost.export.onnx.graph import TEXT, Graph, Tensor
from tfx_boost.export.onnx.request_values import as_read, log_exposure
from tfx_boost.export.onnx.trees import margins_of
from tfx_boost.export.onnx.verification import verify_onnx
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.ties import TIE
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import PLAN_FILE, find_model
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.transform.plan import FeaturePlan


def export_onnx(path: str | Path) -> onnx.ModelProto:
    """The model at `path`, as `ServedModel.load` finds it, once ONNX Runtime has agreed with it."""
    folder = find_model(Path(path))
    plan = FeaturePlan.model_validate_json((folder / PLAN_FILE).read_bytes())
    refuse_inexact(plan)  # Before a user's function makes the loading import TensorFlow.
    served = ServedModel.load(folder)
    model = to_onnx(served.ensemble, served.card, plan)
    if model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        raise ModelError("This model is beyond ONNX's 2 GB. Train fewer or shallower trees.")
    verify_onnx(model.SerializeToString(), served, plan)
    return model


def graph_for(card: ModelCard) -> Graph:
    """With the signature's inputs, and no nodes yet."""
    kinds = card.signature.items()
    return Graph({name: TEXT if kind in ("text", "date") else np.float64 for name, kind in kinds})


def to_onnx(ensemble: Ensemble, card: ModelCard, plan: FeaturePlan) -> onnx.ModelProto:
    graph = graph_for(card)
    margins = margins_of(feature_matrix(plan, as_read(graph, plan, card)), ensemble)
    if card.exposure:
        margins += log_exposure(graph, card.exposure, plan.markers.get(card.exposure, []))

    outputs = {}
    for name, output in _outputs(margins, ensemble, card).items():
        while name in graph.inputs:  # ONNX has one set of names for both.
            name += "_"
        outputs[name] = output
    model = graph.model(outputs)
    model.graph.name = model.producer_name = "tfx-boost"
    model.producer_version = version("tfx-boost")
    facts: dict[str, object] = {"label": card.label, "classes": card.classes}
    if len(card.classes) == 2:
        facts |= {"positive": card.classes[card.positive_index], "threshold": card.threshold}
    onnx.helper.set_model_props(model, {key: json.dumps(it) for key, it in facts.items()})
    return model


def _outputs(
    margins: Tensor, ensemble: Ensemble, card: ModelCard
) -> dict[str, tuple[Tensor, list[int]]]:
    """Each with its shape in one row, in the order of `ServedModel.outputs`."""
    margin = (margins, [ensemble.n_outputs]) if ensemble.n_outputs > 1 else (margins.take(0, 1), [])
    if not card.classes:
        prediction = margin[0].op("Exp") if ensemble.link == "log" else margin[0]
        return {"prediction": (prediction, []), "margin": margin}
    # Sigmoid would round a small probability to zero. A forest's margins are its probabilities.
    scores = margins * [0, 1] if ensemble.link == "logit" else margins
    probabilities = scores if ensemble.link == "identity" else scores.op("Softmax")
    return {
        "prediction": (_predicted_class(probabilities, card), []),
        "probabilities": (probabilities, [len(card.classes)]),
        "margin": margin,
    }


def _predicted_class(probabilities: Tensor, card: ModelCard) -> Tensor:
    """By the rule of `ModelCard.decide`."""
    order = card.positive_last
    scores = (probabilities * card.decision_weights).take(order, 1)
    capped = scores.op("Min", scores.op("ReduceMax", [1]) * (1 - TIE))
    classes = scores.graph.tensor([card.classes[index] for index in order])
    return classes.take(capped.op("ArgMax", axis=1, keepdims=0))
