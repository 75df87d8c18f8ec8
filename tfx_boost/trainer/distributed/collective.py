"""Sums its parent's integers over the hosts of TF_CONFIG, with tf.distribute.

It is a process of its own because a strategy must be made before any other TensorFlow operation,
and because TensorFlow may abort when it loses a peer.
"""

import os
import select
import threading
from multiprocessing.connection import Connection

import numpy as np
import tensorflow as tf

from tfx_boost.runtime.processes import parent_connection, receive, send


def relay(parent: Connection) -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()

    def all_reduce(values: tf.Tensor) -> tf.Tensor:
        placed = tf.identity(values)  # A function's argument is on no device.
        return tf.distribute.get_replica_context().all_reduce(tf.distribute.ReduceOp.SUM, placed)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.int64)], autograph=False)
    def total(values: tf.Tensor) -> tf.Tensor:
        return strategy.run(all_reduce, args=(values,))

    while True:
        values = receive(parent)
        send(parent, total(values).numpy() if len(values) else np.empty(0, np.int64))


def exit_with(parent: Connection) -> None:
    """A collective cannot be interrupted, and would outlive a parent that is killed during it."""
    watch = select.poll()
    watch.register(parent.fileno(), select.POLLHUP)
    watch.poll()
    os._exit(0)


if __name__ == "__main__":
    connection = parent_connection()
    threading.Thread(target=exit_with, args=(connection,), daemon=True).start()
    relay(connection)
