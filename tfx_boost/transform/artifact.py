"""Writes a FeaturePlan as TensorFlow Transform's standard TransformGraph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from tfx_boost.examples.parts import Place
from tfx_boost.transform.blocks import names_by_type
from tfx_boost.transform.column_inputs import ColumnInputs, saving
from tfx_boost.transform.missing import DTYPES, MISSING
from tfx_boost.transform.plan import PLAN_NAME, FeaturePlan
from tfx_boost.transform.preprocessing import TableKeeper, preprocess_stored

_TYPES = {tf.float32: schema_pb2.FLOAT, tf.int64: schema_pb2.INT, tf.string: schema_pb2.BYTES}
_DEFAULT_FIELDS = {tf.float32: "float_value", tf.int64: "int_value", tf.string: "bytes_value"}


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
    if plan.settings.preprocessing_fn:
        # Beam and TensorFlow Transform take most of a second to import.
        from tfx_boost.transform import user_function

        plan, sources = user_function.trace_sources(plan)
        user_function.analyze(plan, _representations(plan), folder, parts, read_part, beam_args)
        outputs = user_function.describe_outputs(folder, sources)
        plan = plan.model_copy(update={"user_outputs": outputs})
    else:
        _write_graph(plan, folder)

    raw = _schema({name: (DTYPES[kind], []) for name, kind in plan.inputs.items()})
    group = schema_pb2.TensorRepresentationGroup(tensor_representation=_representations(plan))
    raw.tensor_representation_group[""].CopyFrom(group)
    _write_schema(raw, folder / "metadata")
    (folder / PLAN_NAME).write_text(plan.model_dump_json(), encoding="utf-8")
    return plan


def _write_graph(plan: FeaturePlan, folder: Path) -> None:
    """As TensorFlow Transform lays it out. Its own writer takes milliseconds for each input."""
    module, stacks = TableKeeper(), names_by_type(plan.inputs)
    specs = {
        kind: tf.TensorSpec([len(it), None], DTYPES[kind], kind) for kind, it in stacks.items()
    }
    function = tf.function(
        lambda inputs: preprocess_stored(plan, inputs, module.keep), autograph=False
    )
    module.transform_fn = function.get_concrete_function(specs)
    dtypes = {name: DTYPES[kind] for name, kind in plan.inputs.items()}
    with saving(module, folder / "transform_fn") as saved:
        ColumnInputs(saved, dtypes, stacks).give_to_function("transform_fn")
    outputs = module.transform_fn.structured_outputs
    schema = _schema({name: (it.dtype, it.shape[1:]) for name, it in outputs.items()})
    _write_schema(schema, folder / "transformed_metadata")


def _schema(tensors: Mapping[str, tuple[tf.DType, Sequence[int]]]) -> schema_pb2.Schema:
    """Of dense features with these types and shapes."""
    schema = schema_pb2.Schema()
    for name, (dtype, shape) in sorted(tensors.items()):
        dimensions = {"dim": [{"size": size} for size in shape]}
        schema.feature.add(
            name=name, type=_TYPES[dtype], presence={"min_fraction": 1}, shape=dimensions
        )
    return schema


def _representations(plan: FeaturePlan) -> dict[str, schema_pb2.TensorRepresentation]:
    """Each input is dense, and a gap in it takes the missing value of its type."""
    return {
        name: schema_pb2.TensorRepresentation(
            dense_tensor={
                "column_name": name,
                "shape": {},
                "default_value": {_DEFAULT_FIELDS[DTYPES[kind]]: MISSING[DTYPES[kind]]},
            }
        )
        for name, kind in plan.inputs.items()
    }


def _write_schema(schema: schema_pb2.Schema, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "schema.pbtxt").write_text(text_format.MessageToString(schema), encoding="utf-8")
