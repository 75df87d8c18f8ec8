"""Divides the rows of the nodes that were split between their children."""

import numpy as np
from numba import cuda

from tfx_boost.trainer.gpu import warp
from tfx_boost.trainer.gpu.compiling import THREADS, WARP, device_function, gpu_kernel
from tfx_boost.trainer.gpu.step import Step
from tfx_boost.trainer.gpu.team import barrier, is_leader, sum_warps

_THREAD_ROWS = 8
TILE_ROWS = _THREAD_ROWS * THREADS


@gpu_kernel()
def partition(step: Step, by_column: np.ndarray, packed: np.ndarray, order: np.ndarray) -> None:
    """Fill each parent's segment in the other list: left rows from its start, right from its end.

    A tile's rows stay in order, so that they are read together later.
    """
    claimed = cuda.shared.array(2, np.int64)
    rows = cuda.local.array(_THREAD_ROWS, np.uint32)
    sides = cuda.local.array((_THREAD_ROWS, 2), np.uint32)
    header, own_warp = step.header[0], np.int64(cuda.threadIdx.x) // WARP
    n_tiles = step.parents[header.n_parents - 1].last_tile if header.n_parents else 0
    tile, place = np.int64(cuda.blockIdx.x), 0
    while tile < n_tiles:
        while step.parents[place].last_tile <= tile:
            place += 1
        parent = step.parents[place]
        first = parent.start + (tile - parent.first_tile) * TILE_ROWS
        first += own_warp * WARP * _THREAD_ROWS + warp.lane()
        n_left, n_right = _vote(header, parent, first, by_column, packed, order, rows, sides)

        before, total = sum_warps(n_left | n_right << 32)
        if is_leader():
            earlier = cuda.atomic.add(step.moved, (place, 0), total & 0xFFFFFFFF)
            later = cuda.atomic.add(step.moved, (place, 1), total >> 32)
            claimed[0], claimed[1] = parent.start + earlier, parent.stop - later - (total >> 32)
        barrier()

        out, own_bit = order[~parent.depth & 1], np.uint32(1 << warp.lane())
        left, right = claimed[0] + (before & 0xFFFFFFFF), claimed[1] + (before >> 32)
        for turn in range(_THREAD_ROWS):
            lefts, rights = sides[turn, 0], sides[turn, 1]
            peers, at = (lefts, left) if lefts & own_bit else (rights, right)
            if peers & own_bit:
                out[np.uint32(at + _count(peers & own_bit - 1))] = rows[turn]
            left, right = left + _count(lefts), right + _count(rights)
        tile += cuda.gridDim.x


@device_function
def _vote(
    header: np.record,
    parent: np.record,
    first: int,
    by_column: np.ndarray,
    packed: np.ndarray,
    order: np.ndarray,
    rows: np.ndarray,
    sides: np.ndarray,
) -> tuple[np.int64, np.int64]:
    """Fetch this thread's `rows`, note the warp's lanes on each of the `sides`, and count them."""
    values = cuda.local.array(_THREAD_ROWS, np.uint32)
    listed, bins, last = order[parent.depth & 1], by_column[parent.column], parent.stop - 1
    # Each loop's loads are independent, and are in flight together.
    for turn in range(_THREAD_ROWS):
        at = np.uint32(min(first + turn * WARP, last))
        rows[turn] = listed[at] if parent.depth else at
    for turn in range(_THREAD_ROWS):
        values[turn] = bins[rows[turn]]
    is_kept = np.int64(1 << min(max(last - first + WARP, 0) // WARP, _THREAD_ROWS)) - 1
    if parent.depth == 0 and header.drops_idle:
        for turn in range(_THREAD_ROWS):
            is_kept &= ~(np.int64(packed[header.channel, rows[turn]] == 0) << turn)
    n_left = n_right = np.int64(0)
    for turn in range(_THREAD_ROWS):
        value = np.int64(values[turn])
        kept = warp.ballot(is_kept >> turn & 1 != 0)
        goes_left = warp.ballot(parent.left_bins[value >> 6] >> (value & 63) & 1 != 0)
        sides[turn, 0], sides[turn, 1] = kept & goes_left, kept & ~goes_left
        n_left, n_right = n_left + _count(sides[turn, 0]), n_right + _count(sides[turn, 1])
    return n_left, n_right


@device_function
def _count(lanes: int) -> np.int64:
    return np.int64(cuda.popc(np.uint32(lanes)))
