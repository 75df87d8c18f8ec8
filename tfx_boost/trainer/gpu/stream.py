"""A queue of work on the GPU, and the memory that the work uses."""

import contextlib
import math
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from cuda import core
from cuda.bindings import driver
from cuda.core._utils.cuda_utils import CUDAError
from numba import cuda
from numba.cuda.cudadrv.driver import CudaAPIError
from numpy.typing import DTypeLike

from tfx_boost.errors import DeviceError
from tfx_boost.trainer.gpu.availability import NUMBA_LOCK, no_room
from tfx_boost.trainer.gpu.compiling import Kernel

Operation = Callable[[], object]
"""Calling it puts work in its stream, and returns without waiting."""


class Stream:
    """Any thread may use it, but one at a time."""

    def __init__(self) -> None:
        with _locked():
            self._context = cuda.current_context().handle
        self._handle = _checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        weakref.finalize(self, driver.cuStreamDestroy, self._handle)
        self.n_processors = cuda.get_current_device().MULTIPROCESSOR_COUNT

    def release(self) -> None:
        """Free the arrays that are no longer used, which Numba would put off."""
        with _locked():
            cuda.current_context().memory_manager.deallocations.clear()

    def free_bytes(self) -> int:
        self.release()
        return cuda.current_context().get_memory_info().free

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
        self._enter()
        try:
            return cuda.device_array(shape, dtype)
        except CudaAPIError as error:
            if error.code != driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                raise _failure(error.msg) from None
        what = "The GPU is full. A smaller max_depth takes less memory. The next array needs"
        size = math.prod(shape) * np.dtype(dtype).itemsize
        raise no_room(what, size, self.free_bytes())

    def pinned(self, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Memory of the host's that a recorded copy may use."""
        self._enter()
        return np.asarray(cuda.pinned_array(shape, dtype))

    def clear(self, array: Any) -> None:
        if array.nbytes:
            self._enter()
            _checked(driver.cuMemsetD8Async(_address(array), 0, array.nbytes, self._handle))

    def copy(self, target: Any, source: Any) -> None:
        """Copy as many bytes as both contiguous arrays have, to or from the GPU."""
        if size := min(target.nbytes, source.nbytes):
            self._enter()
            _checked(driver.cuMemcpyAsync(_address(target), _address(source), size, self._handle))

    def bind(self, kernel: Kernel, n_blocks: int, *arguments: Any) -> Operation:
        """Compile and load `kernel` for these arguments."""
        self._enter()
        with _locked():
            compiled = kernel.function.compile(tuple(map(kernel.function.typeof_pyval, arguments)))
            compiled.bind()
        if kernel.shared_bytes:
            limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            handle, gpu = compiled.library.get_cufunc().handle, cuda.get_current_device().id
            _checked(driver.cuKernelSetAttribute(limit, kernel.shared_bytes, handle, gpu))
        stream, grid = core.Stream.from_handle(int(self._handle)), (n_blocks, 1, 1)

        def run() -> None:
            self._enter()
            # Not through the dispatcher, which warns of every small grid.
            compiled.launch(arguments, grid, (kernel.threads, 1, 1), stream, kernel.shared_bytes)

        return run

    def record(self, *operations: Operation) -> Operation:
        """Join operations into a CUDA graph, which costs less to launch than one kernel does."""
        self._enter()
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        _checked(driver.cuStreamBeginCapture(self._handle, relaxed))
        try:
            for operation in operations:
                operation()
        finally:
            graph = _checked(driver.cuStreamEndCapture(self._handle))
        executable = _checked(driver.cuGraphInstantiate(graph, 0))
        _checked(driver.cuGraphDestroy(graph))

        def replay() -> None:
            self._enter()
            _checked(driver.cuGraphLaunch(executable, self._handle))

        replay.operations = operations  # type: ignore[attr-defined]  # They own the memory.
        weakref.finalize(replay, driver.cuGraphExecDestroy, executable)
        return replay

    def wait(self) -> None:
        _checked(driver.cuStreamSynchronize(self._handle))

    def _enter(self) -> None:
        _checked(driver.cuCtxSetCurrent(self._context))


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    """For the calls that open the GPU or load code, which take memory too."""
    try:
        with NUMBA_LOCK:
            yield
    except (CudaAPIError, CUDAError) as error:
        raise _failure(str(error).partition(":")[0]) from None


def _failure(cause: str) -> DeviceError:
    return DeviceError(
        f"The GPU failed with {cause}. See in `nvidia-smi` whether other programs fill or hold it, "
        "or set device to 'cpu', which gives the same model."
    )


def _address(array: Any) -> int:
    return array.ctypes.data if isinstance(array, np.ndarray) else array.device_ctypes_pointer.value


def _checked(result: tuple[Any, ...]) -> Any:
    if result[0]:
        raise _failure(result[0].name)
    return result[-1]
