"""Runs `probe.py`. It imports little, so that the process can start before TFX is imported."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

from tfx_boost.errors import ModelError
from tfx_boost.runtime.processes import Child

_current: ContextVar[Child] = ContextVar("fresh_process")


class FreshProcess(Child):
    def failure(self, code: int, output: str) -> ModelError:
        return ModelError(f"A fresh process could not score with the exported model:\n{output}")


@contextlib.contextmanager
def fresh_process() -> Iterator[Child]:
    """A process with only TensorFlow in it, which the blocks within this one share.

    Entered early, it imports TensorFlow on another core while this process is busy.
    """
    if process := _current.get(None):
        yield process
        return
    # In our own folder, so that no file in the user's can pass for a library.
    module, folder = "tfx_boost.export.probe", Path(__file__).parents[2]
    process = FreshProcess("probe", module, environment={"CUDA_VISIBLE_DEVICES": "-1"}, cwd=folder)
    token = _current.set(process)
    try:
        yield process
    finally:
        _current.reset(token)
        process.close()
