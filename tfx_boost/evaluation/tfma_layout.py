"""Writes an Evaluation as TFMA would, so that `tfma.load_eval_result` and its views read it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import json_format
from tensorflow_model_analysis.proto import config_pb2, metrics_for_slice_pb2, validation_result_pb2
from tensorflow_model_analysis.version import VERSION

from tfx_boost.evaluation.results import Evaluation, Score


def write_tfma_layout(
    evaluation: Evaluation, out: Path, *, model_location: str, data_location: str
) -> None:
    out.mkdir(parents=True, exist_ok=True)
    overall = _metrics({}, evaluation.rows, evaluation.scores, evaluation.weighted)
    for comparison in evaluation.comparisons:
        if comparison.baseline == "serving":
            for name, difference in comparison.differences.items():
                _add(overall, name, difference.change, evaluation.weighted).key.is_diff = True
    sliced = [_metrics(it.key, it.rows, it.scores, evaluation.weighted) for it in evaluation.slices]
    _write_records(out / "metrics-00000-of-00001.tfrecord", [overall, *sliced])

    validation = validation_result_pb2.ValidationResult(validation_ok=evaluation.blessed)
    for check in evaluation.checks:
        if check.status == "failed":
            failure = {"metric_key": {"name": check.metric}, "message": check.message}
            validation.metric_validations_per_slice.add(
                slice_key=_slice_key(check.slice_key), failures=[failure]
            )
    _write_records(out / "validations.tfrecord", [validation])

    slicings = dict.fromkeys([(), *(tuple(part.key) for part in evaluation.slices)])
    run = config_pb2.EvalRun(
        eval_config={"slicing_specs": [{"feature_keys": columns} for columns in slicings]},
        version=VERSION,
        data_location=data_location,
        model_locations={"": model_location},
    )
    (out / "eval_config.json").write_text(json_format.MessageToJson(run), encoding="utf-8")


def _metrics(key: Mapping[str, str], rows: int, scores: Mapping[str, Score], weighted: bool) -> Any:
    record = metrics_for_slice_pb2.MetricsForSlice(slice_key=_slice_key(key))
    _add(record, "example_count", Score(value=rows), weighted=False)
    for name, score in scores.items():
        _add(record, name, score, weighted)
    return record


def _add(record: Any, name: str, score: Score, weighted: bool) -> Any:
    entry = record.metric_keys_and_values.add()
    entry.key.name = name
    entry.key.example_weighted.value = weighted
    entry.value.double_value.value = score.value
    if score.low is not None:
        entry.confidence_interval.lower_bound.double_value.value = score.low
        entry.confidence_interval.upper_bound.double_value.value = score.high
    return entry


def _slice_key(key: Mapping[str, str]) -> Any:
    return metrics_for_slice_pb2.SliceKey(
        single_slice_keys=[
            {"column": column, "bytes_value": value.encode()} for column, value in key.items()
        ]
    )


def _write_records(path: Path, records: Iterable[Any]) -> None:
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record.SerializeToString())
