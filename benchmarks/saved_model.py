"""A pushed SavedModel's `predict` signature, transform included, beside XGBoost.

`benchmarks.pipeline` runs this on the two models that it has trained. XGBoost is handed a ready
matrix of numbers and category codes, and the SavedModel raw columns with their text. It is called
in a session, as TF Serving calls it, and through TensorFlow's Python functions.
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
    columns, coded = {}, []
    for name, known in booster.get_categories(export_to_arrow=True).to_arrow():
        is_text = pa.types.is_string(table[name].type)
        columns[name] = table[name].to_numpy().astype(object if is_text else np.float64)
        coded.append(pa.compute.index_in(table[name], known) if is_text else columns[name])
    matrix = np.column_stack(coded).astype(np.float32)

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

    print("| SavedModel, rows | Session, ms | Python | XGBoost | Session's cost | Python's |")
    print("|---|---|---|---|---|---|")
    for size in BATCH_SIZES:
        raw = {name: columns[name][:size] for name in inputs}
        tensors = {name: tf.constant(values) for name, values in raw.items()}
        calls = (
            partial(served, *raw.values()),
            partial(function, **tensors),
            partial(booster.inplace_predict, matrix[:size], validate_features=False),
        )
        for call in calls:
            call()
        in_session, in_python, theirs = (1000 * best_seconds(call) for call in calls)
        times = f"{in_session:.2f} | {in_python:.2f} | {theirs:.2f}"
        print(f"| {size:,} | {times} | {in_session / theirs:.1f}x | {in_python / theirs:.1f}x |")


if __name__ == "__main__":
    main(*sys.argv[1:])
