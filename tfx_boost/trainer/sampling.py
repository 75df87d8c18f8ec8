"""Random draws that depend on a seed and a row's number alone, never on who holds the row."""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import kernel, splitmix64
from tfx_boost.runtime.team import each
from tfx_boost.runtime.threads import run_ranges

_MOST_REPEATS = 8
_CACHED_ROWS = 2**17


def key_for(seed: int, *purpose: object) -> int:
    """A key from which to draw, unrelated to that for any other seed or purpose."""
    digest = hashlib.blake2b(" ".join(map(str, (seed, *purpose))).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def uniform(key: int, first_row: int, n_rows: int) -> NDArray[np.float64]:
    """A number in [0, 1) for each of `n_rows` consecutive rows."""
    draws = np.empty(n_rows)
    _fill_uniform(key, first_row, draws)
    return draws


def rows_up_to(
    key: int, first_row: int, n_rows: int, bound: float, n_threads: int
) -> NDArray[np.intp]:
    """The places at which `uniform` is at most `bound`."""
    found = [np.empty(0, np.intp)]

    def look(start: int, stop: int) -> None:
        found.append(start + np.flatnonzero(uniform(key, first_row + start, stop - start) <= bound))

    run_ranges(look, n_rows, _CACHED_ROWS, n_threads)
    return np.sort(np.concatenate(found))


def uniform_of(key: int, ids: NDArray[np.int64]) -> NDArray[np.float64]:
    """A number in [0, 1) for each of the `ids`."""
    draws = np.empty(len(ids))
    _fill_uniform_of(key, np.ascontiguousarray(ids), draws)
    return draws


def repeat_cutoffs(share: float, with_replacement: bool) -> NDArray[np.float64]:
    """A row is sampled once for each of these cutoffs that its uniform draw reaches."""
    if not with_replacement:
        return np.array([1 - share])
    # Poisson counts are the bootstrap of a table whose rows cannot see each other.
    chances = [math.exp(-share) * share**n / math.factorial(n) for n in range(_MOST_REPEATS)]
    return np.cumsum(chances)


@kernel
def _fill_uniform(key: int, first_row: int, draws: np.ndarray) -> None:
    for row in range(len(draws)):
        draws[row] = splitmix64(key, first_row + row) * 2.0**-53


@kernel
def _fill_uniform_of(key: int, ids: np.ndarray, draws: np.ndarray) -> None:
    for row in range(len(draws)):
        draws[row] = splitmix64(key, ids[row]) * 2.0**-53


@kernel
def sample_weights(
    key: int, first_row: int, cutoffs: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    """Each row's weight, or 1 if `weight` is empty, times how often the row is sampled."""
    for row in each(len(out)):
        draw, repeats = splitmix64(key, first_row + row) * 2.0**-53, 0
        for index in range(len(cutoffs)):
            repeats += draw >= cutoffs[index]
        out[row] = repeats * weight[row] if len(weight) else repeats
