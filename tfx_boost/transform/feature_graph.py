"""The graph that turns blocks of raw columns into the feature matrix."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.transform.blocks import Blocks, names_by_type, raw_dtype, table_blocks, unstack
from tfx_boost.transform.missing import blank, to_float32, to_float64, to_integer
from tfx_boost.transform.plan import USER_PREFIX, FeaturePlan, read_plan
from tfx_boost.transform.preprocessing import preprocess


class FeatureGraph(tf.Module):
    """The one graph that training, evaluation, explanation and serving all use."""

    def __init__(self, transform_graph: Path) -> None:
        super().__init__()
        plan = read_plan(transform_graph)
        self.tables: list[tf.lookup.StaticHashTable] = []
        if plan.user_outputs:
            # Only TensorFlow Transform's graph holds what the user's analyzers found. It is loaded
            # directly, because its Keras layer takes seconds to build.
            self.analyzed = tf.saved_model.load(str(transform_graph / "transform_fn"))

        def of_blocks(raw: Blocks) -> tf.Tensor:
            blocks = {kind: _narrowed(kind, block) for kind, block in raw.items()}
            if plan.user_outputs:
                return _assemble(plan, self.analyzed.transform_fn(unstack(blocks, plan.inputs)))
            return _assemble(plan, preprocess(plan, blocks, self._keep))

        specs = {
            kind: tf.TensorSpec([None, len(names)], raw_dtype(kind))
            for kind, names in names_by_type(plan.inputs).items()
        }
        self.of_blocks = tf.function(of_blocks, input_signature=[specs], autograph=False)

    def _keep(self, make: Callable[[], tf.lookup.StaticHashTable]) -> tf.lookup.StaticHashTable:
        with tf.init_scope():
            self.tables.append(make())
        return self.tables[-1]


def table_transform(
    of_blocks: Callable[[Blocks], tf.Tensor], inputs: dict[str, ColumnType]
) -> Callable[[pa.Table], NDArray[np.float64]]:
    """A FeatureGraph's function, built or loaded from a model, as a function of a table."""
    return lambda table: of_blocks(table_blocks(table, inputs)).numpy()


def _narrowed(kind: ColumnType, block: tf.Tensor) -> tf.Tensor:
    """As Examples hold it."""
    if kind == "integer":
        return to_integer(block)
    return to_float32(block) if kind == "float" else block


def _assemble(plan: FeaturePlan, outputs: dict[str, tf.Tensor]) -> tf.Tensor:
    parts = [outputs[key] for key in ("floats", "integers") if key in outputs]
    for output in plan.user_outputs:
        values = tf.reshape(outputs[USER_PREFIX + output.name], [-1, output.width])
        # TensorFlow Transform gives -1 for a value that is not in the vocabulary.
        parts.append(blank(values, values < 0) if output.n_categories else values)
    return tf.concat([to_float64(part) for part in parts], axis=1)
