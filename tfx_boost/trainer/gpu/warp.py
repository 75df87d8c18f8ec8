"""A warp, whose threads exchange numbers through their registers. A block of one warp is a team."""

import numpy as np
from numba import cuda, types

from tfx_boost.trainer.gpu.compiling import SIMULATED, WARP, device_function

_LEVELS = WARP.bit_length() - 1
_EVERY_LANE = 0xFFFFFFFF


@device_function
def lane() -> np.int64:
    return np.int64(cuda.threadIdx.x) & WARP - 1


if SIMULATED:  # It has no warps, so a whole block must make these calls together.

    @device_function
    def shuffle(value: int, source: int) -> int:
        offered = cuda.shared.array(0, types.int64)[-cuda.blockDim.x :]
        offered[cuda.threadIdx.x] = value
        cuda.syncthreads()
        taken = offered[cuda.threadIdx.x - lane() + source]
        cuda.syncthreads()
        return taken

    @device_function
    def ballot(vote: bool) -> np.uint32:
        return np.uint32(sum(shuffle(vote, source) << source for source in range(WARP)))

else:

    @device_function
    def shuffle(value: int, source: int) -> int:
        """The value that the lane `source` passes."""
        return cuda.shfl_sync(_EVERY_LANE, value, np.int32(source))

    @device_function
    def ballot(vote: bool) -> np.uint32:
        """A bit for each lane's vote."""
        return np.uint32(cuda.ballot_sync(_EVERY_LANE, vote))


@device_function
def each(start: int, stop: int | None = None) -> range:
    if stop is None:
        return range(lane(), np.int64(start), WARP)
    return range(np.int64(start) + lane(), np.int64(stop), WARP)


@device_function
def share(length: int) -> tuple[int, int]:
    """This lane's run of consecutive places."""
    size = length + WARP - 1 >> _LEVELS
    return min(lane() * size, length), min(lane() * size + size, length)


@device_function
def scan(value: int) -> tuple[np.int64, np.int64]:
    """The sum of the earlier lanes' values, and that of all."""
    running = np.int64(value)
    for level in range(_LEVELS):
        earlier = shuffle(running, lane() - (1 << level) & WARP - 1)
        running += earlier if lane() >> level else 0
    return running - value, shuffle(running, WARP - 1)


@device_function
def total(value: int) -> np.int64:
    running = np.int64(value)
    for level in range(_LEVELS):
        running += shuffle(running, lane() ^ 1 << level)
    return running


@device_function
def largest(value: int) -> np.int64:
    running = np.int64(value)
    for level in range(_LEVELS):
        running = max(running, shuffle(running, lane() ^ 1 << level))
    return running
