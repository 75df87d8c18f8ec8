"""Sums the loss of the rows that early stopping watches, without taking them off the GPU."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from tfx_boost.trainer.cluster import EXPONENTS, split_float
from tfx_boost.trainer.gpu.compiling import Kernel, gpu_kernel
from tfx_boost.trainer.gpu.memory import blocks_for, upload, zeros
from tfx_boost.trainer.gpu.porting import multiply, port, specialize
from tfx_boost.trainer.gpu.stream import Operation, Stream
from tfx_boost.trainer.gpu.team import block_share, each
from tfx_boost.trainer.losses.loss import Loss

_COPIES = 64
"""Of the sums, as most losses have one of a few exponents, and would queue up to add to it."""


def measuring(
    stream: Stream, loss: Loss, gathering: Operation, margins: Any
) -> Callable[[], NDArray[np.int64]]:
    """A function that has `gathering` fill the rows' `margins`, and returns an exact sum."""
    targets, n_rows = loss.targets, margins.shape[1]
    label, values = upload(stream, targets.label), stream.empty((n_rows,), np.float64)
    weight = upload(stream, np.empty(0) if targets.weight is None else targets.weight)
    n_blocks = blocks_for(stream, n_rows)
    copies = zeros(stream, (min(n_blocks, _COPIES), 2 * EXPONENTS), np.int64)
    there, here = stream.empty((2 * EXPONENTS,), np.int64), stream.pinned((EXPONENTS, 2), np.int64)
    kernel, parameter = values_kernel(loss.value_kernel), loss.parameter
    run = stream.record(
        gathering,
        stream.bind(kernel, n_blocks, label, margins, parameter, values),
        stream.bind(add_by_exponent, n_blocks, values, weight, copies),
        stream.bind(fold, 16, copies, there),
        lambda: stream.copy(here, there),
    )

    def measure() -> NDArray[np.int64]:
        run()
        stream.wait()
        return here

    return measure


_split_float = port(split_float)
_shared: Any = None


def _values(label: np.ndarray, margins: np.ndarray, parameter: float, out: np.ndarray) -> None:
    start, stop = block_share(len(label))
    _shared(label[start:stop], margins[:, start:stop], parameter, out[start:stop])


@functools.cache
def values_kernel(function: Any) -> Kernel:
    return specialize(_values, function)


@gpu_kernel()
def add_by_exponent(values: np.ndarray, weight: np.ndarray, copies: np.ndarray) -> None:
    (start, stop), own = block_share(len(values)), copies[cuda.blockIdx.x % len(copies)]
    for row in each(start, stop):
        value = multiply(weight[row], values[row]) if len(weight) else values[row]
        exponent, high, low = _split_float(value)
        cuda.atomic.add(own, 2 * exponent, high)
        cuda.atomic.add(own, 2 * exponent + 1, low)


@gpu_kernel()
def fold(copies: np.ndarray, out: np.ndarray) -> None:
    """Move the copies' sum to `out`."""
    start, stop = block_share(len(out))
    for entry in each(start, stop):
        total = np.int64(0)
        for copy in range(len(copies)):
            total += copies[copy, entry]
        out[entry] = total
        for copy in range(len(copies)):
            if copies[copy, entry]:
                copies[copy, entry] = 0
