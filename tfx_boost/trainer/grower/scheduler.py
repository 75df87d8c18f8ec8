"""The loop that every thread runs while a tree grows.

Threads claim the tasks of a phase one at a time. Whichever finishes the last one plans the next
phase. No thread ever waits for another to arrive, so one that is late or shares its core with
other work costs little.
"""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import (
    atomic_add,
    atomic_load,
    atomic_replace,
    inlined,
    kernel,
    subroutine,
    yield_core,
)
from tfx_boost.runtime.references import by_reference
from tfx_boost.trainer.grower import workspace as ws
from tfx_boost.trainer.grower.building import Bins, build_lane, count_doubted, rows_of
from tfx_boost.trainer.grower.compressed import look_up
from tfx_boost.trainer.grower.partition import assign_children, expand, partition, partition_sample
from tfx_boost.trainer.grower.planner import plan
from tfx_boost.trainer.grower.strips import search_strip
from tfx_boost.trainer.grower.workspace import Scratch, Workspace

_SPINS_BEFORE_YIELD = 2000


@inlined
def column_of(
    space: Workspace, scratch: Scratch, bins: Bins, column: int, rows: NDArray
) -> NDArray:
    """A column's bins by row number, which hold at least for these `rows`."""
    if not space.rules[0].is_compressed:
        return bins.by_column[column]
    look_up(bins.entries, bins.by_bin, space.bin_start, np.int64(column), rows, scratch.bins)
    return scratch.bins


@subroutine
def start_lane(space: Workspace, packed: NDArray, lane: int) -> None:
    """Put a new tree's rows in its root, those outside the sample in an idle lane of their own."""
    if space.state[0].n_nodes > 1:
        return
    rules, root, order = space.rules[0], space.segments[0], space.order[0]
    start, stop = len(order) * lane // rules.n_lanes, len(order) * (lane + 1) // rules.n_lanes
    rows, n_sampled = order[start:stop], stop - start
    if len(root) == rules.n_lanes:
        for index in range(len(rows)):
            rows[index] = start + index
    else:
        n_sampled = partition_sample(packed[0][start:stop], start, rows)
        root[rules.n_lanes + lane, 0], root[rules.n_lanes + lane, 1] = start + n_sampled, stop
    root[lane, 0], root[lane, 1] = start, start + n_sampled


@subroutine
def partition_lane(space: Workspace, scratch: Scratch, bins: Bins, task: int) -> None:
    segments = space.segments
    lane, place = divmod(task, space.state[0].n_parents)
    index = space.parents[place]
    node, split = space.nodes[index], space.splits[index]
    start, stop = segments[index, lane, 0], segments[index, lane, 1]
    expand(split.left_bins, scratch.goes_left)
    rows = space.order[node.depth & 1][start:stop]
    out = space.order[~node.depth & 1][start:stop]
    column = column_of(space, scratch, bins, split.column, rows)
    middle = start + partition(rows, column, scratch.goes_left, out)
    segments[node.left, lane, 0], segments[node.left, lane, 1] = start, middle
    segments[node.left + 1, lane, 0], segments[node.left + 1, lane, 1] = middle, stop


@subroutine
def assign_lane(space: Workspace, scratch: Scratch, bins: Bins, lane: int) -> None:
    """Note each row's leaf. The last splits are followed here, and never partitioned."""
    for index in range(space.state[0].n_nodes):
        node, split = space.nodes[index], space.splits[index]
        if not node.has_rows or (node.is_split and space.nodes[node.left].has_rows):
            continue
        rows = rows_of(space, index, lane)
        if node.is_split:
            expand(split.left_bins, scratch.goes_left)
            column = column_of(space, scratch, bins, split.column, rows)
            assign_children(rows, column, scratch.goes_left, node.left, space.leaf_of)
        else:
            for place in range(len(rows)):
                space.leaf_of[rows[place]] = index


@kernel
def work(
    shared: Workspace, own: Scratch, by_row: NDArray, other_bins: Bins, packed: NDArray
) -> None:
    """Run tasks until the tree is done or its sums must be reduced."""
    space, scratch, bins = by_reference(shared), by_reference(own), by_reference(other_bins)
    counters, state = space.counters, space.state[0]
    spins = 0
    while atomic_load(counters, ws.HALTED) == ws.RUNNING:
        claimed, published = atomic_load(counters, ws.CLAIMED), atomic_load(counters, ws.PUBLISHED)
        if claimed >= published or not atomic_replace(counters, ws.CLAIMED, claimed, claimed + 1):
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                yield_core()
            continue
        spins, phase, task = 0, state.phase, claimed - state.first_task
        if phase == ws.PARTITION:
            partition_lane(space, scratch, bins, task)
        elif phase == ws.BUILD:
            build_lane(space, scratch, by_row, bins, packed, task)
        elif phase == ws.SEARCH or phase == ws.SETTLE:
            search_strip(space, scratch, by_row, bins, packed, task)
        elif phase == ws.COUNT:
            count_doubted(space, bins, packed, task)
        elif phase == ws.ASSIGN:
            assign_lane(space, scratch, bins, task)
        else:
            start_lane(space, packed, task)
        if atomic_add(counters, ws.FINISHED, 1) + 1 < published:
            continue
        if phase == ws.ASSIGN:
            atomic_add(counters, ws.HALTED, ws.DONE)
            return
        n_tasks = plan(space, len(by_row))
        state.first_task = published
        if (phase == ws.BUILD or phase == ws.COUNT) and space.rules[0].is_distributed:
            counters[ws.WITHHELD] = n_tasks
            atomic_add(counters, ws.HALTED, ws.AWAITING_REDUCE)
            return
        atomic_add(counters, ws.PUBLISHED, n_tasks)
