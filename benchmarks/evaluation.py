"""Our Evaluator beside stock TFMA, on the same SavedModel and the same rows.

    python -m benchmarks.evaluation --rows 1000000

Each side reads the rows in its own format, loads the model, and writes TFMA's artifact. Ours
computes nine metrics with intervals, by three columns. TFMA gets two, with none, by one column.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import BEAM_ARGS
from benchmarks.tables import mixed_table

TRAINING_ROWS = 30_000
SLICE = "text_2"


def train(folder: Path) -> Path:
    pq.write_table(mixed_table(TRAINING_ROWS, seed=1), folder / "train.parquet")
    command = [sys.executable, "-m", "tfx_boost", "run", "--data", folder / "train.parquet"]
    command += ["--label", "label", "--output", folder / "run"]
    command += ["--set", "trainer.n_trees=100", "--set", "trainer.max_depth=6"]
    subprocess.run(command, check=True, capture_output=True)
    return next((folder / "run" / "serving").glob("[0-9]*"))


def write_rows(table: pa.Table, folder: Path) -> None:
    import tensorflow as tf
    from tfx_bsl.coders.example_coder import RecordBatchToExamples

    from tfx_boost.tables.arrays import as_list_batch

    narrow = [
        (it.name, pa.float32() if it.type == pa.float64() else it.type) for it in table.schema
    ]
    table = table.cast(pa.schema(narrow))
    pq.write_table(table, folder / "eval.parquet", row_group_size=65_536)
    with tf.io.TFRecordWriter(str(folder / "eval.tfrecord")) as writer:
        for start in range(0, len(table), 65_536):
            for example in RecordBatchToExamples(as_list_batch(table[start : start + 65_536])):
                writer.write(example)


def ours(model: Path, folder: Path) -> tuple[float, float]:
    from tfx_boost.analysis.evaluation import evaluate
    from tfx_boost.analysis.tfma_layout import write_tfma_layout
    from tfx_boost.config.evaluation import EvaluationSettings
    from tfx_boost.serving.served_model import ServedModel

    start = time.perf_counter()
    batches = pq.ParquetFile(folder / "eval.parquet").iter_batches()
    rows = (pa.Table.from_batches([batch]) for batch in batches)
    evaluation = evaluate(ServedModel.load(model), {}, rows, EvaluationSettings())
    write_tfma_layout(evaluation, folder / "ours")
    return time.perf_counter() - start, evaluation.metrics["auc"]


def stock(model: Path, folder: Path) -> tuple[float, float]:
    import tensorflow_model_analysis as tfma
    from apache_beam.options.pipeline_options import PipelineOptions

    # TFMA's own cross entropy, which spares it the slow wrapper round Keras's.
    metrics = [tfma.MetricConfig(class_name=name) for name in ("AUC", "BinaryCrossEntropy")]
    config = tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(
                signature_name="serving_default", label_key="label", prediction_key="probabilities"
            )
        ],
        slicing_specs=[tfma.SlicingSpec(), tfma.SlicingSpec(feature_keys=[SLICE])],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics, binarize={"class_ids": {"values": [1]}})],
    )
    start = time.perf_counter()
    result = tfma.run_model_analysis(
        tfma.default_eval_shared_model(str(model), eval_config=config),
        config,
        data_location=str(folder / "eval.tfrecord"),
        output_path=str(folder / "stock"),
        pipeline_options=PipelineOptions(BEAM_ARGS),
    )
    seconds = time.perf_counter() - start
    return seconds, result.get_metrics_for_slice(class_id=1)["auc"]["doubleValue"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000, help="eval rows")
    parser.add_argument("--only-ours", action="store_true")
    arguments = parser.parse_args()
    print("| Eval rows | tfx-boost, s | TFMA, s | Ratio | Our AUC | TFMA's AUC |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = train(folder)
        write_rows(mixed_table(arguments.rows), folder)
        seconds, auc = ours(model, folder)
        theirs, their_auc = [float("nan")] * 2 if arguments.only_ours else stock(model, folder)
    print(
        f"| {arguments.rows:,} | {seconds:.2f} | {theirs:.1f} | {theirs / seconds:.0f}x "
        f"| {auc:.4f} | {their_auc:.4f} |"
    )


if __name__ == "__main__":
    main()
