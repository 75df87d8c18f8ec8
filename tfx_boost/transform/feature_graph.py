"""Applies a written TransformGraph: raw columns in, the feature matrix out."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.errors import DataError
from tfx_boost.transform.missing import DTYPES, blank, to_float64, to_integer
from tfx_boost.transform.plan import USER_PREFIX, FeaturePlan, read_plan


class FeatureGraph(tf.Module):
    """The one graph that training, evaluation, explanation and serving all use."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        plan = read_plan(folder)
        # Loaded directly, because TensorFlow Transform's own Keras layer takes seconds to build.
        self.transform = tf.saved_model.load(str(folder / "transform_fn"))

        def matrix(columns: list[tf.Tensor]) -> tf.Tensor:
            return _assemble(plan, self.transform.transform_fn(_typed(plan, columns)))

        specs = [tf.TensorSpec([None], raw_dtype(kind)) for kind in plan.inputs.values()]
        self.matrix = tf.function(matrix, input_signature=[specs], autograph=False)


def raw_dtype(kind: ColumnType) -> tf.DType:
    """What callers give: numbers as float64 with NaN for missing, the rest as strings."""
    return tf.float64 if kind in ("integer", "float") else tf.string


def _typed(plan: FeaturePlan, columns: list[tf.Tensor]) -> dict[str, tf.Tensor]:
    typed = dict(zip(plan.inputs, columns, strict=True))
    for kind, convert in (("integer", to_integer), ("float", lambda x: tf.cast(x, tf.float32))):
        if names := [name for name in typed if plan.inputs[name] == kind]:
            converted = convert(tf.stack([typed[name] for name in names]))
            typed.update(zip(names, tf.unstack(converted, len(names)), strict=True))
    return typed


def _assemble(plan: FeaturePlan, outputs: dict[str, tf.Tensor]) -> tf.Tensor:
    blocks = [outputs[key] for key in ("floats", "integers") if key in outputs]
    for output in plan.user_outputs:
        values = tf.reshape(outputs[USER_PREFIX + output.name], [-1, output.width])
        # TensorFlow Transform gives -1 for a value that is not in the vocabulary.
        blocks.append(blank(values, values < 0) if output.n_categories else values)
    return tf.concat([to_float64(block) for block in blocks], axis=1)


def table_transform(
    graph: FeatureGraph, inputs: dict[str, ColumnType]
) -> Callable[[pa.Table], NDArray[np.float64]]:
    """A FeatureGraph, built or loaded from an exported model, as a function of a table."""

    def transform(table: pa.Table) -> NDArray[np.float64]:
        return graph.matrix(list(raw_tensors(table, inputs).values())).numpy()

    return transform


def raw_tensors(table: pa.Table, inputs: dict[str, ColumnType]) -> dict[str, tf.Tensor]:
    if absent := set(inputs).difference(table.column_names):
        raise DataError(f"The model needs columns that the data lacks: {sorted(absent)}.")
    return {name: _tensor(name, table[name], kind) for name, kind in inputs.items()}


def _tensor(name: str, column: pa.ChunkedArray, kind: ColumnType) -> tf.Tensor:
    if DTYPES[kind] != tf.string:
        try:
            return tf.constant(column.cast(pa.float64(), safe=False).to_numpy())
        except pa.ArrowInvalid as error:
            raise DataError(f"The model needs numbers in {name!r}: {error}") from error
    # Through the distinct values, so that no Python object is made per row.
    encoded = column.cast(pa.string()).dictionary_encode().combine_chunks()
    words = tf.constant([*encoded.dictionary.to_pylist(), ""], tf.string)
    return tf.gather(words, encoded.indices.fill_null(len(encoded.dictionary)).to_numpy())
