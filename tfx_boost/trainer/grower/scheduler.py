"""The loop that every thread runs while a tree grows.

Threads claim the tasks of a phase one at a time. Whichever finishes the last one plans the next
phase. No thread ever waits for another to arrive, so one that is late or shares its core with
other work costs little.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import (
    atomic_add,
    atomic_load,
    atomic_replace,
    inlined,
    kernel,
    splitmix64,
    subroutine,
    yield_core,
)
from tfx_boost.trainer.grower import workspace as ws
from tfx_boost.trainer.grower.bundles import Bundles, add_bundled
from tfx_boost.trainer.grower.compressed import Entries, add_entries, count_entries, look_up
from tfx_boost.trainer.grower.histograms import (
    add_cells,
    add_rows,
    clear,
    count_rows,
    subtract_cells,
)
from tfx_boost.trainer.grower.partition import assign_children, expand, partition, partition_sample
from tfx_boost.trainer.grower.planner import outranks, plan
from tfx_boost.trainer.grower.sparse import gather
from tfx_boost.trainer.grower.splits import Candidate, Columns, search
from tfx_boost.trainer.grower.workspace import NONE, Scratch, Workspace

_SPINS_BEFORE_YIELD = 2000


class Bins(NamedTuple):
    """As in the layout."""

    by_column: NDArray
    entries: Entries
    bundles: Bundles


@inlined
def column_of(bins: Bins, column: int, rows: NDArray, scratch: Scratch) -> NDArray:
    """A column's bins by row number, which hold at least for these `rows`."""
    if len(bins.entries.row_start) == 0:
        return bins.by_column[column]
    look_up(bins.entries, np.int64(column), rows, scratch.bins)
    return scratch.bins


@subroutine
def span(segments: NDArray, node: int, lane: int) -> slice:
    return slice(segments[node, lane, 0], segments[node, lane, 1])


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
    column = column_of(bins, split.column, rows, scratch)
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
        rows = space.order[node.depth & 1][span(space.segments, index, lane)]
        if node.is_split:
            expand(split.left_bins, scratch.goes_left)
            column = column_of(bins, split.column, rows, scratch)
            assign_children(rows, column, scratch.goes_left, node.left, space.leaf_of)
        else:
            for place in range(len(rows)):
                space.leaf_of[rows[place]] = index


