"""A pushed SavedModel's `predict` signature, transform included, beside XGBoost.

Each side trains 100 trees of depth 6 on the same table. XGBoost is handed a ready matrix of
numbers and category codes, and the SavedModel raw columns with their text.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
import xgboost

from benchmarks.peer_models import best_seconds
from benchmarks.tables import as_matrix, mixed_table
from tfx_boost.model.threads import thread_count

TRAINING_ROWS = 30_000


def push(table: pa.Table, folder: Path) -> Path:
    pq.write_table(table, folder / "table.parquet")
    os.utime(folder / "table.parquet", (0, 0))  # A file that is new counts as still being written.
    command = [Path(sys.executable).with_name("tfx-boost"), "run", "--data", "table.parquet"]
    command += ["--label", "label", "--output", "out"]
    for setting in ("n_trees=100", "max_depth=6", "learning_rate=0.1"):
        command += ["--set", f"trainer.{setting}"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "out" / "serving" / "1"


def compare(title: str, table: pa.Table, batch_sizes: list[int]) -> None:
    X, y, is_text = as_matrix(table)
    kinds = {"feature_types": np.where(is_text, "c", "q").tolist(), "enable_categorical": True}
    data = xgboost.DMatrix(X[:TRAINING_ROWS], y[:TRAINING_ROWS], **kinds)
    booster = xgboost.train({"objective": "binary:logistic", "eta": 0.1}, data, 100)
    with tempfile.TemporaryDirectory() as folder:
        model = tf.saved_model.load(str(push(table[:TRAINING_ROWS], Path(folder))))

    for size in batch_sizes:
        columns = {
            name: tf.constant(column.to_pylist() if text else column.to_numpy().astype(np.float64))
            for name, column, text in zip(
                table.column_names, table[:size].columns, is_text, strict=False
            )
        }
        ours = best_seconds(lambda columns=columns: model.signatures["predict"](**columns), 1.5)
        theirs = best_seconds(lambda size=size: booster.inplace_predict(X[:size]))
        costs = f"{ours / size * 1e6:,.2f} | {theirs / size * 1e6:,.2f} | {ours / theirs:.1f}x"
        print(f"| {title} | {size:,} | {costs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", type=int, default=[1, 1000, 100_000])
    sizes = parser.parse_args().rows
    table = mixed_table(max(*sizes, TRAINING_ROWS))
    print(f"XGBoost {xgboost.__version__}, TensorFlow {tf.__version__}, {thread_count()} threads\n")
    print("| Columns | Rows in a call | SavedModel, µs per row | XGBoost | Cost against XGBoost |")
    print("|---|---|---|---|---|")
    compare("20 numeric, 8 text", table, sizes)
    compare("20 numeric", table.drop([n for n in table.column_names if "text" in n]), sizes)


if __name__ == "__main__":
    main()
