"""Makes the import of TensorFlow and TFX quick, quiet and offline."""

import contextlib
import gc
import os
from collections.abc import Iterator


@contextlib.contextmanager
def importing_quickly() -> Iterator[None]:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # Trees and look-ups gain nothing from a GPU, and TensorFlow would claim all of its memory.
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "-1")
    # Imports make a million objects that all stay alive, so collecting them only costs time.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
