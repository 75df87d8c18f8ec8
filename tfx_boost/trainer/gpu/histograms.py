"""Sums the packed gradients of nodes' rows by bin.

A block of threads sums 32 columns at a time in shared memory, whose atomic additions have 32 bits.
The 32 threads of a warp always add to different columns, and each column has a bank of that memory
to itself, so no thread waits for another, however the rows fall into bins.
"""

import numpy as np
from numba import cuda, types

from tfx_boost.trainer.gpu import warp
from tfx_boost.trainer.gpu.compiling import SIMULATED, WARP, device_function, gpu_kernel
from tfx_boost.trainer.gpu.step import Step
from tfx_boost.trainer.gpu.team import barrier, each, is_leader
from tfx_boost.trainer.grower.workspace import BLOCK_COLUMNS, MAX_BINS, NARROW_BITS, NONE

BIN_CELLS = 2 * BLOCK_COLUMNS

_BUILD_THREADS = 4 if SIMULATED else 1024
_ROWS_IN_FLIGHT = 4
_SPILL_BITS = 28
"""Now and then a cell that has outgrown these bits is moved to the 64-bit sums."""
_SPILL_ROWS = (2**31 - 2**_SPILL_BITS) >> NARROW_BITS
_PLANE_BITS = 15
"""Pairs that are not narrow are summed in two planes: their low bits, and then the rest."""
_JOB_ROWS = 1024
"""Emptying the shared memory costs about as much as adding this many rows."""
_LEAST_SHARE = 2048
_TILE_BINS = 8


@gpu_kernel(WARP)
def locate(step: Step) -> None:
    """Find the rows that each job sums, now that their parents are partitioned."""
    header, work = step.header[0], np.int64(0)
    first, last = warp.share(header.n_jobs)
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
    earlier = warp.scan(work)[0]
    for place in range(first, last):
        step.builds[place].end += earlier


