"""Keeps TensorFlow off the GPUs.

Look-ups gain nothing there, features could round otherwise than in serving, and TensorFlow would
claim all of the memory that the trees need.
"""

import contextlib


def hide_gpus() -> None:
    """From TensorFlow alone, for the rest of this process."""
    import tensorflow as tf

    with contextlib.suppress(RuntimeError):  # The caller's own code has already used them.
        tf.config.set_visible_devices([], "GPU")
