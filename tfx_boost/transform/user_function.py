"""The user's own `preprocessing_fn`: what it is given, and what its outputs mean."""

import functools
import itertools
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import apache_beam as beam
import pyarrow as pa
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from tensorflow_metadata.proto.v0.schema_pb2 import TensorRepresentation
from tensorflow_transform import graph_tools, impl_helper, inspect_preprocessing_fn
from tfx_bsl.tfxio import tensor_adapter

from tfx_boost.config.section import import_function
from tfx_boost.errors import ConfigError
from tfx_boost.examples.parts import Place
from tfx_boost.sharding.workers import LOCAL_RUNNER
from tfx_boost.transform.blocks import stack
from tfx_boost.transform.missing import DTYPES, MISSING, blank_markers, to_float64
from tfx_boost.transform.plan import USER_PREFIX, FeaturePlan, UserOutput
from tfx_boost.transform.preprocessing import preprocess_stored

_LIST_TYPES = {
    tf.float32: pa.large_list(pa.float32()),
    tf.int64: pa.large_list(pa.int64()),
    tf.string: pa.large_list(pa.large_binary()),
}


class _NoColumnError(KeyError):
    pass


class _Columns(dict[str, tf.Tensor]):
    """Tells a column that is not there from the function's other KeyErrors."""

    def __missing__(self, name: str) -> tf.Tensor:
        raise _NoColumnError(name)

    def copy(self) -> "_Columns":
        return _Columns(self)


def analyze(
    plan: FeaturePlan,
    representations: dict[str, TensorRepresentation],
    folder: Path,
    parts: Sequence[Place],
    read_part: Callable[[Place, list[str]], Iterable[pa.RecordBatch]],
    beam_args: Sequence[str],
) -> None:
    """Run the function's analyzers on Beam, and write the graph with what they found."""
    schema = pa.schema({name: _LIST_TYPES[DTYPES[kind]] for name, kind in plan.inputs.items()})
    adapter = tensor_adapter.TensorAdapterConfig(schema, representations)
    folder.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        beam.Pipeline(argv=list(beam_args) or [f"--runner={LOCAL_RUNNER}"]) as pipeline,
        tft_beam.Context(temp_dir=scratch),
    ):
        # A lambda, because Beam would check `read_part`'s annotations and cannot read them all.
        read = beam.FlatMap(lambda part, names: read_part(part, names), schema.names)
        rows = pipeline | beam.Create(parts) | read
        graph = (rows, adapter) | tft_beam.AnalyzeDataset(functools.partial(_all_features, plan))
        _ = graph | tft_beam.WriteTransformFn(str(folder))


def _all_features(plan: FeaturePlan, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    features = preprocess_stored(plan, stack(inputs, plan.inputs), tft.make_and_track_object)
    return features | user_features(plan, inputs)


def user_features(plan: FeaturePlan, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Call the function on columns of shape (rows, 1): float32 with NaN, or strings with ""."""
    path = plan.settings.preprocessing_fn
    assert path is not None
    # The function may look up a column that it then makes nothing of.
    shape = tf.shape(next(iter(inputs.values())))
    unread = {name: tf.fill(shape, MISSING[DTYPES[kind]]) for name, kind in plan.left_out.items()}
    columns = _Columns()
    for name, values in (inputs | unread).items():
        values = blank_markers(values[:, None], plan.markers.get(name, []))
        is_text = values.dtype == tf.string
        columns[name] = values if is_text else tf.cast(to_float64(values), tf.float32)
    try:
        outputs = import_function(path)(columns)
    except _NoColumnError as error:
        raise ConfigError(
            f"{path} reads {error}, which is not a feature's column. It is given neither the "
            "label, weight, exposure and group, nor excluded columns."
        ) from error
    for name, values in outputs.items():
        if not isinstance(values, tf.Tensor) or values.dtype not in (tf.float32, tf.int64):
            raise ConfigError(
                f"{path}: output {name!r} must be a dense float32 or int64 tensor. For text, "
                "return tft.compute_and_apply_vocabulary(text)."
            )
    return {USER_PREFIX + name: values for name, values in outputs.items()}


def trace_sources(plan: FeaturePlan) -> tuple[FeaturePlan, dict[str, list[str]]]:
    """The plan without the inputs that nothing reads, and the inputs of each of the outputs."""
    function = functools.partial(user_features, plan)
    specs = {name: tf.TensorSpec([None], DTYPES[kind]) for name, kind in plan.inputs.items()}
    graph, inputs, outputs = impl_helper.trace_preprocessing_function(function, specs, False)
    # A function's outputs are identities that wait for all of its stateful ops, whatever they read.
    sources = {
        key: list(graph_tools.get_dependent_inputs(graph, inputs, {key: output.op.inputs[0]}))
        for key, output in outputs.items()
    }
    needed = {
        *plan.settings.declared,
        *itertools.chain(*sources.values()),
        *inspect_preprocessing_fn.get_analyze_input_columns(function, specs),
    }
    narrowed = {
        "inputs": {name: kind for name, kind in plan.inputs.items() if name in needed},
        "left_out": {name: kind for name, kind in plan.inputs.items() if name not in needed},
        "missing_shares": {name: plan.missing_shares[name] for name in sorted(needed)},
    }
    return plan.model_copy(update=narrowed), sources


def describe_outputs(graph_folder: Path, sources: dict[str, list[str]]) -> list[UserOutput]:
    """Each output's width and categories, which are known only once the analyzers have run."""
    schema = tft.TFTransformOutput(str(graph_folder)).transformed_metadata.schema
    return [
        UserOutput(
            name=feature.name.removeprefix(USER_PREFIX),
            sources=sorted(sources[feature.name]),
            width=tf.TensorShape([dim.size for dim in feature.shape.dim]).num_elements(),
            n_categories=feature.int_domain.max + 1 if feature.int_domain.is_categorical else 0,
        )
        for feature in schema.feature
        if feature.name.startswith(USER_PREFIX)
    ]