@gpu_kernel(_BUILD_THREADS, blocks=1, shared_bytes=4 * MAX_BINS * BIN_CELLS)
def build(
    step: Step, by_row: np.ndarray, packed: np.ndarray, order: np.ndarray, sums: np.ndarray
) -> None:
    """Add to `sums`, shape (jobs, channels, blocks, bins * 32 columns * 2 halves).

    The jobs are laid end to end, once for each channel and block of columns, and each block of
    threads takes an equal stretch. `by_row` has the shape (blocks, rows * parts).
    """
    cells, header = cuda.shared.array(0, types.int32), step.header[0]
    if header.n_jobs == 0:
        return
    per_sweep, n_blocks = step.builds[header.n_jobs - 1].end, len(by_row)
    work = per_sweep * sums.shape[1] * n_blocks
    share = max((work + cuda.gridDim.x - 1) // cuda.gridDim.x, _LEAST_SHARE)
    at = cuda.blockIdx.x * share
    until = min(at + share, work)
    for cell in range(cuda.threadIdx.x, sums.shape[3] if at < until else 0, _BUILD_THREADS):
        cells[np.uint32(cell)] = 0
    barrier()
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
        octets, own_packed = by_row[block], packed[header.channel + channel]
        rows, out = order[depth & 1], sums[place, channel, block]
        is_narrow = step.rules[0].is_narrow
        for plane in range(1 if is_narrow else 2):
            shift = _PLANE_BITS * plane
            mask = -1 if is_narrow or plane else 2**_PLANE_BITS - 1
            for first in range(start, stop, _SPILL_ROWS):
                last = min(first + _SPILL_ROWS, stop)
                n_idle = _add_rows(octets, own_packed, rows, depth, first, last, shift, mask, cells)
                count = (last - first if is_leader() else 0) - n_idle
                if count and sweep == 0 and plane == 0:
                    cuda.atomic.add(step.counts, place, count)
                barrier()
                _spill(cells, 2**_SPILL_BITS if last < stop else 1, shift, out)
                barrier()


@device_function
def _add_rows(
    octets: np.ndarray,
    packed: np.ndarray,
    rows: np.ndarray,
    depth: int,
    start: int,
    stop: int,
    shift: int,
    mask: int,
    cells: np.ndarray,
) -> np.int64:
    """A thread takes eight of a row's columns. Return this thread's share of the idle rows.

    With fewer than 32 columns a warp takes more rows, and sums them in copies of the histogram.
    """
    thread, part_bits = np.int64(cuda.threadIdx.x), len(octets) // len(packed) >> 1
    part, stride = thread & (1 << part_bits) - 1, _BUILD_THREADS >> part_bits
    own_octets, first_bank, turn = octets[part:], 8 * (thread & 3), thread >> 2 & 7
    row = cuda.local.array(_ROWS_IN_FLIGHT, np.uint32)
    pair = cuda.local.array(_ROWS_IN_FLIGHT, np.int64)
    octet = cuda.local.array(_ROWS_IN_FLIGHT, np.uint64)
    listed, length = rows[start:], np.int32(stop - start)
    at, n_idle = np.int32(thread >> part_bits), np.int32(0)
    while at < length:
        for ahead in range(_ROWS_IN_FLIGHT):
            index = np.uint32(min(np.int32(at + ahead * stride), np.int32(length - 1)))
            row[ahead] = listed[index] if depth else np.uint32(start + index)
        for ahead in range(_ROWS_IN_FLIGHT):
            pair[ahead] = packed[row[ahead]]
            octet[ahead] = own_octets[np.uint64(row[ahead]) << np.uint64(part_bits)]
        for ahead in range(_ROWS_IN_FLIGHT):
            # Zeros are added too: behind a branch, the loads above would wait for each other.
            is_within = np.int32(at + ahead * stride) < length
            n_idle = np.int32(n_idle + (is_within and pair[ahead] == 0))
            kept = mask if is_within else 0
            hessian = np.int32(pair[ahead] << 32 >> 32 >> shift & kept)
            gradient = np.int32(pair[ahead] >> 32 >> shift & kept)
            # Threads that share a bank's eight columns each start at another.
            bins = octet[ahead] >> np.uint64(8 * turn) | octet[ahead] << np.uint64(-8 * turn & 63)
            for byte in range(8):
                index = np.uint32(bins >> np.uint64(8 * byte) & np.uint64(255))
                cell = np.uint32(index * BIN_CELLS + first_bank + (byte + turn & 7))
                cuda.atomic.add(cells, cell, hessian)
                cuda.atomic.add(cells[BLOCK_COLUMNS:], cell, gradient)
        at = np.int32(at + _ROWS_IN_FLIGHT * stride)
    return np.int64(n_idle if part == 0 else 0)


@device_function
def _spill(cells: np.ndarray, least: int, shift: int, out: np.ndarray) -> None:
    """Move the cells that are at least this large to `out`, where a bin's halves are adjacent."""
    first = cuda.blockIdx.x * len(out) // cuda.gridDim.x & -BIN_CELLS  # So blocks do not queue up.
    for turn in range(first + cuda.threadIdx.x, first + len(out), _BUILD_THREADS):
        index = turn if turn < len(out) else turn - len(out)
        cell = np.uint32(index & -BIN_CELLS | (index & 1) * BLOCK_COLUMNS | index >> 1 & 31)
        value = np.int64(cells[cell])
        if abs(value) >= least:
            cuda.atomic.add(out, np.uint32(index), value << shift)
            cells[cell] = 0


@gpu_kernel()
def complete(
    step: Step, sums: np.ndarray, bin_start: np.ndarray, stride: int, histograms: np.ndarray
) -> None:
    """Move `sums`, whose copies lie `stride` columns apart, to both candidates' histograms."""
    n_jobs, n_channels, n_blocks = step.header[0].n_jobs, sums.shape[1], sums.shape[2]
    for place in each(n_jobs if cuda.blockIdx.x == 0 else 0):
        job, count = step.builds[place], step.counts[place]
        summed = 2 * place + np.int64(job.is_swapped)
        step.nodes[summed].rows, step.nodes[summed ^ 1].rows = count, job.parent_rows - count
    n_tiles = (sums.shape[3] // BIN_CELLS + _TILE_BINS - 1) // _TILE_BINS
    task, width = np.int64(cuda.blockIdx.x), (len(bin_start) - 1) // n_blocks
    while task < n_jobs * n_channels * n_blocks * n_tiles:
        sweep, tile = divmod(task, n_tiles)
        place, block = sweep // (n_channels * n_blocks), sweep % n_blocks
        channel = sweep // n_blocks % n_channels
        own, is_swapped = sums[place, channel, block], step.builds[place].is_swapped
        built, sibling = step.nodes[2 * place].slot, step.nodes[2 * place + 1].slot
        for item in each(_TILE_BINS * BIN_CELLS):
            # A warp takes four columns of four bins, and so whole sectors of both arrays.
            half, column = item & 1, item >> 1 & 3 | item >> 3 & 28
            index = tile * _TILE_BINS + (item >> 3 & 3 | item >> 6 & ~3)
            if column >= width:
                continue
            first = bin_start[block * width + column]
            if first + index >= bin_start[block * width + column + 1]:
                continue
            value, copy, cell = np.int64(0), column, np.uint64(2 * (first + index) + half)
            while copy < BLOCK_COLUMNS:
                source = np.uint32(index * BIN_CELLS + 2 * copy + half)
                # A store that did not wait for this load would hold up all others behind it.
                if own[source]:
                    value, own[source] = value + own[source], 0
                copy += stride
            if sibling != NONE:
                rest = histograms[sibling, channel, cell] - value
                value, rest = (rest, value) if is_swapped else (value, rest)
                histograms[sibling, channel, cell] = rest
            histograms[built, channel, cell] = value
        task += cuda.gridDim.x
