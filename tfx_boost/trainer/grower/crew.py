"""The loop that every thread runs while a tree grows.

Threads claim the tasks of a phase one at a time. Whichever finishes the last one plans the next
phase. No thread ever waits for another to arrive, so one that is late or shares its core with
other work costs little.
"""

from functools import partial
from pathlib import Path

import numpy as np

from tfx_boost.runtime.jit import (
    atomic_add,
    atomic_load,
    atomic_replace,
    inlined,
    kernel,
    scramble,
    subroutine,
    yield_core,
)
from tfx_boost.trainer.grower.histograms import (
    add_cells,
    add_rows,
    clear,
    subtract_cells,
)
from tfx_boost.trainer.grower.partition import assign_children, expand, partition, partition_sample
from tfx_boost.trainer.grower.planner import plan
from tfx_boost.trainer.grower.sparse import gather
from tfx_boost.trainer.grower.splits import search
from tfx_boost.trainer.grower.workspace import (
    ASSIGN,
    AWAITING_REDUCE,
    BUILD,
    CLAIMED,
    DONE,
    FINISHED,
    HALTED,
    LOCKS,
    NONE,
    PARTITION,
    PUBLISHED,
    RUNNING,
    SEARCH,
    WITHHELD,
    Scratch,
    Workspace,
)

_SPINS_BEFORE_YIELD = 2000


@subroutine
def span(segments: np.ndarray, node: int, lane: int) -> slice:
    return slice(segments[node, lane, 0], segments[node, lane, 1])


@subroutine
def start_lane(space: Workspace, words: np.ndarray, lane: int) -> None:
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
        n_sampled = partition_sample(words[0][start:stop], start, rows)
        root[rules.n_lanes + lane, 0], root[rules.n_lanes + lane, 1] = start + n_sampled, stop
    root[lane, 0], root[lane, 1] = start, start + n_sampled


@subroutine
def partition_lane(space: Workspace, scratch: Scratch, by_column: np.ndarray, task: int) -> None:
    segments = space.segments
    lane, place = divmod(task, space.state[0].n_parents)
    index = space.parents[place]
    node, split = space.nodes[index], space.splits[index]
    start, stop = segments[index, lane, 0], segments[index, lane, 1]
    expand(split.left_bins, scratch.goes_left)
    rows = space.order[node.depth & 1][start:stop]
    out = space.order[~node.depth & 1][start:stop]
    middle = start + partition(rows, by_column[split.column], scratch.goes_left, out)
    segments[node.left, lane, 0], segments[node.left, lane, 1] = start, middle
    segments[node.left + 1, lane, 0], segments[node.left + 1, lane, 1] = middle, stop


@subroutine
def assign_lane(space: Workspace, scratch: Scratch, by_column: np.ndarray, lane: int) -> None:
    """Note each row's leaf. The last splits are followed here, and never partitioned."""
    for index in range(space.state[0].n_nodes):
        node, split = space.nodes[index], space.splits[index]
        if not node.has_rows or (node.is_split and space.nodes[node.left].has_rows):
            continue
        rows = space.order[node.depth & 1][span(space.segments, index, lane)]
        if node.is_split:
            expand(split.left_bins, scratch.goes_left)
            bins = by_column[split.column]
            assign_children(rows, bins, scratch.goes_left, node.left, space.leaf_of)
        else:
            for place in range(len(rows)):
                space.leaf_of[rows[place]] = index


