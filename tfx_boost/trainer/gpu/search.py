"""Runs the CPU's split search, with a warp as the team for each column of each node."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from tfx_boost.trainer.gpu import warp
from tfx_boost.trainer.gpu.compiling import WARP, device_function, gpu_kernel
from tfx_boost.trainer.gpu.counting import Doubts
from tfx_boost.trainer.gpu.memory import upload, zeros
from tfx_boost.trainer.gpu.porting import port
from tfx_boost.trainer.gpu.step import Step
from tfx_boost.trainer.gpu.stream import Operation, Stream
from tfx_boost.trainer.gpu.team import barrier
from tfx_boost.trainer.grower import planner, splits
from tfx_boost.trainer.grower.splits import Candidate, Columns
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN, MAX_BINS, NONE, SPLIT, Workspace

_TEAMS_PER_PROCESSOR = 16
_SCRATCH_BYTES = 2**27
_SORT_KEYS = 2 * MAX_BINS


class _VectorScratch(NamedTuple):
    """For each team, the scratch arrays that grow with the channels."""

    prefix: np.ndarray
    sums: np.ndarray
    matrix: np.ndarray


class _Scratch(NamedTuple):
    """Those of `workspace.Scratch` that the search of a whole histogram uses."""

    ranked_bins: np.ndarray
    sort_keys: np.ndarray
    scores: np.ndarray
    prefix: np.ndarray
    sums: np.ndarray
    matrix: np.ndarray


def searching(
    stream: Stream, space: Workspace, step: Step, histograms: Any, doubts: Doubts
) -> tuple[list[Operation], list[Operation]]:
    """The operations that fill the step's proposals, and those that settle the listed doubts."""
    (n_candidates, n_columns), n_outputs = space.allowed.shape, space.values.shape[1]
    n_entries = 2 * histograms.shape[1]
    shapes = (n_entries, MAX_BINS), (WARP, 4, n_entries), (WARP, n_outputs + 1, n_outputs)
    affordable = max(_SCRATCH_BYTES // (8 * sum(map(math.prod, shapes))), 1)
    n_teams = min(n_candidates * n_columns, _TEAMS_PER_PROCESSOR * stream.n_processors, affordable)
    n_scratches = n_teams if n_entries > 2 else 1
    scratch = _VectorScratch(*(stream.empty((n_scratches, *shape), np.float64) for shape in shapes))
    columns = Columns(*(upload(stream, getattr(space, name)) for name in Columns._fields))
    found = zeros(stream, (n_candidates, n_columns), SPLIT)
    values = zeros(stream, (n_candidates, n_columns, 2 * n_outputs), np.float64)
    arguments = step, columns, histograms, scratch, found, values, doubts
    first, again = (stream.bind(search_columns, n_teams, *arguments, turn) for turn in (0, 1))
    choosing = stream.bind(choose_columns, n_candidates, step, found, values)
    return [first, choosing], [again, choosing]


@device_function
def _rank_numbers(cells: np.ndarray, ranked: np.ndarray, prefix: np.ndarray) -> int:
    first, last = warp.share(len(cells) // 2 - 1)
    own = cells[2 * first + 2 : 2 * last + 2]
    hessians, gradients = prefix[HESSIAN], prefix[GRADIENT]
    count = hessian = gradient = np.int64(0)
    for index in range(last - first):
        count += own[2 * index + HESSIAN] != 0
        hessian, gradient = hessian + own[2 * index + HESSIAN], gradient + own[2 * index + GRADIENT]
    at, n_ranked = warp.scan(count)
    hessian, gradient = warp.scan(hessian)[0], warp.scan(gradient)[0]
    for index in range(last - first):
        hessian, gradient = hessian + own[2 * index + HESSIAN], gradient + own[2 * index + GRADIENT]
        if own[2 * index + HESSIAN] != 0:
            place = np.uint64(at)
            ranked[place], hessians[place], gradients[place] = first + 1 + index, hessian, gradient
            at += 1
    barrier()
    return n_ranked


@device_function
def _accumulate(
    cells: np.ndarray, ranked: np.ndarray, hessians: np.ndarray, gradients: np.ndarray
) -> None:
    first, last = warp.share(len(ranked))
    hessian = gradient = np.int64(0)
    for place in range(first, last):
        hessian += cells[2 * np.int64(ranked[place]) + HESSIAN]
        gradient += cells[2 * np.int64(ranked[place]) + GRADIENT]
    hessian, gradient = warp.scan(hessian)[0], warp.scan(gradient)[0]
    for place in range(first, last):
        hessian += cells[2 * np.int64(ranked[place]) + HESSIAN]
        gradient += cells[2 * np.int64(ranked[place]) + GRADIENT]
        hessians[place], gradients[place] = hessian, gradient
    barrier()


@device_function
def _never(quads: Any, column: int, n_bins: int, n_rows: int, scratch: Any) -> int:
    """No node is small on a GPU."""
    return 0


_search = port(
    splits.search,
    each=warp.each,
    team_sum=warp.total,
    team_max=warp.largest,
    rank_numbers=_rank_numbers,
    accumulate=_accumulate,
    fill_column=_never,
)
_best_of = port(planner.best_of)


@gpu_kernel(WARP, _TEAMS_PER_PROCESSOR)
def search_columns(
    step: Step,
    columns: Columns,
    histograms: np.ndarray,
    vectors: _VectorScratch,
    found: np.ndarray,
    found_values: np.ndarray,
    doubts: Doubts,
    is_counted: int,
) -> None:
    team, member, n_columns = cuda.blockIdx.x, cuda.threadIdx.x, found.shape[1]
    ranked = cuda.shared.array(MAX_BINS, np.uint8)
    keys = cuda.shared.array(_SORT_KEYS, np.int32)
    scores = cuda.shared.array(MAX_BINS, np.float64)
    prefix = cuda.shared.array((2, MAX_BINS), np.float64)
    sums, matrix = cuda.local.array((4, 2), np.float64), cuda.local.array((2, 1), np.float64)
    if histograms.shape[1] > 1:
        prefix = vectors.prefix[team]
        sums, matrix = vectors.sums[team, member], vectors.matrix[team, member]
    scratch = _Scratch(ranked, keys, scores, prefix, sums, matrix)
    n_tasks = step.n_doubts[0] if is_counted else 2 * step.header[0].n_jobs * n_columns
    for task in range(team, n_tasks, cuda.gridDim.x):
        place = doubts.listed[task] if is_counted else task
        candidate, column = place // n_columns, place % n_columns
        first_bin, last_bin = columns.bin_start[column], columns.bin_start[column + is_counted]
        node = step.nodes[candidate]
        barrier()  # The leader may still be describing the last split.
        if node.slot != NONE:
            leaf = Candidate(
                node=node,
                n_rows=node.rows,
                value=step.values[candidate],
                histogram=histograms[node.slot],
                allowed=step.allowed[candidate],
                rules=step.rules[0],
                key=step.keys[candidate],
                best=found[candidate, column],
                child_values=found_values[candidate, column],
                doubts=doubts.gains[candidate],
                counts=doubts.counts[candidate][first_bin:last_bin],
            )
            _search(leaf, columns, (column, column + 1), (False, None, 0), scratch)


@gpu_kernel(WARP)
def choose_columns(step: Step, found: np.ndarray, found_values: np.ndarray) -> None:
    """Propose each candidate's best split. Each lane finds the best in a run of columns."""
    for candidate in range(cuda.blockIdx.x, 2 * step.header[0].n_jobs, cuda.gridDim.x):
        first, last = warp.share(found.shape[1])
        best, has_cuts = _best_of(found[candidate][first:last])
        # An integer that sorts as the gain does. Adding zero turns -0 into 0.
        gain = -np.inf if best == NONE else found[candidate, first + best].penalized_gain + 0.0
        bits = np.float64(gain).view(np.int64)
        rank = bits ^ bits >> 63 & 2**63 - 1
        leaders, has_cuts = warp.ballot(rank == warp.largest(rank)), warp.ballot(has_cuts)
        if leaders & (2 << warp.lane()) - 1 == 1 << warp.lane():  # The first of them.
            column = first + max(best, 0)
            step.proposals[candidate, 0] = found[candidate, column]
            step.proposals[candidate, 0].has_cuts = has_cuts != 0
            for entry in range(found_values.shape[2]):
                step.proposed_values[candidate, 0, entry] = found_values[candidate, column, entry]
