"""How a missing value is written in a dense tensor of each type."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.floats import LARGEST_INTEGER, SMALLEST
from tfx_boost.contract.words import is_int64, numeric_markers

# TensorFlow Transform narrows float64, so whole numbers and codes travel as int64.
MISSING_INTEGER = np.iinfo(np.int64).min
MISSING = {
    tf.float32: np.float32("nan"),
    tf.float64: np.float64("nan"),
    tf.int64: np.int64(MISSING_INTEGER),
    tf.string: b"",
}
DTYPES: dict[ColumnType, tf.DType] = {
    "integer": tf.int64,
    "float": tf.float32,
    "text": tf.string,
    "date": tf.string,
}


def is_missing(values: tf.Tensor) -> tf.Tensor:
    if values.dtype.is_floating:
        return tf.not_equal(values, values)  # On float64, `is_nan` takes nine times as long.
    return tf.equal(values, MISSING[values.dtype])


def blank(values: tf.Tensor, where: tf.Tensor) -> tf.Tensor:
    return tf.where(where, MISSING[values.dtype], values)


def blank_markers(values: tf.Tensor, markers: Sequence[str]) -> tf.Tensor:
    """Make missing the values that the user declared to mean missing."""
    wanted: Sequence[str | float] = [marker for marker in markers if marker]
    if values.dtype != tf.string:
        wanted = [n for n in numeric_markers(markers) if values.dtype.is_floating or is_int64(n)]
    if not wanted:
        return values
    constants = np.array(wanted, values.dtype.as_numpy_dtype)
    return blank(values, tf.reduce_any(tf.equal(values[..., None], constants), axis=-1))


def to_float64(values: tf.Tensor) -> tf.Tensor:
    wide = tf.cast(values, tf.float64)
    if values.dtype == tf.int64:
        return tf.where(is_missing(values), np.float64("nan"), wide)
    return wide


def to_float32(values: tf.Tensor) -> tf.Tensor:
    """As `contract/floats.py` rounds, also on a thread that TensorFlow has not set to flush."""
    rounded = tf.cast(values, tf.float32)
    return tf.where(tf.abs(rounded) < SMALLEST, np.float32(0), rounded)


def to_whole(values: tf.Tensor) -> tf.Tensor:
    """The nearest whole number. Values beyond int64 take its ends, and so keep their order."""
    wide = tf.cast(values, tf.float64)
    return tf.math.rint(tf.clip_by_value(wide, -LARGEST_INTEGER, LARGEST_INTEGER))


def to_integer(values: tf.Tensor) -> tf.Tensor:
    return blank(tf.cast(to_whole(values), tf.int64), is_missing(values))
