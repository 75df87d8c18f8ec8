"""What workers compute together. All of it is built on one operation: summing integers."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import float64_bits, float64_from_bits, inlined, kernel

EXPONENTS = 2048
_LOW_BITS = 26


def _alone(values: NDArray[np.int64]) -> NDArray[np.int64]:
    return values


def _all_is_well() -> None: ...


@dataclass(frozen=True)
class Cluster:
    """This worker's place among those that train one model. The default is a single machine.

    Each worker holds a run of consecutive rows, and every worker must make the same calls in the
    same order.
    """

    reduce: Callable[[NDArray[np.int64]], NDArray[np.int64]] = _alone
    """Returns the sum of the arrays that all workers pass."""
    rank: int = 0
    size: int = 1
    first_row: int = 0
    """How many rows the workers of lower rank hold."""
    check: Callable[[], None] = _all_is_well
    """Raises an error if another worker is known to have stopped. It waits for none."""

    def broadcast(self, message: bytes = b"") -> bytes:
        """The first worker's `message`. The others give none."""
        length = self.count(len(message))
        words = np.frombuffer(message.ljust(length + -length % 8, b"\0"), np.int64)
        return self.reduce(words).tobytes()[:length]

    def count(self, number: int | np.integer) -> int:
        return int(self.reduce(np.array([number], np.int64))[0])

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Every worker's 64-bit `values`, which have the same shape, stacked by rank."""
        stacked = np.zeros((self.size, *values.shape), values.dtype)
        stacked[self.rank] = values
        return self.reduce(stacked.view(np.int64)).view(values.dtype)

    def concatenate(self, values: np.ndarray) -> np.ndarray:
        """Every worker's `values`, joined along the first axis."""
        if self.size == 1:
            return values
        lengths = self.gather(np.array([len(values)]))[:, 0]
        wide = np.float64 if values.dtype.kind == "f" else np.int64
        joined = np.zeros((lengths.sum(), *values.shape[1:]), wide)
        joined[lengths[: self.rank].sum() :][: len(values)] = values
        return self.reduce(joined.view(np.int64)).view(wide).astype(values.dtype)

    def before(self, number: int | np.integer) -> int:
        """The sum of the numbers that the workers of lower rank pass."""
        return int(self.gather(np.array([number], np.int64))[: self.rank].sum())

    def maximum(self, values: np.ndarray) -> float:
        return float(self.gather(np.array([values.max(initial=-np.inf)], np.float64)).max())

    def total(self, values: np.ndarray) -> float:
        """The sum of every worker's `values`, the same in whatever order they come."""
        mantissas = np.zeros((EXPONENTS, 2), np.int64)
        values = np.ascontiguousarray(values, np.float64).ravel()
        values.flags.writeable = False  # Else Arrow's arrays and NumPy's would each need a kernel.
        _add_by_exponent(values, mantissas)
        return self.total_by_exponent(mantissas)

    def total_by_exponent(self, mantissas: NDArray[np.int64]) -> float:
        """Like `total`, from the sums of what `split_float` makes of the values."""
        return _combine(self.reduce(mantissas))


ALONE = Cluster()


@inlined
def split_float(value: float) -> tuple[int, int, int]:
    """Its exponent, and two parts of its signed mantissa that are small enough to add up."""
    bits = float64_bits(value)
    sign, mantissa = (bits >> 63) | 1, (bits & (2**52 - 1)) | 2**52
    high, low = mantissa >> _LOW_BITS, mantissa & (2**_LOW_BITS - 1)
    return (bits >> 52) & (EXPONENTS - 1), sign * high, sign * low


@kernel
def _add_by_exponent(values: np.ndarray, mantissas: np.ndarray) -> None:
    for value in values:
        exponent, high, low = split_float(value)
        mantissas[exponent, 0] += high
        mantissas[exponent, 1] += low


@kernel
def _combine(mantissas: np.ndarray) -> float:
    total = 0.0  # The lowest exponent stands for zero, and the highest for what is not finite.
    for exponent in range(1, EXPONENTS - 1):
        if mantissas[exponent, 0] or mantissas[exponent, 1]:
            mantissa = mantissas[exponent, 0] * 2.0**_LOW_BITS + mantissas[exponent, 1]
            total += mantissa * 2.0**-52 * float64_from_bits(exponent << 52)
    return np.nan if mantissas[-1, 0] or mantissas[-1, 1] else total
