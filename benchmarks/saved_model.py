"""A pushed SavedModel's `predict` signature, transform included, beside XGBoost.

`benchmarks.pipeline` runs this on the two models that it has trained. Both are given raw columns
with their text. For XGBoost that is coded with a dict or with Arrow, whichever is quicker, and it
is also given a ready matrix. The SavedModel is called in a session, as TF Serving calls it, and
through TensorFlow's Python functions, whose tensors are made beforehand.
"""

import sys
from collections.abc import Callable
from functools import partial
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import xgboost
from pyarrow import csv
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from benchmarks.peer_models import best_seconds

BATCH_SIZES = (1, 1000, 30_000)
Columns = dict[str, np.ndarray]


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

    codes = {
        name: {word: code for code, word in enumerate(known.to_pylist())}
        for name, known in categories.items()
        if known is not None
    }

    def with_dict(name: str, texts: np.ndarray) -> np.ndarray:
        return np.fromiter(map(codes[name].get, texts, repeat(np.nan)), np.float32, len(texts))

    def with_arrow(name: str, texts: np.ndarray) -> np.ndarray:
        found = pc.index_in(pa.array(texts, pa.string()), categories[name])
        return found.to_numpy(zero_copy_only=False)

    def matrix_of(raw: Columns, code: Callable[[str, np.ndarray], np.ndarray]) -> np.ndarray:
        coded = [code(name, raw[name]) if name in codes else raw[name] for name in categories]
        return np.array(coded, np.float32).T

    def peer(raw: Columns, code: Callable[[str, np.ndarray], np.ndarray]) -> np.ndarray:
        return booster.inplace_predict(matrix_of(raw, code), validate_features=False)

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
        matrix = np.ascontiguousarray(matrix_of(raw, with_dict))
        np.testing.assert_array_equal(matrix, matrix_of(raw, with_arrow))
        calls = (
            partial(served, *raw.values()),
            partial(function, **tensors),
            partial(peer, raw, with_dict),
            partial(peer, raw, with_arrow),
            partial(booster.inplace_predict, matrix, validate_features=False),
        )
        # In turns, since a first call is slow, and so is the first use of much memory.
        turns = [[best_seconds(call, 0.15) for call in calls] for _ in range(3)]
        ours, in_python, *peers, ready = 1000 * np.min(turns, axis=0)
        times = " | ".join(f"{it:.2f}" for it in (ours, in_python, min(peers), ready))
        print(f"| {size:,} | {times} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
