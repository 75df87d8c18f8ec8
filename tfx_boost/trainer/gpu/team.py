"""A block of `THREADS` as a team. `runtime/team.py` says what the names in both modules mean."""

import numpy as np
from numba import cuda, types

from tfx_boost.trainer.gpu import warp
from tfx_boost.trainer.gpu.compiling import THREADS, WARP, device_function

_N_WARPS = THREADS // WARP


@device_function
def each(start: int, stop: int | None = None) -> range:
    if stop is None:
        return range(np.int64(cuda.threadIdx.x), np.int64(start), THREADS)
    return range(np.int64(start) + cuda.threadIdx.x, np.int64(stop), THREADS)


@device_function
def is_leader() -> bool:
    return cuda.threadIdx.x == 0


@device_function
def barrier() -> None:
    cuda.syncthreads()


@device_function
def add_to(totals: np.ndarray, index: int, value: int) -> None:
    total = sum_warps(warp.total(value))[1]
    if is_leader():
        cuda.atomic.add(totals, index, total)


@device_function
def raise_to(peaks: np.ndarray, index: int, value: int) -> None:
    largest = warp.largest(value)
    # A peak only rises, so most warps can see that they have nothing to write.
    if warp.lane() == 0 and largest > peaks[index]:
        cuda.atomic.max(peaks, index, largest)


@device_function
def sum_warps(value: int) -> tuple[np.int64, np.int64]:
    """Of a value that each warp's lanes agree on, the earlier warps' sum and that of all."""
    values, own = cuda.shared.array(0, types.int64), cuda.threadIdx.x // WARP
    barrier()
    if warp.lane() == 0:
        values[own] = value
    barrier()
    earlier = total = np.int64(0)
    for other in range(_N_WARPS):
        earlier += values[other] if other < own else 0
        total += values[other]
    return earlier, total


@device_function
def block_share(length: int) -> tuple[int, int]:
    """This block's run of consecutive places, among all blocks. Runs start on cache lines."""
    size = (length + 32 * cuda.gridDim.x - 1) // (32 * cuda.gridDim.x) * 32
    start = min(cuda.blockIdx.x * size, length)
    return start, min(start + size, length)
