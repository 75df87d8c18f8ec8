"""How a SavedModel holds the arrays that describe its trees, and looks values up in them."""

import copy
from typing import TypeVar

import tensorflow as tf
from numpy.typing import NDArray

Holder = TypeVar("Holder")

_MOST_BYTES_IN_THE_GRAPH = 1 << 18


def stored(values: NDArray) -> tf.Tensor | tf.Variable:
    """A large one goes into the checkpoint: each pass of the graph's optimiser copies constants."""
    if values.nbytes <= _MOST_BYTES_IN_THE_GRAPH:
        return tf.constant(values)
    return tf.Variable(values, trainable=False)


def with_tables_read(holder: Holder) -> Holder:
    """A copy with tensors for its variables. A loop that reads one runs a turn at a time."""
    found = copy.copy(holder)
    for name, value in vars(holder).items():
        if isinstance(value, tf.Variable):
            setattr(found, name, tf.convert_to_tensor(value))
    return found


def look_up(table: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`tf.gather`, at two thirds of its cost for single numbers."""
    return tf.gather_nd(table, tf.expand_dims(index, -1))
