"""Finds every row's leaf by walking the tree, which reads memory in order. Segments would not."""

import numpy as np
from numba import cuda

from tfx_boost.runtime.jit import kernel
from tfx_boost.trainer.gpu.compiling import THREADS, gpu_kernel
from tfx_boost.trainer.gpu.team import block_share
from tfx_boost.trainer.grower.tree import Tree

_RIGHT, _COLUMN, _LEFT_BINS = range(3)
ROUTE_SIZE = _LEFT_BINS + 8
ROWS_IN_FLIGHT = 4


def routes_of(tree: Tree) -> np.ndarray:
    """The tree's depth, then each node's right child, column and left bins. A leaf is its own."""
    routes = np.zeros(1 + len(tree.nodes) * ROUTE_SIZE, np.uint32)
    _write_routes(tree.nodes, tree.splits, routes)
    return routes


@kernel
def _write_routes(nodes: np.ndarray, splits: np.ndarray, routes: np.ndarray) -> None:
    for index in range(len(nodes)):
        node, split, route = nodes[index], splits[index], routes[1 + index * ROUTE_SIZE :]
        route[_RIGHT] = node.left + 1 if node.is_split else index
        if node.is_split:
            routes[0], route[_COLUMN] = max(routes[0], node.depth + 1), split.column
            for part in range(8):
                route[_LEFT_BINS + part] = split.left_bins[part >> 1] >> 32 * (part & 1)


@gpu_kernel()
def find_leaves(routes: np.ndarray, by_column: np.ndarray, leaf_of: np.ndarray) -> None:
    rows = cuda.local.array(ROWS_IN_FLIGHT, np.uint32)
    nodes = cuda.local.array(ROWS_IN_FLIGHT, np.uint32)
    start, stop = block_share(len(leaf_of))
    for first in range(start + cuda.threadIdx.x, stop, ROWS_IN_FLIGHT * THREADS):
        for ahead in range(ROWS_IN_FLIGHT):
            row = first + ahead * THREADS
            rows[ahead], nodes[ahead] = row if row < stop else first, 0
        for _ in range(routes[0]):
            for ahead in range(ROWS_IN_FLIGHT):
                route = 1 + np.int64(nodes[ahead]) * ROUTE_SIZE
                value = np.int64(by_column[routes[np.uint32(route + _COLUMN)], rows[ahead]])
                left_bins = np.int64(routes[np.uint32(route + _LEFT_BINS + (value >> 5))])
                nodes[ahead] = routes[np.uint32(route + _RIGHT)] - (left_bins >> (value & 31) & 1)
        for ahead in range(ROWS_IN_FLIGHT):
            leaf_of[rows[ahead]] = nodes[ahead]
