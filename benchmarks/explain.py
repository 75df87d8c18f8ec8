"""The SavedModel's `explain` signature beside XGBoost's `pred_contribs`, on the same trees.

The signature is called in a session, as TF Serving calls it, and is given raw columns. XGBoost is
given a ready DMatrix. The second table compares each model with its export without the signature.
"""

import argparse
import gc
import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import tensorflow as tf
import xgboost
from tensorflow.core.protobuf.config_pb2 import CallableOptions

from benchmarks.tables import mixed_table
from tests.support.models import as_table, graph_of, plan_of
from tests.support.tables import checking_exports_in_this_process
from tfx_boost.export import shap_tables
from tfx_boost.export.requests import raw_columns
from tfx_boost.export.saved_model import export_model
from tfx_boost.export.verification import verify_export
from tfx_boost.model.tree_shap import tree_shap
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import GRAPH_FILE
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.trainer.engines.from_xgboost import from_xgboost

# The title, how many columns are used (the last 8 are text), the trees and their depth.
MODELS = {
    "numeric": ("100 trees of depth 6, numbers", 20, 100, 6),
    "text": ("100 trees of depth 6, with text", 28, 100, 6),
    "large": ("1,000 trees of depth 10, with text", 28, 1000, 10),
}


def in_session(folder: Path, threads: int) -> Callable[[str, pa.Table], Callable[[], list]]:
    """A function from a signature's name and rows to a call. Outputs are in order of name."""
    config = tf.compat.v1.ConfigProto(use_per_session_threads=True)
    config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = threads
    session = tf.compat.v1.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def

    def prepare(name: str, rows: pa.Table) -> Callable[[], list]:
        inputs, outputs = signatures[name].inputs, signatures[name].outputs
        columns = raw_columns(rows.select(list(inputs)))
        options = CallableOptions(
            feed=[inputs[key].name for key in columns],
            fetch=[outputs[key].name for key in sorted(outputs)],
        )
        arrays = [np.array(it, object if type(it[0]) is str else float) for it in columns.values()]
        return partial(session._make_callable_from_options(options), *arrays)

    return prepare


def milliseconds(threads: int, *calls: Callable[[], object]) -> np.ndarray:
    """The best of each, in turns. One thread is timed on the CPU, which a busy machine spares."""
    timer = time.process_time if threads == 1 else time.perf_counter
    turns, end = [], timer() + 1
    while timer() < end:
        turns.append([min(timeit.repeat(call, timer=timer, repeat=3, number=1)) for call in calls])
    return 1000 * np.min(turns, axis=0)


def compare(name: str, threads: int, folder: Path) -> tuple[str, str]:
    """A row of each table."""
    title, n_columns, n_trees, depth = MODELS[name]
    table = mixed_table(30_000)
    table = as_table(table.select([*table.column_names[:n_columns], "label"]).to_pydict())
    plan, graph, transform = graph_of(plan_of(table, label="label"), table, folder / "transform")
    kinds = ["c" if feature.n_categories else "q" for feature in plan.features]
    matrix = partial(xgboost.DMatrix, feature_types=kinds, enable_categorical=True)
    options = {"objective": "binary:logistic", "max_depth": depth, "eta": 10 / n_trees}
    booster = xgboost.train(options, matrix(transform(table), table["label"].to_numpy()), n_trees)
    booster.set_param({"nthread": threads})
    labels = {"label": "label", "label_type": plan.label_type, "classes": plan.classes}
    card = ModelCard(inputs=plan.inputs, sources=plan.sources, **labels)

    def export(target: Path) -> tuple[float, int, int]:
        model = ServedModel(from_xgboost(booster, plan.features, plan.task), card, transform)
        start = time.process_time()
        export_model(model.ensemble, card, plan, graph, target)
        with checking_exports_in_this_process():
            verify_export(target, model, table)
        seconds, files = (
            time.process_time() - start,
            [it for it in target.rglob("*") if it.is_file()],
        )
        return seconds, sum(it.stat().st_size for it in files), (target / GRAPH_FILE).stat().st_size

    # Neither export is to pay for loading kernels.
    tree_shap(from_xgboost(booster, plan.features, plan.task), transform(table[:2]))
    seconds, size, graph_size = export(folder / "with")
    with mock.patch.object(shap_tables, "MAX_DEPTH", 0):
        old_seconds, old_size, old_graph_size = export(folder / "without")
    served, old_served = (in_session(folder / it, threads) for it in ("with", "without"))

    order = [*(list(card.inputs).index(source) for (source,) in card.sources), -1]
    times, ratios = [], []
    for rows in (table[:1], table[:32]):
        ours = served("explain", rows)
        theirs = partial(booster.predict, matrix(transform(rows)), pred_contribs=True)
        np.testing.assert_allclose(np.column_stack(ours()[-2:])[:, order], theirs(), atol=1e-4)
        own, peer = milliseconds(threads, ours, theirs)
        times.append(f"{own:.2f} | {peer:.2f} ({peer / own:.1f}x)")
        now, before = milliseconds(threads, served("predict", rows), old_served("predict", rows))
        ratios.append(f"{now:.3f} ({before:.3f})")
    ratios += [f"{size / old_size:.2f}x", f"{graph_size / old_graph_size:.2f}x"]
    ratios.append(f"{seconds:.1f} ({old_seconds:.1f})")
    return " | ".join([title, *times]), " | ".join([title, *ratios])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=["numeric", "text"])
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    gc.disable()  # As the command all but does.
    tf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    with tempfile.TemporaryDirectory() as folder:
        rows = [compare(it, arguments.threads, Path(folder, it)) for it in arguments.models]
    print(f"XGBoost {xgboost.__version__}, milliseconds\n")
    headers = (
        "Model | 1 row | XGBoost | 32 rows | XGBoost",
        "Model | `predict`, 1 row | 32 rows | Folder | Graph file | Export and check, CPU seconds",
    )
    for header, lines in zip(headers, zip(*rows, strict=True), strict=True):
        rule = " | ".join("---" for _ in header.split("|"))
        print(*(f"| {line} |" for line in (header, rule, *lines)), "", sep="\n")


if __name__ == "__main__":
    main()
