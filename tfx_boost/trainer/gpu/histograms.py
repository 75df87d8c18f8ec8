"""Sums the words of nodes' rows by bin.

A block of threads sums 32 columns at a time in shared memory, whose atomic additions have 32 bits.
The 32 threads of a warp always add to different columns, and each column has a bank of that memory
to itself, so no thread waits for another, however the rows fall into bins.
"""

import numpy as np
from numba import cuda, types

from tfx_boost.trainer.gpu.compiling import THREADS, device_function, gpu_kernel
from tfx_boost.trainer.gpu.step import Step
from tfx_boost.trainer.gpu.team import each, leads, meet, member_share, scan
from tfx_boost.trainer.grower.layout import Layout
from tfx_boost.trainer.grower.workspace import BLOCK_COLUMNS, MAX_BINS, NONE, PACKED_BITS

BIN_CELLS = 2 * BLOCK_COLUMNS
BUILDERS_PER_PROCESSOR = 2

_ROWS_IN_FLIGHT = 4
_SPILL_BITS = 28
"""Now and then a cell that has outgrown these bits is moved to the 64-bit sums."""
_SPILL_ROWS = (2**31 - 2**_SPILL_BITS) >> PACKED_BITS
_PLANE_BITS = 15
"""Words that are not packed are summed in two planes: their low bits, and then the rest."""
_JOB_ROWS = 1024
"""Emptying the shared memory costs about as much as adding this many rows."""
_LEAST_SHARE = 2048


@gpu_kernel(64)
def locate(step: Step) -> None:
    """Find the rows that each job sums, now that their parents are partitioned."""
    header, work = step.header[0], np.int64(0)
    first, last = member_share(header.n_jobs)
    for place in range(first, last):
        build = step.builds[place]
        if build.parent != NONE:
            parent, moved, side = step.parents[build.parent], step.moved[build.parent], build.side
            has_sibling = step.nodes[2 * place + 1].slot != NONE
            if header.may_swap and has_sibling and moved[side] > moved[1 - side]:
                build.is_swapped, side = True, 1 - side
            build.start = parent.stop - moved[side] if side else parent.start
            build.stop = build.start + moved[side]
        work += _JOB_ROWS + build.stop - build.start
        build.end = work
    earlier = scan(work)[0]
    for place in range(first, last):
        step.builds[place].end += earlier


