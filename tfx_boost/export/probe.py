"""Scores rows as TF Serving would, in a process that imports nothing of ours, TFX or its libraries.

It imports TensorFlow, then answers pickled requests until its parent closes the socket.
"""

import gc
import importlib
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection


def answer(message: bytes) -> bytes:
    import tensorflow as tf

    folder, feeds = pickle.loads(message)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], folder)

        def call(name: str) -> dict:
            signature = signatures.signature_def[name]
            return session.run(
                {key: tensor.name for key, tensor in signature.outputs.items()},
                {signature.inputs[key].name: values for key, values in feeds[name].items()},
            )

        # A first call optimises the graph, which takes seconds for a large model.
        with ThreadPoolExecutor() as pool:
            response = dict(zip(feeds, pool.map(call, feeds), strict=True))
    return pickle.dumps(response)


if __name__ == "__main__":
    gc.disable()
    sys.modules["keras"] = None  # type: ignore[assignment]  # Slow to import, and optional.
    importlib.import_module("tensorflow")
    parent = Connection(int(sys.argv[1]))
    while True:
        parent.send_bytes(answer(parent.recv_bytes()))
