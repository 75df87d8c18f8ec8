"""Weighted quantiles by leaf, found from sums of integers so that workers can share the job."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import float32_bits, kernel
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.losses.loss import LossTargets

_MOST_COUNTS = 2**22


def quantile_of(values: NDArray[np.float64], targets: LossTargets, quantile: float) -> float:
    values = np.require(values, np.float64, ["C", "W"])  # So the kernel is compiled once.
    leaf_of, cluster = np.zeros(len(values), np.uint32), targets.cluster
    first = leaf_quantiles(values, leaf_of, 1, targets.weight, quantile, cluster)[0]
    # The first answer is as exact as float32, and the second leaves only the last few bits open.
    near = first + leaf_quantiles(values - first, leaf_of, 1, targets.weight, quantile, cluster)[0]
    # Those matter too, as labels that tie with the quantile must have a residual of exactly zero.
    values = values if targets.weight is None else values[targets.weight > 0]
    closeness = -np.abs(values - near)
    return cluster.maximum(values[closeness == cluster.maximum(closeness)])


def typical_weight(targets: LossTargets) -> float:
    """The median of the weights above zero. A mean would follow a single heavy row."""
    if (weight := targets.weight) is None:
        return 1.0
    # A power of two brings them into float32's range, and rounds nothing.
    unit = 2.0 ** (math.frexp(targets.cluster.maximum(weight))[1] - 1)
    median = quantile_of(weight / unit, replace(targets, weight=np.sign(weight)), 0.5)
    return unit * median or unit


def leaf_quantiles(
    values: NDArray[np.float64],
    leaf_of: NDArray[np.uint32],
    n_nodes: int,
    weight: NDArray[np.float64] | None,
    quantile: float,
    cluster: Cluster,
) -> NDArray[np.float64]:
    """For each node, the least float32 of its rows' `values` that reaches the quantile, or 0.

    The answer's bits are found a few at a time, from the weight of the rows under each digit.
    """
    weight = np.empty(0) if weight is None else weight
    steps = 2**30 / max(cluster.maximum(weight), 1e-300)
    bits = 8 if n_nodes << 8 <= _MOST_COUNTS else 2
    rows, keys = np.empty(len(values), np.uint32), np.empty(len(values), np.uint32)
    n_left = _start(values, weight, rows, keys)
    found, wanted = np.zeros(n_nodes, np.int64), None
    for shift in range(32 - bits, -1, -bits):
        counts = np.zeros((n_nodes, 1 << bits), np.int64)
        n_left = _count(rows[:n_left], keys, leaf_of, weight, steps, found, shift, bits, counts)
        counts = cluster.reduce(counts)
        running = counts.cumsum(axis=1)
        if wanted is None:
            is_empty = running[:, -1] == 0
            wanted = np.ceil(quantile * running[:, -1]).astype(np.int64).clip(max=running[:, -1])
        digit = (running >= wanted[:, None]).argmax(axis=1)
        wanted -= (running - counts)[np.arange(n_nodes), digit]
        found = found << bits | digit
    floats = np.where(found >> 31, found ^ 2**31, ~found).astype(np.uint32).view(np.float32)
    return np.where(is_empty, 0, floats).astype(np.float64)


@kernel
def _start(values: np.ndarray, weight: np.ndarray, rows: np.ndarray, keys: np.ndarray) -> int:
    """List the rows that have a weight, and make integers that sort as the values do."""
    n_rows = 0
    for row in range(len(values)):
        bits = float32_bits(np.float32(values[row]))
        keys[row] = bits ^ ((bits >> 31) | 2**31)
        rows[n_rows] = row
        n_rows += len(weight) == 0 or weight[row] > 0
    return n_rows


@kernel
def _count(
    rows: np.ndarray,
    keys: np.ndarray,
    leaf_of: np.ndarray,
    weight: np.ndarray,
    steps: float,
    found: np.ndarray,
    shift: int,
    bits: int,
    counts: np.ndarray,
) -> int:
    """Keep the `rows` whose keys start as `found`, and add up their weights by the next digit."""
    n_kept = 0
    for index in range(len(rows)):
        row = rows[index]
        rows[np.uint64(n_kept)] = row
        n_kept += np.int64(keys[row]) >> (shift + bits) == found[leaf_of[row]]
    for index in range(n_kept):
        row = rows[index]
        digit = (np.int64(keys[row]) >> shift) & ((1 << bits) - 1)
        counts[leaf_of[row], np.uint64(digit)] += int(weight[row] * steps) + 1 if len(weight) else 1
    return n_kept
