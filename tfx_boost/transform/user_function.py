"""The user's own `preprocessing_fn`: what it is given, and what its outputs mean."""

from pathlib import Path

import tensorflow as tf
import tensorflow_transform as tft
from tensorflow_transform import inspect_preprocessing_fn

from tfx_boost.config.section import import_function
from tfx_boost.errors import ConfigError
from tfx_boost.transform.missing import DTYPES, blank_markers, to_float64
from tfx_boost.transform.plan import USER_PREFIX, FeaturePlan, UserOutput


def user_features(plan: FeaturePlan, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Call the function on columns of shape (rows, 1): float32 with NaN, or strings with ""."""
    path = plan.settings.preprocessing_fn
    if path is None:
        return {}
    columns = {}
    for name, values in inputs.items():
        values = blank_markers(values[:, None], plan.markers.get(name, []))
        is_text = values.dtype == tf.string
        columns[name] = values if is_text else tf.cast(to_float64(values), tf.float32)
    try:
        outputs = import_function(path)(columns)
    except KeyError as error:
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


def describe_outputs(plan: FeaturePlan, graph_folder: Path) -> list[UserOutput]:
    """Each output's width and categories, by the analyzed graph, and the columns that it reads."""
    specs = {name: tf.io.FixedLenFeature([], DTYPES[kind]) for name, kind in plan.inputs.items()}

    def sources(key: str) -> list[str]:
        read = inspect_preprocessing_fn.get_transform_input_columns(
            lambda inputs: {key: user_features(plan, inputs)[key]}, specs
        )
        return [name for name in plan.inputs if name in read]

    schema = tft.TFTransformOutput(str(graph_folder)).transformed_metadata.schema
    return [
        UserOutput(
            name=feature.name.removeprefix(USER_PREFIX),
            sources=sources(feature.name),
            width=tf.TensorShape([dim.size for dim in feature.shape.dim]).num_elements(),
            n_categories=feature.int_domain.max + 1 if feature.int_domain.is_categorical else 0,
        )
        for feature in schema.feature
        if feature.name.startswith(USER_PREFIX)
    ]
