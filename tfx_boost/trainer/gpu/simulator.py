"""A stream for Numba's CUDA simulator, which NUMBA_ENABLE_CUDASIM=1 turns on for the tests."""

import threading
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike

from tfx_boost.trainer.gpu.compiling import Kernel
from tfx_boost.trainer.gpu.stream import Operation, Stream

_ONE_KERNEL = threading.Lock()
_MEMORY = 2**32
_UNWRITTEN = 0xA5
"""Fresh memory is not zero on a GPU either."""


class SimulatedStream(Stream):
    def __init__(self) -> None:
        self.n_processors = 1

    def release(self) -> None:
        pass

    def free_bytes(self) -> int:
        return _MEMORY

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        array = np.empty(shape, dtype)
        _bytes(array)[:] = _UNWRITTEN
        return array

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        return self.empty(shape, dtype)

    def clear(self, array: Any) -> None:
        _bytes(array)[:] = 0

    def copy(self, target: Any, source: Any) -> None:
        size = min(target.nbytes, source.nbytes)
        _bytes(target)[:size] = _bytes(source)[:size]

    def bind(self, kernel: Kernel, n_blocks: int, *arguments: Any) -> Operation:
        # Not as the launch's own arguments, which the simulator would copy and wrap.
        given = [_with_attributes(argument) for argument in arguments]

        def thread() -> None:
            with np.errstate(all="ignore"):
                kernel.function(*given)

        def run() -> None:
            with _ONE_KERNEL:
                cuda.jit(thread)[min(n_blocks, 2), kernel.threads, 0, kernel.shared_bytes]()

        return run

    def record(self, *operations: Operation) -> Operation:
        return lambda: [operation() for operation in operations]

    def wait(self) -> None:
        pass


def _bytes(array: np.ndarray) -> np.ndarray:
    return np.frombuffer(array.data, np.uint8) if array.size else np.empty(0, np.uint8)


def _with_attributes(value: Any) -> Any:
    """Kernels read a record's fields as attributes."""
    if isinstance(value, tuple):
        return type(value)(*map(_with_attributes, value))
    return value.view(np.recarray) if isinstance(value, np.ndarray) and value.dtype.names else value
