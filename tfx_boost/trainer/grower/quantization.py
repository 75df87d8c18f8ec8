"""Turns Hessians and gradients, in place, into the packed integers that the grower sums."""

from dataclasses import dataclass

import numpy as np
from numpy import rint
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.runtime.jit import float32_bits, float32_from_bits, inlined, kernel
from tfx_boost.runtime.team import add_to, each, raise_to
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN, NARROW_BITS

LARGEST, EXPONENTS, NONZERO = range(3)

_FULL_BITS = 30
_NARROW_RANGE_BITS = 8
"""Pairs are narrow only if the typical row, by geometric mean, is this close to the largest."""
_SMALLEST = 1e-37
_NOISE_BITS = 15


@dataclass(frozen=True)
class Scale:
    """What a step of a pair's two halves is worth. It is the same on all workers."""

    unit: tuple[float, float]
    is_narrow: bool
    n_rows: int
    """How many rows have a weight."""

    @property
    def steps(self) -> int:
        """Those of the largest Hessian, and of the largest gradient."""
        return _steps(self.is_narrow)

    @property
    def noise_shift(self) -> int:
        return (NARROW_BITS if self.is_narrow else _FULL_BITS) - _NOISE_BITS


def _steps(is_narrow: bool) -> int:
    return 2 ** (NARROW_BITS if is_narrow else _FULL_BITS) - 1


@kernel
def weigh(pairs: np.ndarray, start: int, stop: int, weight: np.ndarray, sizes: np.ndarray) -> None:
    """Multiply some rows' pairs by `weight`, if any, and note their `sizes` (channels, 3, 2)."""
    for channel in range(len(pairs)):
        _weigh_channel(pairs[channel][2 * start : 2 * stop], weight, sizes[channel])


@inlined
def _weigh_channel(pairs: np.ndarray, weight: np.ndarray, sizes: np.ndarray) -> None:
    for row in each(len(weight)):
        factor = np.float32(weight[row])
        hessian, gradient = pairs[2 * row + HESSIAN] * factor, pairs[2 * row + GRADIENT] * factor
        # A row without weight counts for nothing, even if its gradient is infinite.
        pairs[2 * row + HESSIAN] = hessian if factor > 0 else factor
        pairs[2 * row + GRADIENT] = gradient if factor > 0 else factor
    top_hessian = top_gradient = np.int32(0)
    hessian_exponents = gradient_exponents = n_hessians = n_gradients = np.int32(0)
    for row in each(len(pairs) // 2):
        # Floats sort as their bits do, with infinity and NaN on top.
        hessian = np.int32(float32_bits(pairs[2 * row + HESSIAN]) & 0x7FFFFFFF)
        gradient = np.int32(float32_bits(pairs[2 * row + GRADIENT]) & 0x7FFFFFFF)
        top_hessian, top_gradient = max(top_hessian, hessian), max(top_gradient, gradient)
        hessian_exponents = np.int32(hessian_exponents + (hessian >> 23))
        gradient_exponents = np.int32(gradient_exponents + (gradient >> 23))
        n_hessians = np.int32(n_hessians + (hessian != 0))
        n_gradients = np.int32(n_gradients + (gradient != 0))
    raise_to(sizes[LARGEST], HESSIAN, np.int64(top_hessian))
    raise_to(sizes[LARGEST], GRADIENT, np.int64(top_gradient))
    add_to(sizes[EXPONENTS], HESSIAN, np.int64(hessian_exponents))
    add_to(sizes[EXPONENTS], GRADIENT, np.int64(gradient_exponents))
    add_to(sizes[NONZERO], HESSIAN, np.int64(n_hessians))
    add_to(sizes[NONZERO], GRADIENT, np.int64(n_gradients))


def choose_scales(sizes: NDArray[np.int64], may_narrow: bool, cluster: Cluster) -> list[Scale]:
    """A scale for each tree, from the `sizes` (parts, trees, 3, 2) that `weigh` noted."""
    merged = sizes.sum(axis=0)
    merged[:, LARGEST] = sizes[:, :, LARGEST].max(axis=0, initial=0)
    if cluster.size > 1:
        sizes = cluster.gather(merged)
        merged = sizes.sum(axis=0)
        merged[:, LARGEST] = sizes[:, :, LARGEST].max(axis=0)
    values = merged[:, LARGEST].astype(np.int32).view(np.float32).tolist()
    scales = []
    for (bits, exponents, nonzero), largest in zip(merged.tolist(), values, strict=True):
        if not sum(largest) < np.inf:
            raise DataError(
                "A gradient or Hessian is not finite. Lower the learning rate, or rescale labels "
                "and weights that are beyond 1e30."
            )
        is_narrow = may_narrow and all(
            ((bits[half] >> 23) - _NARROW_RANGE_BITS) * nonzero[half] <= exponents[half]
            for half in (HESSIAN, GRADIENT)
        )
        hessian, gradient = (max(value, _SMALLEST) / _steps(is_narrow) for value in largest)
        scales.append(Scale((hessian, gradient), is_narrow, nonzero[HESSIAN]))
    return scales


@kernel
def quantize(
    halves: np.ndarray,
    start: int,
    stop: int,
    units: np.ndarray,
    shifts: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Overwrite some rows' float32 pairs, which `halves` views as int32.

    `sums` gets each channel's sum of Hessians, and that of its squared gradients shifted right.
    """
    for channel in range(len(halves)):
        part = halves[channel][2 * start : 2 * stop]
        hessians, squares = _quantize_channel(part, units[channel], shifts[channel])
        add_to(sums[channel], 0, hessians)
        add_to(sums[channel], 1, squares)


@inlined
def _quantize_channel(halves: np.ndarray, unit: np.ndarray, noise_shift: int) -> tuple[int, int]:
    hessian_steps, gradient_steps = 1 / unit[HESSIAN], 1 / unit[GRADIENT]
    hessians = squares = 0
    for row in each(len(halves) // 2):
        hessian = np.float64(float32_from_bits(halves[2 * row + HESSIAN])) * hessian_steps
        gradient = np.float64(float32_from_bits(halves[2 * row + GRADIENT])) * gradient_steps
        # A row with any weight keeps a Hessian, by which the grower knows that it is there.
        low = np.int32(rint(1.0 if 0 < hessian < 1 else hessian))
        high = np.int32(rint(gradient))
        halves[2 * row + HESSIAN], halves[2 * row + GRADIENT] = low, high
        coarse = np.int32(abs(high) >> (noise_shift & 31))
        hessians += int(low)
        squares += int(np.int32(coarse * coarse))
    return hessians, squares