@gpu_kernel(512, BUILDERS_PER_PROCESSOR, shared_bytes=4 * MAX_BINS * BIN_CELLS)
def build(
    step: Step, by_row: np.ndarray, words: np.ndarray, order: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums`, shape (jobs, channels, blocks, bins * 32 columns * 2 halves).

    The jobs are laid end to end, once for each channel and block of columns, and each block of
    threads takes an equal stretch.
    """
    cells, header = cuda.shared.array(0, types.int32), step.header[0]
    if header.n_jobs == 0:
        return
    per_sweep, n_blocks = step.builds[header.n_jobs - 1].end, len(by_row)
    work = per_sweep * sums.shape[1] * n_blocks
    share = max((work + cuda.gridDim.x - 1) // cuda.gridDim.x, _LEAST_SHARE)
    at = cuda.blockIdx.x * share
    until = min(at + share, work)
    for cell in each(sums.shape[3] if at < until else 0):
        cells[np.uint32(cell)] = 0
    meet()
    while at < until:
        sweep, offset, place = at // per_sweep, at % per_sweep, 0
        while step.builds[place].end <= offset:
            place += 1
        job, depth = step.builds[place], step.nodes[2 * place].depth
        length = min(job.end - offset, until - at)
        stop = job.stop - (job.end - offset - length)
        start = max(stop - length, job.start)
        at += length
        channel, block = sweep // n_blocks, sweep % n_blocks
        octets, own_words = by_row[block], words[header.channel + channel]
        rows, out, is_packed = (
            order[depth & 1],
            sums[place, channel, block],
            step.rules[0].is_packed,
        )
        for plane in range(1 if is_packed else 2):
            shift = _PLANE_BITS * plane
            mask = -1 if is_packed or plane else 2**_PLANE_BITS - 1
            for first in range(start, stop, _SPILL_ROWS):
                last = min(first + _SPILL_ROWS, stop)
                n_idle = _add_rows(octets, own_words, rows, depth, first, last, shift, mask, cells)
                count = (last - first if leads() else 0) - n_idle
                if count and sweep == 0 and plane == 0:
                    cuda.atomic.add(step.counts, place, count)
                meet()
                _spill(cells, 2**_SPILL_BITS if last < stop else 1, shift, out)
                meet()


@device_function
def _add_rows(
    octets: np.ndarray,
    words: np.ndarray,
    rows: np.ndarray,
    depth: int,
    start: int,
    stop: int,
    shift: int,
    mask: int,
    cells: np.ndarray,
) -> int:
    """A thread takes eight of a row's columns. Return this thread's share of the idle rows.

    With fewer than 32 columns a warp takes more rows, and sums them in copies of the histogram.
    """
    thread, n_parts = np.int64(cuda.threadIdx.x), octets.shape[1]
    part, stride = thread & (n_parts - 1), cuda.blockDim.x >> (n_parts >> 1)
    first_bank, turn = 8 * (thread & 3), thread >> 2
    row = cuda.local.array(_ROWS_IN_FLIGHT, np.uint32)
    word = cuda.local.array(_ROWS_IN_FLIGHT, np.int64)
    octet = cuda.local.array(_ROWS_IN_FLIGHT, np.int64)
    at, n_idle = start + (thread >> (n_parts >> 1)), 0
    while at < stop:
        for ahead in range(_ROWS_IN_FLIGHT):
            index = np.uint32(min(at + ahead * stride, stop - 1))
            row[ahead] = rows[index] if depth else index
        for ahead in range(_ROWS_IN_FLIGHT):
            word[ahead], octet[ahead] = words[row[ahead]], octets[row[ahead], np.uint32(part)]
        for ahead in range(_ROWS_IN_FLIGHT):
            # Zeros are added too: behind a branch, the loads above would wait for each other.
            is_within = at + ahead * stride < stop
            n_idle += is_within and word[ahead] == 0
            kept = mask if is_within else 0
            hessian = np.int32(word[ahead] << 32 >> 32 >> shift & kept)
            gradient = np.int32(word[ahead] >> 32 >> shift & kept)
            for column in range(8):
                byte = (column + turn) & 7
                cell = (octet[ahead] >> 8 * byte & 255) * BIN_CELLS + first_bank + byte
                cuda.atomic.add(cells, np.uint32(cell), hessian)
                cuda.atomic.add(cells, np.uint32(cell + BLOCK_COLUMNS), gradient)
        at += _ROWS_IN_FLIGHT * stride
    return n_idle if part == 0 else 0


@device_function
def _spill(cells: np.ndarray, least: int, shift: int, out: np.ndarray) -> None:
    """Move the cells that are at least this large to `out`, where a bin's halves are adjacent."""
    for index in each(len(out)):
        cell = np.uint32(index & -BIN_CELLS | (index & 1) * BLOCK_COLUMNS | index >> 1 & 31)
        value = np.int64(cells[cell])
        if abs(value) >= least:
            cuda.atomic.add(out, np.uint32(index), value << shift)
            cells[cell] = 0


def sources_of(layout: Layout, bin_start: np.ndarray, n_bins: int) -> np.ndarray:
    """Where each cell of a histogram lies among a channel's sums, which have `n_bins` bins."""
    columns = np.repeat(np.arange(len(bin_start) - 1), np.diff(bin_start))
    blocks, places = np.divmod(columns, layout.width)
    bins = blocks * n_bins + np.arange(len(columns)) - bin_start[columns]
    return ((bins * BIN_CELLS + 2 * places)[:, None] + np.arange(2)).ravel()


@gpu_kernel(THREADS, blocks=4)
def complete(
    step: Step, sums: np.ndarray, sources: np.ndarray, stride: int, histograms: np.ndarray
) -> None:
    """Turn `sums`, shape (jobs, channels, cells), into both seats' histograms, and clear them."""
    n_jobs, n_channels, n_threads = step.header[0].n_jobs, sums.shape[1], cuda.blockDim.x
    for place in each(n_jobs if cuda.blockIdx.x == 0 else 0):
        job, count = step.builds[place], step.counts[place]
        summed = 2 * place + np.int64(job.is_swapped)
        step.nodes[summed].rows, step.nodes[summed ^ 1].rows = count, job.parent_rows - count
    n_tiles = (len(sources) + n_threads - 1) // n_threads
    for task in range(cuda.blockIdx.x, n_jobs * n_channels * n_tiles, cuda.gridDim.x):
        cell, sweep = task % n_tiles * n_threads + cuda.threadIdx.x, task // n_tiles
        if cell >= len(sources):
            continue
        place, channel = sweep // n_channels, sweep % n_channels
        own, source, value = sums[place, channel], sources[cell], np.int64(0)
        for copy in range(source, source + BIN_CELLS, 2 * stride):
            value += own[copy]
            own[copy] = 0
        built, derived = step.nodes[2 * place].slot, step.nodes[2 * place + 1].slot
        if derived != NONE:
            rest = histograms[derived, channel, cell] - value
            if step.builds[place].is_swapped:
                value, rest = rest, value
            histograms[derived, channel, cell] = rest
        histograms[built, channel, cell] = value
