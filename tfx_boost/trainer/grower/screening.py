"""Bounds the gain that a numeric column can give, so that few columns need the exact search.

Sums are cut to 30 bits and scores are float32, which vector units take much faster. Every error is
counted in the column's favour, so the tree is that of a search of all columns.

With `l2` in each side's Hessian, a cut's score is `G**2 / H + excess**2 * H / (left * right)`,
where `excess` is by how much the left gradient exceeds its share of `G`.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tfx_boost.runtime.jit import float32_bits, float32_from_bits, inlined, subroutine
from tfx_boost.trainer.grower.cuts import least_hessian
from tfx_boost.trainer.grower.histograms import unpack
from tfx_boost.trainer.grower.splits import Columns
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN, NARROW_STRIDE, Scratch

_LARGEST = 2**30
_MOST_L2 = 1e15
"""Keeps products within float32. A smaller penalty only raises a bound."""
_ROUNDING = 1e-6


class Source(NamedTuple):
    """Where a node's sums come from."""

    cells: np.ndarray
    """Its histogram. If it is empty, the gathered rows are summed."""
    rest_bins: np.ndarray
    """As the layout's entries or bundles have them, if at all."""
    quads: np.ndarray
    block_start: int


class Coarse(NamedTuple):
    """A node in steps of its coarse sums."""

    hessian: int
    least: int
    """The Hessian that a side needs, less the error."""
    error: int
    """The most by which a side's sum may be off."""
    l2: float
    mean: float
    """`G / H`."""
    slack: float
    """The most by which an excess may be off."""
    factor: float
    """With `offset`, it turns `excess**2 / (left * right)` into a gain."""
    offset: float


@subroutine
def screen(
    source: Source,
    n_rows: int,
    rules: Any,
    columns: Columns,
    allowed: np.ndarray,
    span: tuple[int, int],
    scratch: Scratch,
) -> float:
    """Fill `scratch.bounds` in a `span` of columns, and return the highest that is finite."""
    cells, running, highest, shift = source.cells, scratch.running, -np.inf, 0
    while n_rows * rules.steps >= _LARGEST << shift:
        shift += 1
    is_gathered = len(cells) == 0
    error = 0 if shift == 0 else n_rows if is_gathered else 2
    for index in range(n_rows if is_gathered else 0):
        hessian, gradient = unpack(scratch.packed[0, index])
        scratch.coarse[index] = _shifted(hessian, gradient, shift)

    node, most_rest = Coarse(-1, 0, 0, 0.0, 0.0, 0.0, 0.0, 0.0), _LARGEST << 32
    for column in range(span[0], span[1]):
        start, stop = columns.bin_start[column], columns.bin_start[column + 1]
        if is_gathered:
            if column & 3 == 0:
                _add_quad(source.quads, (column - source.block_start) >> 2, n_rows, scratch)
            _drain(scratch.narrow[(column & 3) * NARROW_STRIDE :], running[: stop - start])
        scratch.bounds[column] = np.inf
        if not allowed[column] or columns.is_categorical[column]:
            continue
        if not is_gathered:
            if len(source.rest_bins) and cells[2 * source.rest_bins[column]] > most_rest:
                scratch.bounds[column] = -np.inf  # All other bins together are too light a side.
                continue
            _accumulate(cells[2 * start : 2 * stop], shift, running)
        if node.hessian < 0:
            node = _coarse(running[stop - start - 1], n_rows, shift, error, rules)
            most_rest = (node.hessian + 1 - node.least << shift) - 1
        top, missing = 0, running[0]
        for side in range(2 if missing else 1):  # The missing rows go left, and then right.
            top = max(top, _top_ratio(running[: stop - start], side * missing, node))
        scratch.bounds[column] = float32_from_bits(np.int32(top)) * node.factor + node.offset
        highest = max(highest, scratch.bounds[column])
    return highest


@inlined
def _coarse(total: int, n_rows: int, shift: int, error: int, rules: Any) -> Coarse:
    (hessian, gradient), step = unpack(total), float(1 << shift)
    least = least_hessian(hessian * step, n_rows, 1, rules) / step
    hessian_unit, gradient_unit = rules.unit[HESSIAN] * step, rules.unit[GRADIENT] * step
    true_l2, unit = rules.l2 / hessian_unit, gradient_unit * gradient_unit / hessian_unit
    l2 = min(true_l2, _MOST_L2)
    lighter, heavier = max(hessian, 1 / step) + 2 * l2, hessian + error + 2 * l2
    mean = gradient / lighter
    # The sides' sums, the mean that is made of them, and float32 each add an error.
    largest = n_rows * rules.steps / step + abs(gradient)
    slack = 2 * error * (1 + abs(mean)) + _ROUNDING * largest
    larger, smaller = abs(gradient) + error, max(abs(gradient) - error, 0)
    offset = larger * larger / lighter * (1 + _ROUNDING)
    offset -= smaller * smaller / (hessian + error + true_l2)
    factor = heavier * (1 + 10 * _ROUNDING) * unit
    least = math.ceil(min(least, _LARGEST)) - error
    return Coarse(hessian, least, error, l2, mean, slack, factor, offset * unit)


@inlined
def _shifted(hessian: int, gradient: int, shift: int) -> int:
    return (gradient >> shift << 32) + (hessian >> shift)


@inlined
def _accumulate(cells: np.ndarray, shift: int, running: np.ndarray) -> None:
    hessian = gradient = 0
    for index in range(len(cells) // 2):
        hessian += cells[np.uint64(2 * index + HESSIAN)]
        gradient += cells[np.uint64(2 * index + GRADIENT)]
        running[index] = _shifted(hessian, gradient, shift)


@inlined
def _add_quad(quads: np.ndarray, quad: int, n_rows: int, scratch: Scratch) -> None:
    for index in range(n_rows):
        bins, pair = np.int64(quads[scratch.rows[index], np.uint64(quad)]), scratch.coarse[index]
        for byte in range(4):
            scratch.narrow[np.uint64(byte * NARROW_STRIDE + (bins >> 8 * byte & 255))] += pair


@inlined
def _drain(narrow: np.ndarray, running: np.ndarray) -> None:
    pair = 0
    for index in range(len(running)):
        pair += narrow[index]
        running[index], narrow[index] = pair, 0


@subroutine
def _top_ratio(running: np.ndarray, moved: int, node: Coarse) -> int:
    """The bits of the highest `excess**2 / (left * right)`, if the `moved` sums go right."""
    whole, least, error = np.int32(node.hessian), np.int32(node.least), np.int32(node.error)
    l2, mean, slack = np.float32(node.l2), np.float32(node.mean), np.float32(node.slack)
    halves, top = running.view(np.int32), np.int32(0)
    for cut in range(len(running)):
        left = np.int32(halves[np.uint64(2 * cut + HESSIAN)] - moved)
        gradient = np.int32(halves[np.uint64(2 * cut + GRADIENT)] - (moved >> 32))
        lighter = min(left, np.int32(whole - left))
        excess = abs(np.float32(gradient) - (np.float32(left) + l2) * mean) + slack
        weights = _weight(lighter, error, l2) * _weight(np.int32(whole - lighter), error, l2)
        bits = float32_bits(excess * excess / weights)
        top = max(top, bits if lighter >= least else np.int32(0))
    return int(top)


@inlined
def _weight(hessian: np.int32, error: np.int32, l2: np.float32) -> np.float32:
    return np.float32(max(np.int32(hessian - error), np.int32(0))) + l2
