"""Finds the copies among the estimators' rows, which early stopping must keep on one side.

Not every repeat is a copy. Where columns have few values, rows meet by chance and so will new rows.
Holding out such a kind of row whole would ask the trees about what they need never guess.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tfx_boost.model.batch import Batch
from tfx_boost.runtime.jit import float64_bits, kernel, splitmix64
from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.preparation.summary import as_chunk, chunk_rows

_COMMON_SHARE = 0.05
"""A row that fills more of the table would unbalance any fold that it fell into."""
_CHANCE_SHARE = 0.5
"""Equal rows are no accident if independent columns would give less than this share of them."""
_MEASURED_VALUES = 100
"""In a numeric column with more distinct values, a row's copies do not make its value common."""
_DISSENT_SHARE = 0.25
"""Copies may differ in their labels this often, relative to rows that are paired at random."""


def find_copies(rows: Batch, is_numeric: list[bool], n_threads: int) -> NDArray[np.int64] | None:
    """A number for each row that only its copies share, from 0 up. None if there are no copies."""
    hashes = _hash_rows(rows, n_threads)
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    _, firsts, kinds, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    repeated = np.flatnonzero((sizes > 1) & (sizes <= _COMMON_SHARE * len(rows)))
    is_copied = np.zeros(len(sizes), np.bool_)
    is_copied[repeated] = _are_beyond_chance(rows, is_numeric, firsts[repeated], sizes[repeated])
    places = np.arange(len(rows))
    originals = np.where(is_copied[kinds], firsts[kinds], places)
    is_copy = originals != places
    if not is_copy.any():
        return None
    # Rows that agree in everything but the label are separate observations of one kind.
    dissent = np.mean(rows.label[is_copy] != rows.label[originals[is_copy]])
    if dissent > _DISSENT_SHARE * (1 - np.mean(_frequencies(rows.label)) / len(rows)):
        return None
    return np.cumsum(~is_copy)[originals] - 1


def _are_beyond_chance(
    rows: Batch, is_numeric: list[bool], firsts: NDArray[np.intp], sizes: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Whether the rows at `firsts` occur more often than their values' frequencies explain."""
    expected = np.full(len(firsts), float(len(rows)))
    for index, is_number in enumerate(is_numeric):
        if (expected < _CHANCE_SHARE * sizes).all():
            break
        counts = _frequencies(rows.features[:, index])
        is_measured = is_number and np.sum(1 / counts) > _MEASURED_VALUES
        expected *= (counts[firsts] - is_measured * sizes) / len(rows)
    return expected < _CHANCE_SHARE * sizes


def _frequencies(values: np.ndarray) -> NDArray[np.intp]:
    """For each of the `values`, how many are equal to it."""
    codes = pd.factorize(values)[0] + 1
    return np.bincount(codes)[codes]


def _hash_rows(rows: Batch, n_threads: int) -> NDArray[np.int64]:
    hashes = np.zeros(len(rows), np.int64)

    def hash_range(start: int, stop: int) -> None:
        _add_hashes(as_chunk(rows.features[start:stop]), hashes[start:stop])

    run_ranges(hash_range, len(rows), chunk_rows(rows.features.shape[1]), n_threads)
    return hashes


@kernel
def _add_hashes(values: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = np.float64(values[row, column])
            if value != 0:  # Of either sign.
                hashes[row] += splitmix64(float64_bits(value) if value == value else -1, column)
