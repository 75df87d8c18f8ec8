"""A pushed SavedModel's `predict` signature, transform included, beside XGBoost.

`benchmarks.pipeline` runs this on the two models that it has trained. Both are given raw columns
with their text, which Arrow codes for XGBoost, and XGBoost also a ready matrix. The SavedModel is
called in a session, as TF Serving calls it, and through TensorFlow's Python functions.
"""

import sys
from functools import partial

import numpy as np
import pyarrow as pa
import tensorflow as tf
import xgboost
from pyarrow import csv
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from benchmarks.peer_models import best_seconds

BATCH_SIZES = (1, 1000, 30_000)


def main(model_folder: str, booster_file: str, csv_file: str) -> None:
    with csv.open_csv(csv_file, csv.ReadOptions(block_size=1 << 24)) as reader:
        table = pa.Table.from_batches([reader.read_next_batch()]).drop(["label"])
    table = table.take(np.arange(max(BATCH_SIZES)) % len(table))
    booster = xgboost.Booster(model_file=booster_file)
    categories = dict(booster.get_categories(export_to_arrow=True).to_arrow())
    columns = {
        name: table[name].to_numpy().astype(np.float64 if known is None else object)
        for name, known in categories.items()
    }

    def matrix_of(raw: dict[str, np.ndarray]) -> np.ndarray:
        coded = (
            raw[name] if known is None else pa.compute.index_in(pa.array(raw[name]), known)
            for name, known in categories.items()
        )
        return np.array([np.asarray(column) for column in coded], np.float32).T

    def peer(raw: dict[str, np.ndarray]) -> np.ndarray:
        return booster.inplace_predict(matrix_of(raw), validate_features=False)

    function = tf.saved_model.load(model_folder).signatures["predict"]
    session = tf.compat.v1.Session(graph=tf.Graph())
    with session.graph.as_default():
        graph = tf.compat.v1.saved_model.load(session, ["serve"], model_folder)
    inputs, outputs = graph.signature_def["predict"].inputs, graph.signature_def["predict"].outputs
    served = session._make_callable_from_options(
        CallableOptions(
            feed=[inputs[name].name for name in inputs], fetch=[t.name for t in outputs.values()]
        )
    )

    print("| SavedModel, rows | Session, ms | Python | XGBoost | XGBoost, ready matrix |")
    print("|---|---|---|---|---|")
    for size in BATCH_SIZES:
        raw = {name: columns[name][:size] for name in inputs}
        tensors = {name: tf.constant(values) for name, values in raw.items()}
        matrix = np.ascontiguousarray(matrix_of(raw))
        calls = (
            partial(served, *raw.values()),
            partial(function, **tensors),
            partial(peer, raw),
            partial(booster.inplace_predict, matrix, validate_features=False),
        )
        for call in calls:
            call()
        times = " | ".join(f"{1000 * best_seconds(call):.2f}" for call in calls)
        print(f"| {size:,} | {times} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
