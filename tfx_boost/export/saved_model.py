"""A model as a SavedModel of standard TensorFlow ops, with its transform inside."""

from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

from tfx_boost.export.example_parsing import parse_examples
from tfx_boost.export.explanation import explanation_graph
from tfx_boost.export.input_names import parameter_names, restore_names
from tfx_boost.export.outputs import Outputs, outputs_of
from tfx_boost.export.request_values import as_read
from tfx_boost.export.requests import write_warm_up
from tfx_boost.export.shap_tables import TooLargeError
from tfx_boost.export.tree_graph import margin_graph
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.storage import save_ensemble
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import CARD_FILE, ENSEMBLE_FILE, PLAN_FILE, WARM_UP_FILE
from tfx_boost.serving.targets import exposure_rule
from tfx_boost.transform.blocks import Blocks, raw_dtype, stack
from tfx_boost.transform.feature_graph import FeatureGraph
from tfx_boost.transform.missing import blank_markers, to_float32, to_float64
from tfx_boost.transform.plan import FeaturePlan


class _Rows(NamedTuple):
    features: tf.Tensor
    offset: tf.Tensor | None


def export_model(
    ensemble: Ensemble, card: ModelCard, plan: FeaturePlan, graph: FeatureGraph, folder: Path
) -> list[str]:
    """Write the SavedModel, and in `assets.extra` all that tfx-boost needs to open it again.

    Returns notes for the user.
    """
    names = dict(zip(parameter_names(list(card.signature)), card.signature, strict=True))
    specs = [tf.TensorSpec([None], raw_dtype(card.signature[names[key]]), key) for key in names]
    exposure_input = {card.exposure: card.inputs[card.exposure]} if card.exposure else {}
    margins_of = margin_graph(ensemble)

    @tf.function(autograph=False)
    def read(blocks: Blocks, exposure: Blocks) -> _Rows:
        features, offset = graph.of_blocks(as_read(blocks, plan, card)), None
        for name, kind in exposure_input.items():
            offset = _log_exposure(exposure[kind], name, plan.markers.get(name, []))
        return _Rows(features, offset)

    @tf.function(autograph=False)
    def score(features: tf.Tensor, offset: tf.Tensor | None) -> Outputs:
        margins = margins_of(features)
        return outputs_of(margins if offset is None else margins + offset, ensemble, card)

    def read_columns(values: tuple[tf.Tensor, ...]) -> _Rows:
        columns = dict(zip(card.signature, values, strict=True))
        return read(stack(columns, plan.inputs), stack(columns, exposure_input))

    @tf.function(input_signature=specs, autograph=False)
    def predict(*values: tf.Tensor) -> Outputs:
        return score(*read_columns(values))

    @tf.function(input_signature=specs, autograph=False)
    def explain(*values: tf.Tensor) -> Outputs:
        return explanation_of(*read_columns(values))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def serving_default(examples: tf.Tensor) -> Outputs:
        exposure = (
            parse_examples(examples, exposure_input, card.either_number) if exposure_input else {}
        )
        return score(*read(parse_examples(examples, plan.inputs, card.either_number), exposure))

    signatures, notes = {"serving_default": serving_default, "predict": predict}, []
    try:
        explanation_of = explanation_graph(ensemble, card, score)
        signatures["explain"] = explain
    except TooLargeError as limit:
        notes.append(
            f"The model is too large for the `explain` signature: {limit}. Train fewer or "
            "shallower trees, or use `tfx-boost predict --explain`."
        )
    card = card.model_copy(update={"explains": "explain" in signatures})

    module = tf.Module()
    module.features = graph
    tf.saved_model.save(
        module,
        str(folder),
        signatures=signatures,
        options=tf.saved_model.SaveOptions(experimental_custom_gradients=False),
    )
    restore_names(folder, names)
    (folder / CARD_FILE).parent.mkdir()
    (folder / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
    (folder / PLAN_FILE).write_text(plan.model_dump_json(), encoding="utf-8")
    save_ensemble(ensemble, folder / ENSEMBLE_FILE)
    write_warm_up(card, folder / WARM_UP_FILE)
    return notes


def _log_exposure(exposure: tf.Tensor, name: str, markers: list[str]) -> tf.Tensor:
    exposure = to_float64(to_float32(blank_markers(exposure, markers)))
    is_valid = (exposure > 0) & tf.math.is_finite(exposure)
    message = f"The {exposure_rule(name)} in every row."
    with tf.control_dependencies([tf.Assert(tf.reduce_all(is_valid), [message])]):
        return tf.math.log(exposure)
