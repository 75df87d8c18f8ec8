"""Serialized tf.Examples to raw columns, in standard TensorFlow ops."""

import tensorflow as tf

from tfx_boost.config.data import ColumnType
from tfx_boost.transform.blocks import Blocks, names_by_type
from tfx_boost.transform.missing import DTYPES, MISSING, to_float64


def parse_examples(examples: tf.Tensor, inputs: dict[str, ColumnType]) -> Blocks:
    """One value per row. An absent feature and an empty list both mean missing."""
    parsed = tf.raw_ops.ParseExampleV2(
        serialized=examples,
        names=[],
        sparse_keys=[],
        dense_keys=[],
        ragged_keys=list(inputs),
        dense_defaults=[],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[DTYPES[kind] for kind in inputs.values()],
        ragged_split_types=[tf.int64] * len(inputs),
        dense_shapes=[],
    )
    values_of = dict(zip(inputs, parsed.ragged_values, strict=True))
    splits_of = dict(zip(inputs, parsed.ragged_row_splits, strict=True))
    blocks = {}
    for kind, names in names_by_type(inputs).items():
        # The columns' values follow one missing value, which rows without a value point at.
        values = tf.concat([[MISSING[DTYPES[kind]]], *(values_of[name] for name in names)], 0)
        splits = tf.stack([splits_of[name] for name in names])
        lengths = splits[:, 1:] - splits[:, :-1]
        starts = 1 + tf.cumsum(splits[:, -1:], exclusive=True) + splits[:, :-1]
        single = tf.Assert(tf.reduce_all(lengths <= 1), ["A feature holds more than one value."])
        with tf.control_dependencies([single]):
            dense = tf.gather(values, tf.transpose(starts * lengths))
        blocks[kind] = dense if dense.dtype == tf.string else to_float64(dense)
    return blocks
