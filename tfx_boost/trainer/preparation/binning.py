"""Turns features into columns of one-byte bins. Bin 0 holds the missing values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import inlined, kernel, prefetch
from tfx_boost.runtime.team import each
from tfx_boost.runtime.threads import run_ranges, run_tasks
from tfx_boost.trainer.grower.workspace import MAX_BINS, MISSING_BIN
from tfx_boost.trainer.preparation.summary import Summary, as_chunk, chunk_rows

_TILE_ROWS = 64
_LOWEST = np.finfo(np.float64).min


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """How one feature is binned."""

    feature: int
    edges: NDArray[np.float64] | None = None
    """For a number: a value is in bin b if it is above edge b - 2 and at most edge b - 1."""
    category_bins: NDArray[np.uint8] | None = None
    """For a category: the bin of each code. Those without a bin of their own count as missing."""
    is_ordered: bool = True
    """Whether splits keep to the order of the bins."""
    n_bins: int = 1


def choose_columns(summary: Summary, max_bins: int, n_threads: int) -> list[BinnedColumn]:
    """One column for each feature."""
    columns = [BinnedColumn(index) for index in range(len(summary.features))]

    def choose(index: int) -> None:
        if summary.features[index].n_categories:
            columns[index] = _category_column(index, summary.category_counts(index))
        else:
            edges = quantile_edges(*summary.sample(index), summary.extremes[:, index], max_bins)
            columns[index] = BinnedColumn(index, edges=edges, n_bins=len(edges) + 2)

    run_tasks(choose, len(columns), n_threads)
    return columns


def _category_column(feature: int, counts: NDArray[np.int64]) -> BinnedColumn:
    commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_BINS - 1)]
    category_bins = np.full(len(counts), MISSING_BIN, np.uint8)
    category_bins[commonest] = np.arange(1, len(commonest) + 1)
    n_bins = len(commonest) + 1
    return BinnedColumn(feature, category_bins=category_bins, is_ordered=False, n_bins=n_bins)


def quantile_edges(
    values: np.ndarray, mass: NDArray[np.float64], extremes: np.ndarray, max_bins: int
) -> NDArray[np.float64]:
    """Edges that give each distinct value a bin if there is room, and else bins of equal `mass`."""
    if extremes[0] >= extremes[1]:
        return np.empty(0)
    values, mass = _sorted_with_mass(values, mass)
    n_distinct = _merge_equal(values, mass)
    distinct = values[:n_distinct]

    if n_distinct <= max_bins:
        # A flag that is set in a handful of rows may have escaped the sample.
        lower = extremes[: 1 if not n_distinct or extremes[0] < distinct[0] else 0]
        higher = extremes[1 if not n_distinct or extremes[1] > distinct[-1] else 2 :]
        with_extremes = np.concatenate([lower, distinct, higher])
        distinct = with_extremes if len(with_extremes) <= max_bins else distinct
        cuts = np.arange(len(distinct) - 1)
    else:
        cuts = np.empty(max_bins - 1, np.int64)
        cuts = cuts[: _cut_evenly(mass[:n_distinct], cuts)]
    edges = np.empty(len(cuts))
    _write_edges(distinct, cuts, edges)
    return edges


def _sorted_with_mass(values: np.ndarray, mass: NDArray) -> tuple[np.ndarray, np.ndarray]:
    if (mass == 1).all():
        return np.sort(values).astype(np.float64, copy=False), mass.copy()
    order = np.argsort(values)
    return values[order].astype(np.float64, copy=False), mass[order]


# These are kernels so that threads can share a wide table's columns.
@kernel
def _merge_equal(values: np.ndarray, mass: np.ndarray) -> int:
    """Move the distinct sorted values to the front, each with its whole mass, and count them."""
    count = 0
    for index in range(len(values)):
        if count and values[index] == values[count - 1]:
            mass[count - 1] += mass[index]
        elif values[index] == values[index]:
            values[count], mass[count] = values[index], mass[index]
            count += 1
    return count


@kernel
def _cut_evenly(mass: np.ndarray, cuts: np.ndarray) -> int:
    """List the values that end a bin, and count them. `mass` is overwritten."""
    n_bins, share, running = len(cuts) + 1, _bin_mass(mass, len(cuts) + 1), 0.0
    for index in range(len(mass)):
        running = mass[index] = running + min(mass[index], share)
    count = index = 0
    for filled in range(1, n_bins):
        while index < len(mass) - 2 and mass[index] < running * filled / n_bins:
            index += 1
        if count == 0 or cuts[count - 1] != index:
            cuts[count] = index
            count += 1
    return count


@inlined
def _bin_mass(mass: np.ndarray, n_bins: int) -> float:
    """The weight of a bin, given that a very common value fills only one."""
    share = np.inf
    while True:
        rest, n_common = 0.0, 0
        for value in mass:
            rest, n_common = (rest, n_common + 1) if value > share else (rest + value, n_common)
        smaller = rest / max(n_bins - n_common, 1)
        if rest == 0 or smaller > 0.99 * share:
            return share
        share = smaller


@kernel
def _write_edges(distinct: np.ndarray, cuts: np.ndarray, edges: np.ndarray) -> None:
    for index in range(len(cuts)):
        below, above = distinct[cuts[index]], distinct[cuts[index] + 1]
        middle = below / 2 + above / 2
        edge = middle if below <= middle < above else below
        edges[index] = max(edge, _LOWEST) + 0.0  # Adding zero turns -0 into 0.


class Tables(NamedTuple):
    edges: np.ndarray
    """Shape (columns, bins), padded with infinity."""
    category_start: np.ndarray
    category_bins: np.ndarray


def tables_of(columns: Sequence[BinnedColumn]) -> Tables:
    edges = np.full((len(columns), MAX_BINS), np.inf)
    tables = [np.empty(0, np.uint8)] * len(columns)
    for index, column in enumerate(columns):
        if column.edges is not None:
            edges[index, : len(column.edges)] = column.edges
        elif column.category_bins is not None:
            tables[index] = column.category_bins
    return Tables(edges, np.cumsum([0, *map(len, tables)]), np.concatenate(tables))


class Binner:
    """Bins rows of features into the given columns."""

    def __init__(self, columns: Sequence[BinnedColumn], n_rows: int) -> None:
        self._tables, self.bins = tables_of(columns), np.empty((len(columns), n_rows), np.uint8)

    def fill(self, features: np.ndarray, at: int, n_threads: int) -> None:
        """Write the bins of `features`, which are the rows from `at` on."""

        def fill_range(start: int, stop: int) -> None:
            _fill_bins(as_chunk(features[start:stop]), self._tables, self.bins, at + start)

        run_ranges(fill_range, features.shape[0], chunk_rows(features.shape[1]), n_threads)


@kernel
def _fill_bins(values: np.ndarray, tables: Tables, out: np.ndarray, at: int) -> None:
    for start in range(0, len(values), _TILE_ROWS):
        tile = values[start : start + _TILE_ROWS]
        for column in range(values.shape[1]):
            # Each column fetches a share of the next tile, in the order of memory.
            ahead = (start + _TILE_ROWS) * values.shape[1] + column * _TILE_ROWS
            for step in range(0, _TILE_ROWS, 64 // values.itemsize):
                prefetch(values, ahead + step)
            bin_tile(tile[:, column], tables, column, out[column][at + start :])


def bin_runs(values: np.ndarray, starts: np.ndarray, tables: Tables) -> NDArray[np.uint8]:
    """The bins of `values`, in which each column has a run."""
    bins = np.empty(len(values), np.uint8)
    _fill_runs(np.asarray(values, np.float64), starts.astype(np.int64), tables, bins)
    return bins


@kernel
def _fill_runs(values: np.ndarray, starts: np.ndarray, tables: Tables, bins: np.ndarray) -> None:
    for column in range(len(starts) - 1):
        bin_tile(
            values[starts[column] : starts[column + 1]], tables, column, bins[starts[column] :]
        )


@inlined
def bin_tile(values: np.ndarray, tables: Tables, column: int, bins: np.ndarray) -> None:
    first, last = tables.category_start[column], tables.category_start[column + 1]
    if first < last:
        for row in each(len(values)):
            code = values[row]
            bins[row] = tables.category_bins[first + int(code)] if code == code else MISSING_BIN
        return
    edges = tables.edges[column]
    if edges[2] == np.inf:
        low, high = edges[0], edges[1]
        for row in each(len(values)):
            value = values[row]
            bins[row] = np.uint8(value == value) + np.uint8(low < value) + np.uint8(high < value)
        return
    # A binary search without branches, for many rows in step so that their loads overlap.
    for row in each(len(values)):
        bins[row] = 1
    for level in range(7, -1, -1):
        half = 1 << level
        middles = edges[half - 1 :]
        for row in each(len(values) if middles[0] < np.inf else 0):
            bins[row] += half * (middles[np.uint8(bins[row] - 1)] < values[row])
    for row in each(len(values)):
        bins[row] *= values[row] == values[row]
