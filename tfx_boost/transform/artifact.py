"""Writes a FeaturePlan as TensorFlow Transform's standard TransformGraph."""

import functools
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_transform import impl_helper
from tensorflow_transform.tf_metadata import metadata_io
from tfx_bsl.tfxio import tensor_adapter, tensor_representation_util

from tfx_boost.examples.parts import Place
from tfx_boost.transform.blocks import stack
from tfx_boost.transform.missing import DTYPES, MISSING
from tfx_boost.transform.plan import PLAN_NAME, FeaturePlan
from tfx_boost.transform.preprocessing import preprocess
from tfx_boost.transform.user_function import describe_outputs, trace_sources, user_features

# Beam's default runner would download a binary.
LOCAL_BEAM_ARGS = ("--runner=apache_beam.runners.portability.fn_api_runner.FnApiRunner",)

_LIST_TYPES = {
    tf.float32: pa.large_list(pa.float32()),
    tf.int64: pa.large_list(pa.int64()),
    tf.string: pa.large_list(pa.large_binary()),
}


def write_transform(
    plan: FeaturePlan,
    folder: Path,
    parts: Sequence[Place],
    read_part: Callable[[Place, list[str]], Iterable[pa.RecordBatch]],
    beam_args: Sequence[str] = (),
) -> FeaturePlan:
    """Write the graph and the plan.

    Beam runs only for the user's own analyzers, over the `parts` of the training Examples.
    """
    sources: dict[str, list[str]] = {}
    if plan.settings.preprocessing_fn:
        plan, sources = trace_sources(plan)
    dtypes = {name: DTYPES[kind] for name, kind in plan.inputs.items()}
    specs = {name: tf.io.FixedLenFeature([], dtype) for name, dtype in dtypes.items()}
    metadata = tft.DatasetMetadata.from_feature_spec(specs)
    representations = _dense_with_defaults(dtypes)
    tensor_representation_util.SetTensorRepresentationsInSchema(metadata.schema, representations)
    metadata_io.write_metadata(metadata, str(folder / tft.TFTransformOutput.RAW_METADATA_DIR))

    preprocessing_fn = functools.partial(_preprocessing_fn, plan)
    if plan.settings.preprocessing_fn is None:
        tensors = {name: tf.TensorSpec([None], dtype) for name, dtype in dtypes.items()}
        impl_helper.analyze_in_place(preprocessing_fn, False, specs, tensors, str(folder))
    else:
        schema = pa.schema({name: _LIST_TYPES[dtype] for name, dtype in dtypes.items()})
        adapter = tensor_adapter.TensorAdapterConfig(schema, representations)
        with (
            tempfile.TemporaryDirectory(dir=folder) as scratch,
            beam.Pipeline(argv=list(beam_args or LOCAL_BEAM_ARGS)) as pipeline,
            tft_beam.Context(temp_dir=scratch),
        ):
            # A lambda, because Beam would check `read_part`'s annotations and cannot read them all.
            read = beam.FlatMap(lambda part, names: read_part(part, names), schema.names)
            rows = pipeline | beam.Create(parts) | read
            graph = (rows, adapter) | tft_beam.AnalyzeDataset(preprocessing_fn)
            _ = graph | tft_beam.WriteTransformFn(str(folder))
        plan = plan.model_copy(update={"user_outputs": describe_outputs(folder, sources)})
    (folder / PLAN_NAME).write_text(plan.model_dump_json(), encoding="utf-8")
    return plan


def _preprocessing_fn(plan: FeaturePlan, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    features = preprocess(plan, stack(inputs, plan.inputs), tft.make_and_track_object)
    return features | user_features(plan, inputs)


def _dense_with_defaults(dtypes: dict[str, tf.DType]) -> dict[str, schema_pb2.TensorRepresentation]:
    fields = {tf.float32: "float_value", tf.int64: "int_value", tf.string: "bytes_value"}
    return {
        name: schema_pb2.TensorRepresentation(
            dense_tensor={
                "column_name": name,
                "shape": {},
                "default_value": {fields[dtype]: MISSING[dtype]},
            }
        )
        for name, dtype in dtypes.items()
    }