@inlined
def build_lane(
    space: Workspace, scratch: Scratch, by_row: np.ndarray, words: np.ndarray, task: int
) -> None:
    """Build one lane's part of a histogram, for one channel and block, and merge it in."""
    n_blocks, n_jobs = len(by_row), space.state[0].n_jobs
    width = len(space.monotone) // n_blocks
    # A lane's nodes follow each other, as their rows share cache lines.
    place, channel = task % n_jobs, task // n_jobs % len(words)
    lane, block = divmod(task // (n_jobs * len(words)), n_blocks)
    job = space.jobs[place]
    if not job.is_shared:
        return
    node = space.nodes[job.built]
    bin_start = space.bin_start[block * width : (block + 1) * width + 1]
    start, stop = 2 * bin_start[0], 2 * bin_start[width]
    rows = space.order[node.depth & 1][span(space.segments, job.built, lane)]
    own, may_pack = scratch.histogram, space.rules[0].is_packed
    clear(own[start:stop])
    count = add_rows(
        by_row[block], np.int64(0), bin_start, rows, words[channel], may_pack, scratch.packed, own
    )
    while not atomic_replace(space.counters, LOCKS + place, 0, 1):
        yield_core()
    add_cells(space.histograms[node.slot, channel][start:stop], own[start:stop])
    if block == 0 and channel == 0:
        node.rows += count
    atomic_add(space.counters, LOCKS + place, -1)


@inlined
def search_strip(
    space: Workspace, scratch: Scratch, by_row: np.ndarray, words: np.ndarray, task: int
) -> None:
    """Complete and search a job's histograms in some columns, while they are in the cache."""
    rules, strips = space.rules[0], space.state[0].strips
    width = len(space.monotone) // len(by_row)
    place, strip = divmod(task, len(by_row) * strips)
    block, part = divmod(strip, strips)
    first = block * width + 4 * (width // 4 * part // strips)
    last = block * width + 4 * (width // 4 * (part + 1) // strips)
    job, bin_start = space.jobs[place], space.bin_start
    node, start, stop = space.nodes[job.built], 2 * bin_start[first], 2 * bin_start[last]

    count, quads = node.rows if job.is_shared else 0, by_row[block]
    for lane in range(rules.n_lanes if job.is_sparse else 0):
        rows = space.order[node.depth & 1][span(space.segments, job.built, lane)]
        count = gather(rows, words, count, scratch)
    for channel in range(0 if job.is_sparse else len(words)):
        cells = space.histograms[node.slot, channel]
        if not job.is_shared:
            clear(cells[start:stop])
            added, quad = 0, (first - block * width) >> 2
            for lane in range(rules.n_lanes):
                rows = space.order[node.depth & 1][span(space.segments, job.built, lane)]
                starts, packs = bin_start[first : last + 1], rules.is_packed
                added += add_rows(
                    quads, quad, starts, rows, words[channel], packs, scratch.packed, cells
                )
            count = max(count, added)
        if job.derived != NONE:
            parent_cells = space.histograms[space.nodes[job.derived].slot, channel]
            subtract_cells(parent_cells[start:stop], cells[start:stop])

    for side in range(1 if job.derived == NONE else 2):
        index, seat = job.derived if side else job.built, 2 * place + side
        node, n_rows = space.nodes[index], job.parent_rows - count if side else count
        if n_rows:  # The tasks that share a node all write the same number.
            node.rows = n_rows
        search(
            scratch.column if job.is_sparse else space.histograms[node.slot],
            job.is_sparse,
            quads,
            block * width,
            bin_start,
            space.is_categorical,
            space.monotone,
            space.allowed[seat],
            (first, last),
            rules,
            node,
            scramble(~rules.key, index),
            n_rows,
            space.values[index],
            scratch,
            space.proposals[seat, strip],
            space.proposed_values[seat, strip],
        )


@partial(kernel, callees=Path(__file__).parent.glob("*.py"))
def work(
    space: Workspace, scratch: Scratch, by_row: np.ndarray, by_column: np.ndarray, words: np.ndarray
) -> None:
    """Run tasks until the tree is done or its histograms must be reduced."""
    counters, state = space.counters, space.state[0]
    spins = 0
    while atomic_load(counters, HALTED) == RUNNING:
        ticket, published = atomic_load(counters, CLAIMED), atomic_load(counters, PUBLISHED)
        if ticket >= published or not atomic_replace(counters, CLAIMED, ticket, ticket + 1):
            spins += 1
            if spins > _SPINS_BEFORE_YIELD:
                yield_core()
            continue
        spins, phase, task = 0, state.phase, ticket - state.first_task
        if phase == PARTITION:
            partition_lane(space, scratch, by_column, task)
        elif phase == BUILD:
            build_lane(space, scratch, by_row, words, task)
        elif phase == SEARCH:
            search_strip(space, scratch, by_row, words, task)
        elif phase == ASSIGN:
            assign_lane(space, scratch, by_column, task)
        else:
            start_lane(space, words, task)
        if atomic_add(counters, FINISHED, 1) + 1 < published:
            continue
        if phase == ASSIGN:
            atomic_add(counters, HALTED, DONE)
            return
        n_tasks = plan(space, len(by_row))
        state.first_task = published
        if phase == BUILD and space.rules[0].is_distributed:
            counters[WITHHELD] = n_tasks
            atomic_add(counters, HALTED, AWAITING_REDUCE)
            return
        atomic_add(counters, PUBLISHED, n_tasks)
