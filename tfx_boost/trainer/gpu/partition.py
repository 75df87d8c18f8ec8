"""Sends rows down splits."""

import numpy as np
from numba import cuda

from tfx_boost.trainer.gpu.compiling import THREADS, device_function, gpu_kernel
from tfx_boost.trainer.gpu.step import Step
from tfx_boost.trainer.gpu.team import block_share, each, leads, meet, scan
from tfx_boost.trainer.grower.tree import Tree

THREAD_ROWS = 8
_TILE_ROWS = THREAD_ROWS * THREADS
_LEFT, _RIGHT, _NEITHER = range(3)


@device_function
def _goes_left(left_bins: np.ndarray, first_part: int, value: int) -> int:
    value = np.int64(value)
    return left_bins[np.uint32(first_part + (value >> 6))] >> (value & 63) & 1


@gpu_kernel(THREADS, blocks=4)
def partition(step: Step, by_column: np.ndarray, words: np.ndarray, order: np.ndarray) -> None:
    """Fill each parent's segment in the other list: left rows from its start, right from its end.

    A tile's rows stay in order, so that they are read together later.
    """
    places = cuda.shared.array(_TILE_ROWS, np.int16)
    claimed = cuda.shared.array(2, np.int64)
    rows = cuda.local.array(THREAD_ROWS, np.uint32)
    header, thread, n_threads = step.header[0], cuda.threadIdx.x, cuda.blockDim.x
    n_tiles = step.parents[header.n_parents - 1].last_tile if header.n_parents else 0
    place = 0
    for tile in range(cuda.blockIdx.x, n_tiles, cuda.gridDim.x):
        while step.parents[place].last_tile <= tile:
            place += 1
        parent = step.parents[place]
        first = parent.start + (tile - parent.first_tile) * header.tile_rows
        depth, stop, bins = parent.depth, parent.stop, by_column[parent.column]
        drops_idle = depth == 0 and header.drops_idle
        # Each loop's loads are independent, and are in flight together.
        for turn in range(THREAD_ROWS):
            at = np.uint64(min(first + turn * n_threads + thread, stop - 1))
            rows[turn] = order[depth & 1, at] if depth else at
        values = cuda.local.array(THREAD_ROWS, np.uint8)
        for turn in range(THREAD_ROWS):
            values[turn] = bins[rows[turn]]
        for turn in range(THREAD_ROWS):
            side = _RIGHT - _goes_left(parent.left_bins, 0, values[turn])
            is_idle = drops_idle and words[header.channel, rows[turn]] == 0
            is_beyond = first + turn * n_threads + thread >= stop
            places[turn * n_threads + thread] = _NEITHER if is_idle or is_beyond else side
        meet()
        n_left, n_right = _rank_by_side(places)
        if leads():
            claimed[_LEFT] = parent.start + cuda.atomic.add(step.moved, (place, _LEFT), n_left)
            taken = cuda.atomic.add(step.moved, (place, _RIGHT), n_right)
            claimed[_RIGHT] = stop - taken - n_right
        meet()
        for turn in range(THREAD_ROWS):
            ranked = np.int64(places[turn * n_threads + thread])
            if ranked & 3 != _NEITHER:
                order[~depth & 1, np.uint64(claimed[ranked & 3] + (ranked >> 2))] = rows[turn]


@device_function
def _rank_by_side(places: np.ndarray) -> tuple[int, int]:
    """Put each row's rank among those of its side above the side's two bits. Count the sides."""
    first, counts = THREAD_ROWS * cuda.threadIdx.x, np.int64(0)  # 16 bits for each side.
    for turn in range(THREAD_ROWS):
        counts += 1 << 16 * np.int64(places[first + turn])
    counts, totals = scan(counts)
    for turn in range(THREAD_ROWS):
        side = np.int64(places[first + turn])
        places[first + turn] = (counts >> 16 * side & 0xFFFF) << 2 | side
        counts += 1 << 16 * side
    return totals & 0xFFFF, totals >> 16 & 0xFFFF


def routes_of(tree: Tree) -> np.ndarray:
    """For each node, its left child and its column in one number, or 0; then its left bins."""
    routes = np.empty((len(tree.nodes), 5), np.int64)
    heads = tree.nodes["left"].astype(np.int64) << 32 | tree.splits["column"]
    routes[:, 0], routes[:, 1:] = heads * tree.nodes["is_split"], tree.splits["left_bins"]
    return routes


@gpu_kernel(THREADS, blocks=8)
def find_leaves(routes: np.ndarray, by_column: np.ndarray, leaf_of: np.ndarray) -> None:
    """Walk every row down the tree. That reads memory in order, which the segments would not."""
    start, stop = block_share(len(leaf_of))
    for row in each(start, stop):
        node, head = np.uint32(0), routes[0, 0]
        while head:
            value = by_column[np.uint32(head & 0xFFFFFFFF), np.uint64(row)]
            node = np.uint32((head >> 32) + 1 - _goes_left(routes[node], 1, value))
            head = routes[node, 0]
        leaf_of[np.uint64(row)] = node
