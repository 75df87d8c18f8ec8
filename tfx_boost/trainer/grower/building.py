"""The tasks that sum or count a node's rows, from whichever form of the bins is quickest."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import atomic_add, atomic_replace, inlined, subroutine, yield_core
from tfx_boost.trainer.grower import workspace as ws
from tfx_boost.trainer.grower.bundles import Bundles, add_bundled, unfold
from tfx_boost.trainer.grower.compressed import (
    Entries,
    RowsByBin,
    add_entries,
    count_entries,
    subtract_entries,
)
from tfx_boost.trainer.grower.histograms import (
    add_cells,
    add_rows,
    clear,
    count_rows,
    fill_rest_bins,
    sum_rows,
)
from tfx_boost.trainer.grower.workspace import Scratch, Workspace


class Bins(NamedTuple):
    """As in the layout."""

    by_column: NDArray
    entries: Entries
    by_bin: RowsByBin
    bundles: Bundles
    rest_bins: NDArray


@inlined
def rows_of(space: Workspace, index: int, lane: int) -> NDArray:
    """A node's rows in one lane."""
    order = space.order[space.nodes[index].depth & 1]
    return order[space.segments[index, lane, 0] : space.segments[index, lane, 1]]


@inlined
def build_lane(
    space: Workspace, scratch: Scratch, by_row: NDArray, bins: Bins, packed: NDArray, task: int
) -> None:
    """Build one lane's part of a histogram, for one channel and block, and merge it in.

    Entries and bundles give all blocks at once. An undivided job has all lanes in one task.
    """
    rules, n_jobs = space.rules[0], space.state[0].n_jobs
    has_entries, has_bundles = len(bins.entries.row_start) > 0, len(bins.bundles.by_row) > 0
    n_blocks = 1 if rules.builds_whole else len(by_row)
    width = len(space.monotone) // n_blocks
    # A lane's nodes follow each other, as their rows share cache lines.
    place, channel = task % n_jobs, task // n_jobs % len(packed)
    lane, block = divmod(task // (n_jobs * len(packed)), n_blocks)
    job = space.jobs[place]
    if not job.is_prebuilt or (lane > 0 and not job.is_divided):
        return
    node, pairs = space.nodes[job.built], packed[channel]
    bin_start = space.bin_start[block * width : (block + 1) * width + 1]
    start, stop = 2 * bin_start[0], 2 * bin_start[width]
    whole = space.histograms[node.slot, channel]
    cells = scratch.histogram if job.is_divided else whole
    clear(cells[start:stop])
    count = hessian = gradient = 0
    for turn in range(lane, lane + 1 if job.is_divided else rules.n_lanes):
        rows = rows_of(space, job.built, turn)
        if has_entries:
            count += add_entries(bins.entries, rows, pairs, cells)
        elif has_bundles:
            count += add_bundled(bins.bundles, rows, pairs, rules.is_narrow, scratch)
        else:
            quads, narrow = by_row[block], scratch.narrow
            starts = bin_start[: len(bins.by_column) - block * width + 4]  # No quad of padding.
            count += add_rows(
                quads, np.int64(0), starts, rows, pairs, rules.is_narrow, narrow, cells
            )
        if rules.builds_whole:
            sums = sum_rows(rows, pairs)
            hessian, gradient = hessian + sums[0], gradient + sums[1]
    if rules.builds_whole:
        unfold(bins.bundles, scratch.bundled, cells)
        fill_rest_bins(bins.rest_bins, bin_start, (hessian, gradient), cells)
    if job.is_subtracted:
        _take_from_parent(space, bins.entries, job, pairs, channel)
    while not atomic_replace(space.counters, ws.LOCKS + place, 0, 1):
        yield_core()
    if job.is_divided:
        add_cells(whole[start:stop], cells[start:stop])
    if block == 0 and channel == 0:
        node.rows += count
    atomic_add(space.counters, ws.LOCKS + place, -1)


@inlined
def _take_from_parent(
    space: Workspace, entries: Entries, job: Any, packed: NDArray, channel: int
) -> None:
    """Leave the sibling's histogram, in fewer steps than it has bins."""
    built = space.histograms[space.nodes[job.built].slot, channel]
    parent = space.histograms[space.nodes[job.sibling].slot, channel]
    for lane in range(space.rules[0].n_lanes):
        subtract_entries(entries, rows_of(space, job.built, lane), packed, parent)
    for column in range(len(entries.rest_bins)):
        for half in range(2):
            cell = 2 * entries.rest_bins[column] + half
            parent[cell] -= built[cell]


@subroutine
def count_column(
    space: Workspace, bins: Bins, packed: NDArray, candidate: int, column: int
) -> None:
    """Count this worker's rows of a job's node by bin. Compressed rows give all columns at once."""
    job, bin_start = space.jobs[candidate >> 1], space.bin_start
    is_whole, counts = space.rules[0].is_compressed, space.counts[candidate]
    counts = counts if is_whole else counts[bin_start[column] : bin_start[column + 1]]
    clear(counts)
    n_rows = 0
    for lane in range(space.rules[0].n_lanes):
        rows = rows_of(space, job.sibling if candidate & 1 else job.built, lane)
        if is_whole:
            n_rows += count_entries(bins.entries, rows, packed[0], counts)
        else:
            count_rows(rows, bins.by_column[column], packed[0], counts)
    for other in range(len(bins.by_column) if is_whole else 0):
        if space.doubts[candidate, other] > -np.inf:
            rest = n_rows
            for index in range(bin_start[other], bin_start[other + 1]):
                rest -= counts[index]
            counts[bins.entries.rest_bins[other]] += rest


@inlined
def count_doubted(space: Workspace, bins: Bins, packed: NDArray, candidate: int) -> None:
    for column in range(len(bins.by_column)):
        if space.doubts[candidate, column] > -np.inf:
            count_column(space, bins, packed, candidate, column)
            if space.rules[0].is_compressed:
                return
