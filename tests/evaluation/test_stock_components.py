"""A model and an evaluation from a real run, in the hands of TFX's and TFMA's own tools."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from tests.analysis.models import make_table
from tests.support.beam import BEAM_ARGS
from tests.support.commands import tfx_boost
from tests.support.warm import warm_starts
from tfx_boost.serving.served_model import ServedModel

CONFIG = """
data: {path: train.csv, eval_path: eval/eval.csv}
label: y
weight: weight
trainer: {n_trees: 20, max_depth: 3, learning_rate: 0.3}
evaluation: {slices: [city]}
output: run
"""
# From our names to those of TFMA's metrics, and the options that make them mean the same.
METRICS = {
    "auc": ("AUC", {}),
    "log_loss": ("BinaryCrossentropy", {}),
    "accuracy": ("BinaryAccuracy", {}),
    "precision": ("Precision", {}),
    "recall": ("Recall", {}),
    "calibration": ("Calibration", {}),
}
# TFMA has no average precision, but these two sums bound it.
BOUNDS = {it: ("AUC", {"curve": "PR", "summation_method": it}) for it in ("minoring", "majoring")}


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ours")
    table = make_table(3000, classes=(0, 1)).select(["x", "gap", "city", "weight", "y"])
    (folder / "eval").mkdir()
    table[:2400].to_pandas().to_csv(folder / "train.csv", index=False)
    table[2400:].to_pandas().to_csv(folder / "eval" / "eval.csv", index=False)
    (folder / "config.yaml").write_text(CONFIG)
    with warm_starts():
        finished = tfx_boost("run", folder / "config.yaml", "--json")
    assert finished.returncode == 0, finished.stderr
    run = json.loads(finished.stdout)
    evaluation = next(folder.glob("run/**/Evaluator/evaluation/*"))
    return SimpleNamespace(folder=folder, table=table[2400:], evaluation=str(evaluation), **run)


@pytest.fixture(scope="module")
def stock(ours, tmp_path_factory):
    """The root of a pipeline of stock components, which imports our model."""
    import tensorflow_model_analysis as tfma
    from tfx import v1 as tfx

    root = tmp_path_factory.mktemp("stock")
    metrics = [
        tfma.MetricConfig(class_name=kind, config=json.dumps({"name": name, **options}))
        for name, (kind, options) in (METRICS | BOUNDS).items()
    ]
    metrics[0].threshold.value_threshold.lower_bound.value = 0.4
    config = tfma.EvalConfig(
        model_specs=[
            tfma.ModelSpec(
                signature_name="serving_default",
                label_key="y",
                prediction_key="probabilities",
                example_weight_key="weight",
            )
        ],
        slicing_specs=[tfma.SlicingSpec(), tfma.SlicingSpec(feature_keys=["city"])],
        metrics_specs=[tfma.MetricsSpec(metrics=metrics, binarize={"class_ids": {"values": [1]}})],
    )
    # Given only one split, ExampleGen would cut it in two.
    splits = tfx.proto.Input(splits=[{"name": name, "pattern": "*"} for name in ("eval", "spare")])
    reader = tfx.components.CsvExampleGen(str(ours.folder / "eval"), input_config=splits)
    artifact = next(ours.folder.glob("run/**/Trainer/model/*"))
    importer = tfx.dsl.Importer(str(artifact), tfx.types.standard_artifacts.Model)
    examples, model = reader.outputs["examples"], importer.outputs["result"]
    evaluator = tfx.components.Evaluator(examples, model, eval_config=config)
    blessed = {"model": model, "model_blessing": evaluator.outputs["blessing"]}
    destination = tfx.proto.PushDestination(filesystem={"base_directory": str(root / "serving")})
    only_eval = tfx.proto.DataSpec(example_splits=["eval"])
    pipeline = tfx.dsl.Pipeline(
        pipeline_name="stock",
        pipeline_root=str(root),
        components=[
            reader,
            importer,
            evaluator,
            tfx.components.Pusher(**blessed, push_destination=destination),
            tfx.components.BulkInferrer(examples, **blessed, data_spec=only_eval),
        ],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            str(root / "metadata.db")
        ),
        beam_pipeline_args=BEAM_ARGS,
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    return root


def test_tfma_loads_our_evaluation(ours):
    import tensorflow_model_analysis as tfma

    result = tfma.load_eval_result(ours.evaluation)
    overall = result.get_metrics_for_slice()
    assert overall["example_count"] == {"doubleValue": 600}
    auc = overall["auc"]["boundedValue"]
    assert auc["lowerBound"] < auc["value"] == ours.metrics["auc"] < auc["upperBound"]
    assert tfma.load_validation_result(ours.evaluation).validation_ok


def test_the_stock_evaluator_finds_our_numbers_overall_and_by_slice(ours, stock):
    import tensorflow_model_analysis as tfma

    found = tfma.load_eval_result(ours.evaluation)
    expected = tfma.load_eval_result(str(next(stock.glob("Evaluator/evaluation/*"))))
    assert sorted(found.get_slice_names()) == sorted(expected.get_slice_names())
    assert len(found.get_slice_names()) == 4
    probabilities = ServedModel.load(ours.model).predict(ours.table)["probabilities"]
    frame = ours.table.to_pandas().assign(p=probabilities[:, 1])
    for key in found.get_slice_names():
        scores = found.get_metrics_for_slice(key)
        value = {name: scores[name]["boundedValue"]["value"] for name in [*METRICS, "pr_auc"]}
        scores = expected.get_metrics_for_slice(key, class_id=1)
        theirs = {name: score["doubleValue"] for name, score in scores.items()}
        # Its sums leave out the curve's first step, where precision starts from 0 / 0.
        rows = frame[frame.city == key[0][1]] if key else frame
        positive = rows.weight * rows.y
        first_step = positive[rows.p > rows.p.max() - 1e-4].sum() / positive.sum()
        assert value["pr_auc"] - theirs["minoring"] >= -1e-3
        assert value["pr_auc"] - theirs["majoring"] <= first_step + 1e-3
        for name in METRICS:
            tolerance = 1e-3 if name == "auc" else 1e-5  # TFMA bins the scores for its areas.
            assert value[name] == pytest.approx(theirs[name], abs=tolerance), (key, name)


def test_the_stock_pusher_pushes_a_model_that_we_can_open(ours, stock):
    pushed, served = ServedModel.load(stock / "serving"), ServedModel.load(ours.model)
    np.testing.assert_array_equal(pushed.margins(ours.table), served.margins(ours.table))


def test_the_stock_bulk_inferrer_gives_our_predictions(ours, stock):
    import tensorflow as tf
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    files = [str(path) for path in stock.glob("BulkInferrer/inference_result/*/*.gz")]
    margins = {}
    for record in tf.data.TFRecordDataset(files, "GZIP").as_numpy_iterator():
        log = PredictionLog.FromString(record).predict_log
        example = tf.train.Example.FromString(log.request.inputs["examples"].string_val[0])
        x = example.features.feature["x"].float_list.value[0]
        margins[x] = tf.make_ndarray(log.response.outputs["margin"]).item()
    expected = ServedModel.load(ours.model).margins(ours.table)[:, 0]
    np.testing.assert_allclose(
        [margins[x] for x in ours.table["x"].to_pylist()], expected, atol=1e-9
    )
