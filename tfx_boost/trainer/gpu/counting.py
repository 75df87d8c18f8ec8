"""Counts a node's rows by bin in the columns whose best cut is doubted (see `grower/cuts.py`)."""

from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from tfx_boost.trainer.gpu import warp
from tfx_boost.trainer.gpu.compiling import SIMULATED, WARP, device_function, gpu_kernel
from tfx_boost.trainer.gpu.memory import zeros
from tfx_boost.trainer.gpu.porting import port
from tfx_boost.trainer.gpu.step import Step
from tfx_boost.trainer.gpu.stream import Stream
from tfx_boost.trainer.gpu.team import barrier, each
from tfx_boost.trainer.grower import planner
from tfx_boost.trainer.grower.workspace import MAX_BINS, NONE, Workspace

_PARTS = 2 if SIMULATED else 32
"""The blocks that share the rows of a column."""


class Doubts(NamedTuple):
    """`gains` and `counts` are the workspace's `doubts` and `counts`."""

    gains: Any
    counts: Any
    listed: Any
    """The flat places in `gains` of the step's `n_doubts`, in any order."""


def no_doubts(stream: Stream, space: Workspace) -> Doubts:
    return Doubts(
        zeros(stream, space.doubts.shape, np.float64),
        zeros(stream, space.counts.shape, np.int64),
        zeros(stream, (space.doubts.size,), np.int64),
    )


_outranks = port(planner.outranks)


@gpu_kernel(WARP)
def list_doubts(step: Step, bin_start: np.ndarray, doubts: Doubts) -> None:
    """List the doubted cuts that could win, and drop the others."""
    n_columns = doubts.gains.shape[1]
    for candidate in range(cuda.blockIdx.x, 2 * step.header[0].n_jobs, cuda.gridDim.x):
        gains, best = doubts.gains[candidate], step.proposals[candidate, 0]
        for column in warp.each(n_columns):
            if step.nodes[candidate].slot != NONE and _outranks(gains[column], column, best):
                doubts.listed[cuda.atomic.add(step.n_doubts, 0, 1)] = candidate * n_columns + column
                for cell in range(bin_start[column], bin_start[column + 1]):
                    doubts.counts[candidate, cell] = 0
            else:
                gains[column] = -np.inf


@gpu_kernel()
def count_doubted(
    step: Step,
    bin_start: np.ndarray,
    by_column: np.ndarray,
    packed: np.ndarray,
    order: np.ndarray,
    doubts: Doubts,
) -> None:
    own, n_columns = cuda.shared.array(MAX_BINS, np.int32), doubts.gains.shape[1]
    pairs = packed[step.header[0].channel]
    for task in range(cuda.blockIdx.x, step.n_doubts[0] * _PARTS, cuda.gridDim.x):
        place, part = doubts.listed[task // _PARTS], task % _PARTS
        candidate, column = place // n_columns, place % n_columns
        (start, stop), depth = _segment(step, candidate), step.nodes[candidate].depth
        first, n_bins = bin_start[column], bin_start[column + 1] - bin_start[column]
        for index in each(n_bins):
            own[index] = 0
        barrier()
        length = stop - start
        for at in each(start + length * part // _PARTS, start + length * (part + 1) // _PARTS):
            row = np.int64(order[depth & 1, at]) if depth else at
            if pairs[row] != 0:
                cuda.atomic.add(own, np.int64(by_column[column, row]), 1)
        barrier()
        for index in each(n_bins):
            if own[index]:
                cuda.atomic.add(doubts.counts[candidate], first + index, np.int64(own[index]))


@device_function
def _segment(step: Step, candidate: int) -> tuple[int, int]:
    build = step.builds[candidate >> 1]
    if build.parent == NONE:
        return build.start, build.stop
    parent, moved = step.parents[build.parent], step.moved[build.parent]
    if build.side == candidate & 1:
        return parent.start, parent.start + moved[0]
    return parent.stop - moved[1], parent.stop
