"""The task that completes and searches a job's histograms in a strip of columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import inlined, splitmix64, subroutine
from tfx_boost.trainer.grower import workspace as ws
from tfx_boost.trainer.grower.building import Bins, count_column, rows_of
from tfx_boost.trainer.grower.histograms import add_rows, clear, subtract_cells
from tfx_boost.trainer.grower.planner import outranks
from tfx_boost.trainer.grower.screening import Source, screen
from tfx_boost.trainer.grower.small_nodes import gather
from tfx_boost.trainer.grower.splits import Candidate, Columns, search
from tfx_boost.trainer.grower.workspace import NONE, Scratch, Workspace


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


@subroutine
def complete(
    space: Workspace,
    scratch: Scratch,
    job: Any,
    quads: NDArray,
    packed: NDArray,
    span: tuple[int, int],
    place_in_block: int,
) -> int:
    """Finish a job's histograms in a `span` of columns, and count the built node's rows."""
    rules, node, quad = space.rules[0], space.nodes[job.built], place_in_block >> 2
    starts, count = space.bin_start[span[0] : span[1] + 1], node.rows if job.is_prebuilt else 0
    strip = slice(2 * starts[0], 2 * starts[-1])
    for channel in range(len(packed)):
        cells, pairs = space.histograms[node.slot, channel], packed[channel]
        if not job.is_prebuilt:
            clear(cells[strip])
            added = 0
            for lane in range(rules.n_lanes):
                rows = rows_of(space, job.built, lane)
                added += add_rows(
                    quads, quad, starts, rows, pairs, rules.is_narrow, scratch.narrow, cells
                )
            count = max(count, added)
        if job.sibling != NONE and not job.is_subtracted:
            parent_cells = space.histograms[space.nodes[job.sibling].slot, channel]
            subtract_cells(parent_cells[strip], cells[strip])
    return count


@inlined
def search_strip(
    space: Workspace,
    scratch: Scratch,
    by_row: NDArray,
    bins: Bins,
    packed: NDArray,
    task: int,
) -> None:
    """Doubts are settled at once, or if they are pooled, in a second call after the counting."""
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
    quads, count = by_row[block], space.nodes[job.built].rows
    if job.is_small:
        count = 0
        for lane in range(rules.n_lanes):
            count = gather(rows_of(space, job.built, lane), packed, count, scratch)
    elif not is_searched:
        count = complete(space, scratch, job, quads, packed, (first, last), first - block * width)

    for side in range(1 if job.sibling == NONE else 2):
        index, candidate = job.sibling if side else job.built, 2 * place + side
        node, n_rows = space.nodes[index], job.parent_rows - count if side else count
        if n_rows:  # The tasks that share a node all write the same number.
            node.rows = n_rows
        best, values = space.proposals[candidate, strip], space.proposed_values[candidate, strip]
        columns = Columns(bin_start, space.is_categorical, space.monotone)
        histogram, allowed = space.histograms[node.slot], space.allowed[candidate]
        least_rows = rules.screened_small_rows if job.is_small else rules.screened_rows
        is_screened, top = n_rows >= least_rows and not is_searched, -np.inf
        if is_screened:
            cells = histogram[0][: 0 if job.is_small else histogram.shape[1]]
            source = Source(cells, bins.rest_bins, quads, block * width)
            top = screen(source, n_rows, rules, columns, allowed, (first, last), scratch)

        # If no gain is known yet, the most promising column is tried for one. Then comes the whole
        # strip, and then one doubted column at a time.
        column, is_trial = NONE, top > space.floors[candidate] == -np.inf
        while True:
            is_whole = column == NONE
            floor = max(space.floors[candidate], rules.screened_gain)
            lowest, highest = (top, top) if is_trial else (floor, np.inf)
            for other in range(first, last if is_screened and is_whole else 0):
                scratch.allowed[other] = allowed[other] & (
                    lowest <= scratch.bounds[other] <= highest
                )
            low, high = (first, last) if is_whole else (column, column + 1)
            leaf = Candidate(
                node=node,
                n_rows=n_rows,
                value=space.values[index],
                histogram=scratch.column if job.is_small else histogram,
                allowed=scratch.allowed if is_screened and is_whole else allowed,
                rules=rules,
                key=splitmix64(~rules.key, index),
                best=best if is_whole else scratch.split[0],
                child_values=values if is_whole else scratch.child_values,
                doubts=space.doubts[candidate],
                counts=space.counts[candidate][bin_start[low] : 0 if is_whole else bin_start[high]],
            )
            if not (is_whole and is_searched):
                search(leaf, columns, (low, high), (job.is_small, quads, block * width), scratch)
            is_found = not is_whole and leaf.best.column != NONE
            if is_found and outranks(leaf.best.penalized_gain, column, best):
                space.proposals[candidate, strip] = leaf.best
                for entry in range(len(values)):
                    values[entry] = leaf.child_values[entry]
            if best.column != NONE and best.penalized_gain > floor:
                space.floors[candidate] = best.penalized_gain
            if is_trial:
                is_trial = False
                continue
            if rules.pools_doubts and not is_searched:
                break
            column = take_doubt(leaf.doubts, first, last, best, floor)
            if column == NONE:
                break
            if not rules.counts_ahead:
                count_column(space, bins, packed, candidate, column)
