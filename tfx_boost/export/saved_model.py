"""A model as a SavedModel of standard TensorFlow ops, with its transform inside."""

from pathlib import Path
from typing import NamedTuple

import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from tfx_boost.export.example_parsing import parse_examples
from tfx_boost.export.explanation import explanation_graph
from tfx_boost.export.outputs import Outputs, outputs_of
from tfx_boost.export.request_text import text_cleaner
from tfx_boost.export.request_values import as_read
from tfx_boost.export.requests import write_warm_up
from tfx_boost.export.shap_tables import TooLargeError
from tfx_boost.export.tree_graph import Trees
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.routing import route
from tfx_boost.model.storage import save_ensemble
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import CARD_FILE, ENSEMBLE_FILE, PLAN_FILE, WARM_UP_FILE
from tfx_boost.serving.targets import exposure_rule
from tfx_boost.transform.blocks import Blocks, names_by_type, narrow, raw_dtype
from tfx_boost.transform.column_inputs import ColumnInputs, saving
from tfx_boost.transform.feature_graph import FeatureGraph
from tfx_boost.transform.missing import blank_markers, to_float32, to_float64
from tfx_boost.transform.plan import FeaturePlan

_NEEDED, _UNREAD, _EXPOSURE = "needed", "unread", "exposure"
"""The roles of inputs. An unread one is in no feature that a tree splits on."""


class _Rows(NamedTuple):
    blocks: Blocks
    offset: tf.Tensor | None


def export_model(
    ensemble: Ensemble, card: ModelCard, plan: FeaturePlan, graph: FeatureGraph, folder: Path
) -> list[str]:
    """Write the SavedModel, and in `assets.extra` all that tfx-boost needs to open it again.

    Returns notes for the user.
    """
    needed, features = plan.only(route(ensemble).columns.tolist())
    module, trees = tf.Module(), Trees(ensemble, features)
    module.served = graph.module(needed, text_cleaner())
    if plan.user_outputs:
        module.transform = graph.whole  # tfx-boost scores a `preprocessing_fn` through this.
    inputs = {
        _NEEDED: needed.inputs,
        _UNREAD: {name: kind for name, kind in plan.inputs.items() if name not in needed.inputs},
        _EXPOSURE: {card.exposure: card.inputs[card.exposure]} if card.exposure else {},
    }
    stacks = {
        f"{role}_{kind}": names
        for role, some in inputs.items()
        for kind, names in names_by_type(some).items()
    }
    specs = [
        tf.TensorSpec([len(names), None], raw_dtype(card.inputs[names[0]]), key)
        for key, names in stacks.items()
    ]

    @tf.function(autograph=False)
    def read(blocks: Blocks, exposure: Blocks) -> _Rows:
        offset = None
        for name, kind in inputs[_EXPOSURE].items():
            offset = _log_exposure(tf.transpose(exposure[kind]), name, plan.markers.get(name, []))
        return _Rows(as_read(blocks, needed, card), offset)

    @tf.function(autograph=False)
    def score(blocks: Blocks, offset: tf.Tensor | None) -> Outputs:
        features_of = module.served.features
        # Chunks would wait for each other's look-ups, so those are done for all rows at once.
        if features_of.get_concrete_function().function_def.signature.is_stateful:
            margins = trees.margins(features_of(blocks), tf.identity)
        else:
            margins = trees.margins(blocks, features_of)
        return outputs_of(margins if offset is None else margins + offset, ensemble, card)

    def read_stacks(values: tuple[tf.Tensor, ...]) -> _Rows:
        given = dict(zip(stacks, values, strict=True))
        blocks, exposure = (
            {kind: given[f"{role}_{kind}"] for kind in names_by_type(inputs[role])}
            for role in (_NEEDED, _EXPOSURE)
        )
        with tf.control_dependencies([_equally_long(values)]):
            return read(blocks, exposure)

    @tf.function(input_signature=specs, autograph=False)
    def predict(*values: tf.Tensor) -> Outputs:
        return score(*read_stacks(values))

    @tf.function(input_signature=specs, autograph=False)
    def explain(*values: tf.Tensor) -> Outputs:
        blocks, offset = read_stacks(values)
        return explanation_of(module.served.features(blocks), offset, lambda: score(blocks, offset))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def serving_default(examples: tf.Tensor) -> Outputs:
        parsed, exposure = (
            parse_examples(examples, it, card.either_number)
            for it in (plan.inputs, inputs[_EXPOSURE])
        )
        return score(*read(narrow(parsed, plan.inputs, needed.inputs), exposure))

    signatures, notes = {"serving_default": serving_default, "predict": predict}, []
    try:
        explanation_of = explanation_graph(trees, card)
        signatures["explain"] = explain
    except TooLargeError as limit:
        notes.append(
            f"The model is too large for the `explain` signature: {limit}. Train fewer or "
            "shallower trees, or use `tfx-boost predict --explain`."
        )
    card = card.model_copy(update={"explains": "explain" in signatures})
    module.tables = [each.get_concrete_function().variables for each in signatures.values()]

    dtypes = {name: raw_dtype(kind) for name, kind in card.signature.items()}
    with saving(module, folder, signatures) as saved:
        by_column = [name for name in signatures if name != "serving_default"]
        ColumnInputs(saved, dtypes, stacks).give_to_signatures(by_column)
        if plan.user_outputs:
            _hide_float_constants(saved.graph_def)
    (folder / CARD_FILE).parent.mkdir()
    (folder / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
    (folder / PLAN_FILE).write_text(plan.model_dump_json(), encoding="utf-8")
    save_ensemble(ensemble, folder / ENSEMBLE_FILE)
    write_warm_up(card, folder / WARM_UP_FILE)
    return notes


def _hide_float_constants(graph: GraphDef) -> None:
    """Pass the floats that functions capture through an op that the optimiser cannot fold.

    In training, analyzers' results are arguments. Knowing them, a server would multiply by a
    reciprocal where training divided, and the last bit would take a row across a threshold.
    """
    floats = (tf.float32.as_datatype_enum, tf.float64.as_datatype_enum)
    constants = [it for it in graph.node if it.op == "Const" and it.attr["dtype"].type in floats]
    copies = {it.name: f"{it.name}_hidden" for it in constants}
    for node in graph.node:
        node.input[:] = [copies.get(name, name) for name in node.input]
    for it in constants:
        graph.node.add(
            name=copies[it.name], op="DeepCopy", input=[it.name], attr={"T": it.attr["dtype"]}
        )


def _equally_long(blocks: tuple[tf.Tensor, ...]) -> tf.Operation:
    """Stacking has compared the columns within each block."""
    lengths = tf.stack([tf.shape(block)[1] for block in blocks])
    are_equal = tf.equal(tf.reduce_min(lengths), tf.reduce_max(lengths))
    return tf.raw_ops.Assert(condition=are_equal, data=["The columns differ in length."])


def _log_exposure(exposure: tf.Tensor, name: str, markers: list[str]) -> tf.Tensor:
    exposure = to_float64(to_float32(blank_markers(exposure, markers)))
    is_valid = (exposure > 0) & tf.math.is_finite(exposure)
    message = f"The {exposure_rule(name)} in every row."
    with tf.control_dependencies([tf.Assert(tf.reduce_all(is_valid), [message])]):
        return tf.math.log(exposure)
