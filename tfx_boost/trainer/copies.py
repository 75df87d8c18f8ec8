"""Finds the copies among the estimators' rows, which early stopping must keep on one side.

Not every repeat is a copy. Where columns have few values, rows meet by chance and so will new rows.
Holding out such a kind of row whole would ask the trees about what they need never guess.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.matrices import as_dense, is_sparse
from tfx_boost.model.task import Task
from tfx_boost.runtime.jit import float64_bits, inlined, kernel, splitmix64
from tfx_boost.runtime.threads import run_ranges, thread_count
from tfx_boost.trainer.boosting.holdout import stratified_positions
from tfx_boost.trainer.preparation.summary import as_chunk, chunk_rows

_COMMON_SHARE = 0.05
"""A row that fills more of the table would unbalance any fold that it fell into."""
_CHANCE_SHARE = 0.5
"""Equal rows are no accident if independent columns would give less than this share of them."""
_MEASURED_VALUES = 100
"""In a numeric column with more distinct values, a row's copies do not make its value common."""
_CATALOGUE_REPEATS = 4
_DISSENT_SHARE = 0.25
"""Copies may differ in their labels this often, relative to rows that are paired at random."""


def placed_for_hold_out(
    rows: Batch, features: Sequence[Feature], task: Task, settings: TrainerSettings
) -> Batch:
    """Spreads each class evenly over the folds. Without given groups, copies make one."""
    if rows.group is None:
        is_numeric = [not feature.n_categories for feature in features]
        group = find_copies(rows, is_numeric, thread_count(settings.n_threads))
    else:
        group = np.unique(rows.group, return_inverse=True)[1]
    if not task.is_classifier:
        return replace(rows, group=group)
    label = rows.label if group is None else rows.label[np.unique(group, return_index=True)[1]]
    position = stratified_positions(label, settings.seed)
    position = position if group is None else position[group]
    return replace(rows, group=group, position=position)


def find_copies(rows: Batch, is_numeric: list[bool], n_threads: int) -> NDArray[np.int64] | None:
    """A number for each row that only its copies share, from 0 up. None if there are no copies."""
    hashes = _hash_rows(rows.features, n_threads)
    ordered = np.sort(hashes)
    if not (ordered[1:] == ordered[:-1]).any():
        return None
    _, firsts, kinds, sizes = np.unique(
        hashes, return_index=True, return_inverse=True, return_counts=True
    )
    if _is_catalogue(rows, is_numeric, firsts, sizes):
        return None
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


def _is_catalogue(
    rows: Batch, is_numeric: list[bool], firsts: NDArray[np.intp], sizes: NDArray[np.intp]
) -> bool:
    """Whether the rows are drawn again and again from items that their categories name.

    The share of the rows that occur once estimates how often a new row is a new item (Good-Turing).
    """
    is_drawn = sizes.mean() >= _CATALOGUE_REPEATS and sizes.min() < sizes.max()
    if all(is_numeric) or not is_drawn or np.sum(sizes == 1) > _COMMON_SHARE * sizes.sum():
        return False
    names = as_dense(rows.features[firsts][:, np.flatnonzero(np.logical_not(is_numeric))])
    return len(np.unique(_hash_rows(names, 1))) == len(sizes)


def _are_beyond_chance(
    rows: Batch, is_numeric: list[bool], firsts: NDArray[np.intp], sizes: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """Whether the rows at `firsts` occur more often than their values' frequencies explain."""
    n_rows, expected = len(rows), np.full(len(firsts), float(len(rows)))
    place_of = np.full(n_rows, len(firsts))  # The other rows share a spare place.
    place_of[firsts] = np.arange(len(firsts))
    for is_number, (at, values) in zip(is_numeric, _nonzeros(rows.features), strict=True):
        if (expected < _CHANCE_SHARE * sizes).all():
            break
        counts, own = _frequencies(values), np.full(len(firsts) + 1, n_rows - len(values))
        own[place_of[at]] = counts
        is_measured = is_number and np.sum(1 / counts) > _MEASURED_VALUES
        expected *= (own[:-1] - is_measured * sizes) / n_rows
    return expected < _CHANCE_SHARE * sizes


def _nonzeros(features: Any) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each column, the rows in which it is not zero, and their values."""
    if not is_sparse(features):
        yield from ((np.flatnonzero(column), column[column != 0]) for column in features.T)
        return
    by_column = features.tocsc(copy=True)
    by_column.eliminate_zeros()
    for start, stop in pairwise(by_column.indptr):
        yield by_column.indices[start:stop], by_column.data[start:stop]


def _frequencies(values: np.ndarray) -> NDArray[np.intp]:
    """For each of the `values`, how many are equal to it."""
    codes = pd.factorize(values)[0] + 1
    return np.bincount(codes)[codes]


def _hash_rows(features: Any, n_threads: int) -> NDArray[np.int64]:
    n_rows, n_columns = features.shape
    hashes = np.zeros(n_rows, np.int64)
    if is_sparse(features):
        _hash_entries(features.data, features.indices, features.indptr, hashes)
        return hashes

    def hash_range(start: int, stop: int) -> None:
        _hash_values(as_chunk(features[start:stop]), hashes[start:stop])

    run_ranges(hash_range, n_rows, chunk_rows(n_columns), n_threads)
    return hashes


@inlined
def _hash(value: float, column: int) -> int:
    """A cell's part in its row's hash. A zero has none, stored or not, and all gaps are alike."""
    bits = float64_bits(np.float64(value)) if value == value else -1
    return splitmix64(bits, np.int64(column)) if value != 0 else 0


@kernel
def _hash_values(values: np.ndarray, hashes: np.ndarray) -> None:
    for row in range(len(values)):
        for column in range(values.shape[1]):
            hashes[row] += _hash(values[row, column], column)


@kernel
def _hash_entries(
    values: np.ndarray, columns: np.ndarray, row_start: np.ndarray, hashes: np.ndarray
) -> None:
    for row in range(len(hashes)):
        for entry in range(row_start[row], row_start[row + 1]):
            hashes[row] += _hash(values[entry], columns[entry])
