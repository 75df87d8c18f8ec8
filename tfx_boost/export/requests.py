"""Rows as a client would send them to each signature."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tfx_bsl.coders import example_coder

from tfx_boost.contract.arrays import as_list_batch, conform
from tfx_boost.serving.card import ModelCard


def raw_arrays(rows: pa.Table) -> dict[str, np.ndarray]:
    """The inputs of `predict` and `explain`."""
    return {
        name: column.fill_null("").to_numpy()
        if pa.types.is_string(column.type)
        else column.cast(pa.float64(), safe=False).to_numpy()
        for name, column in zip(rows.column_names, rows.columns, strict=True)
    }


def raw_columns(rows: pa.Table) -> dict[str, list[str] | list[float]]:
    return {name: values.tolist() for name, values in raw_arrays(rows).items()}


def serialized_examples(rows: pa.Table) -> list[bytes]:
    """The input of `serving_default`."""
    return example_coder.RecordBatchToExamples(as_list_batch(rows))


def write_warm_up(card: ModelCard, path: Path) -> None:
    """Requests that TF Serving answers before it switches to a version.

    A signature's first call optimises its graph, which takes up to seconds. The row is blank, so
    that no training row travels with the model.
    """
    row = conform(pa.table({card.exposure or card.label: [1]}), card.signature)
    # Arrow's coder writes the features in an order that changes from process to process.
    example = tf.train.Example.FromString(*serialized_examples(row))
    requests: dict[str, dict[str, Any]] = {
        "predict": raw_columns(row),
        "serving_default": {"examples": [example.SerializeToString(deterministic=True)]},
    }
    if card.explains:
        requests["explain"] = requests["predict"]
    with tf.io.TFRecordWriter(str(path)) as writer:
        for signature, inputs in requests.items():
            log = PredictionLog()
            log.predict_log.request.model_spec.signature_name = signature
            for name, values in inputs.items():
                dtype = tf.float64 if isinstance(values[0], float) else tf.string
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(values, dtype))
            writer.write(log.SerializeToString(deterministic=True))
