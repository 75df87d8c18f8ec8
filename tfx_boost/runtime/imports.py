"""Makes the import of TensorFlow and TFX quick, quiet and offline."""

import contextlib
import gc
import importlib.util
import os
import random
import sys
from collections.abc import Iterator
from typing import Any

from tfx_boost.runtime.devices import hide_gpus


@contextlib.contextmanager
def importing_quickly(*, owns_process: bool = False) -> Iterator[None]:
    """For tfx-boost's own imports. Whatever is imported after the block is imported in full.

    Only with `owns_process`, which is for our own commands, do stand-ins enter `sys.modules`.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    if not owns_process:
        hide_gpus()
        yield
        return
    # Imports make a million objects that all stay alive, so collecting them only costs time.
    gc.disable()
    try:
        # TensorFlow preloads Keras through this module if it can, which is a third of its import.
        with _standing_in("keras.src.optimizers", None):
            hide_gpus()
        # TFX's runner takes one constant from the first, and we take messages from the second.
        with _without_init("tfx.components"), _without_init("tensorflow_model_analysis"):
            yield
    finally:
        gc.freeze()
        gc.enable()


def import_rich() -> None:
    """It draws a number as it is imported, which would shift the sequence of a caller's seed."""
    if "rich.style" not in sys.modules:
        state = random.getstate()
        importlib.import_module("rich.style")
        random.setstate(state)


def _without_init(package: str) -> contextlib.AbstractContextManager[None]:
    """Lets a package's modules be imported without all that its `__init__` would bring."""
    spec: Any = importlib.util.find_spec(package)
    return _standing_in(package, importlib.util.module_from_spec(spec))


@contextlib.contextmanager
def _standing_in(package: str, module: Any) -> Iterator[None]:
    if package in sys.modules:
        yield
        return
    sys.modules[package] = module
    try:
        yield
    finally:
        for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
            del sys.modules[name]
