"""A model as a SavedModel of standard TensorFlow ops, with its transform inside."""

import copy
import functools
import keyword
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.core.protobuf import saved_model_pb2

from tfx_boost.config.data import ColumnType
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.storage import save_ensemble
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import CARD_FILE, ENSEMBLE_FILE, GRAPH_FILE, PLAN_FILE
from tfx_boost.serving.tree_graph import margin_graph
from tfx_boost.transform.feature_graph import FeatureGraph, raw_dtype, table_transform
from tfx_boost.transform.missing import DTYPES, MISSING, blank_markers, to_float64
from tfx_boost.transform.plan import FeaturePlan

Outputs = dict[str, tf.Tensor]


def export_model(
    ensemble: Ensemble, card: ModelCard, plan: FeaturePlan, graph: FeatureGraph, folder: Path
) -> None:
    """Write the SavedModel, and in `assets.extra` all that tfx-boost needs to open it again."""
    names = list(card.inputs)
    # Column names may hold what TensorFlow allows in no op's name. They are put back below.
    specs = [
        tf.TensorSpec([None], raw_dtype(kind), name=name)
        for name, kind in zip(_parameter_names(names), card.inputs.values(), strict=True)
    ]
    margins_of = margin_graph(ensemble)

    @tf.function(input_signature=specs, autograph=False)
    def predict(*values: tf.Tensor) -> Outputs:
        columns = dict(zip(names, values, strict=True))
        margins = margins_of(graph.matrix([columns[name] for name in plan.inputs]))
        if card.exposure:
            exposure = blank_markers(columns[card.exposure], plan.markers.get(card.exposure, []))
            margins += _log_exposure(exposure, card.exposure)[:, None]
        return _outputs(margins, ensemble, card)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "examples")], autograph=False)
    def serving_default(examples: tf.Tensor) -> Outputs:
        columns = _parse_examples(examples, card.inputs)
        return predict(*(columns[name] for name in names))

    module = tf.Module()
    module.features = graph
    tf.saved_model.save(
        module,
        str(folder),
        signatures={"serving_default": serving_default, "predict": predict},
        options=tf.saved_model.SaveOptions(experimental_custom_gradients=False),
    )
    _name_inputs(folder, {spec.name: name for spec, name in zip(specs, names, strict=True)})
    (folder / CARD_FILE).parent.mkdir()
    (folder / CARD_FILE).write_text(card.model_dump_json(), encoding="utf-8")
    (folder / PLAN_FILE).write_text(plan.model_dump_json(), encoding="utf-8")
    save_ensemble(ensemble, folder / ENSEMBLE_FILE)


def load_transform(folder: Path) -> Callable[[pa.Table], NDArray[np.float64]]:
    """The transform inside an exported model. The steps of a local run load it once."""
    status = (folder / GRAPH_FILE).stat()
    return _load_transform(folder.resolve(), (status.st_ino, status.st_ctime_ns))


@functools.lru_cache(maxsize=3)
def _load_transform(folder: Path, state: object) -> Callable[[pa.Table], NDArray[np.float64]]:
    plan = FeaturePlan.model_validate_json((folder / PLAN_FILE).read_bytes())
    return table_transform(tf.saved_model.load(str(folder)).features, plan.inputs)


def _parameter_names(columns: list[str]) -> list[str]:
    """What TensorFlow's Python API turns the columns' names into, if those will do for ops.

    Under other names, each Python call of the signature first prints its tensors into an error
    message that is thrown away, which can take a tenth of a second.
    """
    names = [re.sub(r"\W", "_", name if name[:1].isalpha() else f"arg_{name}") for name in columns]
    are_plain = all(n.isascii() and n != "self" and not keyword.iskeyword(n) for n in names)
    if are_plain and len({name.lower() for name in names}) == len(names):
        return names
    return [f"in{index}" for index in range(len(names))]


def _log_exposure(exposure: tf.Tensor, name: str) -> tf.Tensor:
    message = f"The exposure {name!r} must be a number above 0 in every row."
    with tf.control_dependencies([tf.Assert(tf.reduce_all(exposure > 0), [message])]):
        return tf.math.log(to_float64(tf.cast(exposure, tf.float32)))


def _outputs(margins: tf.Tensor, ensemble: Ensemble, card: ModelCard) -> Outputs:
    margin = margins[:, 0] if ensemble.n_outputs == 1 else margins
    if not card.classes:
        return {
            "margin": margin,
            "prediction": tf.exp(margin) if ensemble.link == "log" else margin,
        }
    if ensemble.link == "logit":
        probabilities = tf.sigmoid(tf.concat([-margins, margins], axis=1))
    else:  # A forest's margins are its probabilities.
        probabilities = tf.nn.softmax(margins) if ensemble.link == "softmax" else margins
    classes = card.classes if card.label_type == "text" else np.array(card.classes)
    prediction = tf.gather(classes, tf.argmax(probabilities, axis=1))
    return {"margin": margin, "prediction": prediction, "probabilities": probabilities}


def _parse_examples(examples: tf.Tensor, inputs: dict[str, ColumnType]) -> dict[str, tf.Tensor]:
    """One value per row. An absent feature and an empty list both mean missing."""
    dtypes = [DTYPES[kind] for kind in inputs.values()]
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=examples,
        names=[],
        sparse_keys=[],
        dense_keys=[],
        ragged_keys=list(inputs),
        dense_defaults=[],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=dtypes,
        ragged_split_types=[tf.int64] * len(dtypes),
        dense_shapes=[],
    )
    names = list(inputs)
    columns: dict[str, tf.Tensor] = {}
    for dtype in dict.fromkeys(dtypes):
        chosen = [index for index, other in enumerate(dtypes) if other == dtype]
        # The columns' values follow one missing value, which rows without a value point at.
        values = tf.concat([[MISSING[dtype]], *(parsed.ragged_values[i] for i in chosen)], 0)
        splits = tf.stack([parsed.ragged_row_splits[index] for index in chosen])
        lengths = splits[:, 1:] - splits[:, :-1]
        starts = 1 + tf.cumsum(splits[:, -1:], exclusive=True) + splits[:, :-1]
        single = tf.Assert(tf.reduce_all(lengths <= 1), ["A feature holds more than one value."])
        with tf.control_dependencies([single]):
            dense = tf.gather(values, starts * lengths)
        dense = dense if dtype == tf.string else to_float64(dense)
        columns.update(zip((names[i] for i in chosen), tf.unstack(dense, len(chosen)), strict=True))
    return columns


def _name_inputs(folder: Path, names: dict[str, str]) -> None:
    """Give `predict` the user's column names, for TF Serving and for `tf.saved_model.load`."""
    model = saved_model_pb2.SavedModel.FromString((folder / GRAPH_FILE).read_bytes())
    (meta_graph,) = model.meta_graphs
    signature = meta_graph.signature_def["predict"]
    tensors = {names[key]: copy.copy(tensor) for key, tensor in signature.inputs.items()}
    signature.ClearField("inputs")
    for name, tensor in tensors.items():
        signature.inputs[name].CopyFrom(tensor)
    for node in meta_graph.object_graph_def.nodes:
        keywords = node.bare_concrete_function.argument_keywords
        if set(keywords) == set(names):
            keywords[:] = [names[keyword] for keyword in keywords]
    (folder / GRAPH_FILE).write_bytes(model.SerializeToString(deterministic=True))
    # It is a hash of the file just rewritten, and no loader needs it.
    (folder / "fingerprint.pb").unlink(missing_ok=True)
