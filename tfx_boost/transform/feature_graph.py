"""The graph that turns blocks of raw columns into the feature matrix."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.transform.blocks import Blocks, block_specs, table_blocks, unstack
from tfx_boost.transform.missing import blank, to_float32, to_float64, to_integer
from tfx_boost.transform.plan import USER_PREFIX, FeaturePlan, read_plan
from tfx_boost.transform.preprocessing import Clean, TableKeeper, preprocess


class FeatureGraph:
    """The graph that is served. With a `preprocessing_fn`, all other steps use it too."""

    def __init__(self, transform_graph: Path) -> None:
        plan, self._analyzed = read_plan(transform_graph), None
        if plan.user_outputs:
            # Only TensorFlow Transform's graph holds what the user's analyzers found. It is loaded
            # directly, because its Keras layer takes seconds to build.
            self._analyzed = tf.saved_model.load(str(transform_graph / "transform_fn"))
        self.whole = self.module(plan)

    def of_blocks(self, blocks: Blocks) -> tf.Tensor:
        """Shape (rows, features)."""
        return tf.transpose(self.whole.features(blocks))

    def module(self, plan: FeaturePlan, clean: Clean | None = None) -> tf.Module:
        """For its plan or a part of it. The function `features` gives shape (features, rows)."""
        module = TableKeeper()
        module.analyzed = self._analyzed

        def features(blocks: Blocks) -> tf.Tensor:
            if not plan.user_outputs:
                return preprocess(plan, blocks, module.keep, clean)
            stored = {kind: _as_stored(kind, block, clean) for kind, block in blocks.items()}
            return _assemble(plan, module.analyzed.transform_fn(unstack(stored, plan.inputs)))

        module.features = tf.function(features, [block_specs(plan.inputs)], autograph=False)
        return module


def table_transform(
    of_blocks: Callable[[Blocks], tf.Tensor], inputs: dict[str, ColumnType]
) -> Callable[[pa.Table], NDArray[np.float64]]:
    """A FeatureGraph's function, built or loaded from a model, as a function of a table."""
    return lambda table: of_blocks(table_blocks(table, inputs)).numpy()


def _as_stored(kind: ColumnType, block: tf.Tensor, clean: Clean | None) -> tf.Tensor:
    """As Examples hold it."""
    if kind == "integer":
        return to_integer(block)
    if kind == "float":
        return to_float32(block)
    return clean(block) if clean and kind == "text" else block


def _assemble(plan: FeaturePlan, outputs: dict[str, tf.Tensor]) -> tf.Tensor:
    parts = [outputs[key] for key in ("floats", "integers") if key in outputs]
    for output in plan.user_outputs:
        values = tf.reshape(outputs[USER_PREFIX + output.name], [-1, output.width])
        # TensorFlow Transform gives -1 for a value that is not in the vocabulary.
        parts.append(blank(values, values < 0) if output.n_categories else values)
    return tf.transpose(tf.concat([to_float64(part) for part in parts], axis=1))
