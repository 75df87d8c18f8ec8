"""Serialized tf.Examples to raw columns, in standard TensorFlow ops."""

from collections.abc import Collection

import tensorflow as tf

from tfx_boost.config.data import ColumnType
from tfx_boost.export.request_text import literal
from tfx_boost.transform.blocks import Blocks, names_by_type, stack, unstack
from tfx_boost.transform.missing import DTYPES, MISSING, blank, to_float64


def parse_examples(
    examples: tf.Tensor, inputs: dict[str, ColumnType], either_number: Collection[str] = ()
) -> Blocks:
    """An absent feature and an empty list mean missing."""
    fixed = {name: kind for name, kind in inputs.items() if name not in either_number}
    blocks = _parse(examples, fixed) if fixed else {}
    if len(fixed) < len(inputs):
        columns = unstack(blocks, fixed)
        columns |= {name: _parse_either(examples, name) for name in inputs if name not in fixed}
        blocks = stack(columns, inputs)
    return blocks


def _parse_either(examples: tf.Tensor, name: str) -> tf.Tensor:
    """The parser takes one type for a feature, so each type gets only the Examples that have it."""
    length = len(name.encode())
    size = rf"\x{length:02x}" if length < 128 else r"\C{2,3}"
    # On the wire: the key with its length, the value's length, and the tag of a float_list.
    has_floats = tf.strings.regex_full_match(
        examples, rf"\C*\x0a{size}{literal(name)}\x12\C\x12\C*"
    )
    floats = _parse(tf.where(has_floats, examples, ""), {name: "float"})["float"]
    integers = _parse(tf.where(has_floats, "", examples), {name: "integer"})["integer"]
    return tf.where(has_floats, floats[0], integers[0])


def _parse(examples: tf.Tensor, inputs: dict[str, ColumnType]) -> Blocks:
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
            dense = tf.gather(values, starts * lengths)
        if kind == "integer":  # A request may hold the very number that stands for missing.
            dense = blank(tf.cast(dense, tf.float64), tf.equal(lengths, 0))
        blocks[kind] = to_float64(dense) if kind == "float" else dense
    return blocks
