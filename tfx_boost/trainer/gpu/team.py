"""A block of threads as a team. `trainer/team.py` says what the names in both modules mean."""

import numpy as np
from numba import cuda, types

from tfx_boost.trainer.gpu.compiling import device_function


@device_function
def each(start: int, stop: int | None = None) -> range:
    if stop is None:
        return range(np.int64(cuda.threadIdx.x), np.int64(start), np.int64(cuda.blockDim.x))
    return range(np.int64(start) + cuda.threadIdx.x, np.int64(stop), np.int64(cuda.blockDim.x))


@device_function
def leads() -> bool:
    return cuda.threadIdx.x == 0


@device_function
def meet() -> None:
    cuda.syncthreads()


@device_function
def team_sum(value: int) -> int:
    return scan(np.int64(value))[1]


@device_function
def team_max(value: int) -> int:
    values, member = cuda.shared.array(0, types.int64), cuda.threadIdx.x
    values[member], half = value, cuda.blockDim.x >> 1
    meet()
    while half:
        if member < half:
            values[member] = max(values[member], values[member + half])
        half >>= 1
        meet()
    largest = values[0]
    meet()
    return largest


@device_function
def add_to(totals: np.ndarray, index: int, value: int) -> None:
    total = team_sum(value)
    if leads():
        cuda.atomic.add(totals, index, total)


@device_function
def raise_to(peaks: np.ndarray, index: int, value: int) -> None:
    largest = team_max(value)
    if leads():
        cuda.atomic.max(peaks, index, largest)


@device_function
def scan(value: int) -> tuple[int, int]:
    """The sum of the earlier members' values, and that of all."""
    sums, member = cuda.shared.array(0, types.int64), cuda.threadIdx.x
    sums[member] = running = value
    meet()
    gap = 1
    while gap < cuda.blockDim.x:
        if member >= gap:
            running += sums[member - gap]
        meet()
        sums[member] = running
        meet()
        gap *= 2
    total = sums[cuda.blockDim.x - 1]
    meet()
    return running - value, total


@device_function
def member_share(length: int) -> tuple[int, int]:
    """This member's run of consecutive places."""
    return _share(length, cuda.threadIdx.x, cuda.blockDim.x, 1)


@device_function
def block_share(length: int) -> tuple[int, int]:
    """This block's run of consecutive places, among all blocks. Runs start on cache lines."""
    return _share(length, cuda.blockIdx.x, cuda.gridDim.x, 32)


@device_function
def _share(length: int, taker: int, n_takers: int, multiple: int) -> tuple[int, int]:
    size = (length + n_takers * multiple - 1) // (n_takers * multiple) * multiple
    return min(taker * size, length), min(taker * size + size, length)