@inlined
def build_lane(
    space: Workspace, scratch: Scratch, by_row: NDArray, bins: Bins, packed: NDArray, task: int
) -> None:
    """Build one lane's part of a histogram, for one channel and block, and merge it in."""
    n_blocks, n_jobs = len(by_row), space.state[0].n_jobs
    width = len(space.monotone) // n_blocks
    # A lane's nodes follow each other, as their rows share cache lines.
    place, channel = task % n_jobs, task // n_jobs % len(packed)
    lane, block = divmod(task // (n_jobs * len(packed)), n_blocks)
    job = space.jobs[place]
    is_compressed = space.rules[0].is_compressed
    is_read_whole = is_compressed or len(bins.bundles.by_row) > 0
    if not job.is_shared or (is_read_whole and block > 0):
        return
    width = len(space.monotone) if is_read_whole else width
    node = space.nodes[job.built]
    bin_start = space.bin_start[block * width : (block + 1) * width + 1]
    start, stop = 2 * bin_start[0], 2 * bin_start[width]
    rows = space.order[node.depth & 1][span(space.segments, job.built, lane)]
    own, may_narrow = scratch.histogram, space.rules[0].is_narrow
    clear(own[start:stop])
    quads, pairs = by_row[block], packed[channel]
    if is_compressed:
        count = add_entries(bins.entries, bin_start, rows, pairs, own)
    elif is_read_whole:
        count = add_bundled(bins.bundles, bin_start, rows, pairs, may_narrow, scratch)
    else:
        narrow = scratch.narrow
        count = add_rows(quads, np.int64(0), bin_start, rows, pairs, may_narrow, narrow, own)
    while not atomic_replace(space.counters, ws.LOCKS + place, 0, 1):
        yield_core()
    add_cells(space.histograms[node.slot, channel][start:stop], own[start:stop])
    if block == 0 and channel == 0:
        node.rows += count
    atomic_add(space.counters, ws.LOCKS + place, -1)


@subroutine
def count_column(
    space: Workspace, bins: Bins, packed: NDArray, candidate: int, column: int
) -> None:
    """Count this worker's rows of a job's node by bin. Compressed rows give all columns at once."""
    job, bin_start = space.jobs[candidate >> 1], space.bin_start
    is_whole = space.rules[0].is_compressed
    index = job.sibling if candidate & 1 else job.built
    order, counts = space.order[space.nodes[index].depth & 1], space.counts[candidate]
    counts = counts if is_whole else counts[bin_start[column] : bin_start[column + 1]]
    clear(counts)
    for lane in range(space.rules[0].n_lanes):
        rows = order[span(space.segments, index, lane)]
        if is_whole:
            count_entries(bins.entries, bin_start, rows, packed[0], counts)
        else:
            count_rows(rows, bins.by_column[column], packed[0], counts)


@inlined
def count_doubted(space: Workspace, bins: Bins, packed: NDArray, candidate: int) -> None:
    for column in range(len(bins.by_column)):
        if space.doubts[candidate, column] > -np.inf:
            count_column(space, bins, packed, candidate, column)
            if space.rules[0].is_compressed:
                return


@inlined
def has_doubts(doubts: NDArray, place: int, first: int, last: int) -> bool:
    """Whether either node of a job has one in these columns."""
    top = -np.inf
    for column in range(first, last):
        top = max(top, doubts[2 * place, column], doubts[2 * place + 1, column])
    return top > -np.inf


@inlined
def take_doubt(doubts: NDArray, first: int, last: int, best: Any, floor: float) -> int:
    """The column with the best doubted cut if that could win, or else NONE, with no doubt left."""
    top = first
    for column in range(first, last):
        top = column if doubts[column] > doubts[top] else top
    if doubts[top] >= floor and outranks(doubts[top], top, best):
        return top
    for column in range(first, last):
        doubts[column] = -np.inf
    return NONE


@inlined
def search_strip(
    space: Workspace,
    scratch: Scratch,
    by_row: NDArray,
    bins: Bins,
    packed: NDArray,
    task: int,
) -> None:
    """Complete and search a job's histograms in some columns, while they are in the cache.

    Doubts are settled at once, or if they are pooled, in a second call after the counting.
    """
    rules, strips = space.rules[0], space.state[0].strips
    is_searched = space.state[0].phase == ws.SETTLE
    width = len(space.monotone) // len(by_row)
    place, strip = divmod(task, len(by_row) * strips)
    block, part = divmod(strip, strips)
    first = block * width + 4 * (width // 4 * part // strips)
    last = block * width + 4 * (width // 4 * (part + 1) // strips)
    if is_searched and not has_doubts(space.doubts, place, first, last):
        return
    job, bin_start = space.jobs[place], space.bin_start
    node, start, stop = space.nodes[job.built], 2 * bin_start[first], 2 * bin_start[last]

    is_built = job.is_shared or (is_searched and not job.is_sparse)
    count, quads = node.rows if is_built else 0, by_row[block]
    for lane in range(rules.n_lanes if job.is_sparse else 0):
        rows = space.order[node.depth & 1][span(space.segments, job.built, lane)]
        count = gather(rows, packed, count, scratch)
    for channel in range(0 if job.is_sparse or is_searched else len(packed)):
        cells = space.histograms[node.slot, channel]
        if not job.is_shared:
            clear(cells[start:stop])
            added, quad = 0, (first - block * width) >> 2
            for lane in range(rules.n_lanes):
                rows = space.order[node.depth & 1][span(space.segments, job.built, lane)]
                starts, is_narrow = bin_start[first : last + 1], rules.is_narrow
                added += add_rows(
                    quads, quad, starts, rows, packed[channel], is_narrow, scratch.narrow, cells
                )
            count = max(count, added)
        if job.sibling != NONE:
            parent_cells = space.histograms[space.nodes[job.sibling].slot, channel]
            subtract_cells(parent_cells[start:stop], cells[start:stop])

    for side in range(1 if job.sibling == NONE else 2):
        index, candidate = job.sibling if side else job.built, 2 * place + side
        node, n_rows = space.nodes[index], job.parent_rows - count if side else count
        if n_rows:  # The tasks that share a node all write the same number.
            node.rows = n_rows
        best, values = space.proposals[candidate, strip], space.proposed_values[candidate, strip]
        columns, column = Columns(bin_start, space.is_categorical, space.monotone), NONE
        while True:  # The whole strip first, and then one doubted column at a time.
            is_whole = column == NONE
            low, high = (first, last) if is_whole else (column, column + 1)
            leaf = Candidate(
                node=node,
                n_rows=n_rows,
                value=space.values[index],
                histogram=scratch.column if job.is_sparse else space.histograms[node.slot],
                allowed=space.allowed[candidate],
                rules=rules,
                key=splitmix64(~rules.key, index),
                best=best if is_whole else scratch.split[0],
                child_values=values if is_whole else scratch.child_values,
                doubts=space.doubts[candidate],
                counts=space.counts[candidate][bin_start[low] : 0 if is_whole else bin_start[high]],
            )
            if not (is_whole and is_searched):
                search(leaf, columns, (low, high), (job.is_sparse, quads, block * width), scratch)
            is_found = not is_whole and leaf.best.column != NONE
            if is_found and outranks(leaf.best.penalized_gain, column, best):
                space.proposals[candidate, strip] = leaf.best
                for entry in range(len(values)):
                    values[entry] = leaf.child_values[entry]
            if rules.pools_doubts and not is_searched:
                break
            floor = -np.inf  # What other strips have found spares work, and changes no result.
            for other in range(space.proposals.shape[1] if is_searched else 0):
                floor = max(floor, space.proposals[candidate, other].penalized_gain)
            column = take_doubt(leaf.doubts, first, last, best, floor)
            if column == NONE:
                break
            if not rules.counts_ahead:
                count_column(space, bins, packed, candidate, column)


@kernel
def work(space: Workspace, scratch: Scratch, by_row: NDArray, bins: Bins, packed: NDArray) -> None:
    """Run tasks until the tree is done or its sums must be reduced."""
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
