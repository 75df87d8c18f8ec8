"""Turns features into columns of one-byte bins. Bin 0 holds the missing values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.threads import run_ranges, run_tasks
from tfx_boost.trainer.grower.workspace import MAX_BINS, MISSING_BIN
from tfx_boost.trainer.jit import kernel
from tfx_boost.trainer.preparation.summary import Summary, chunk_rows

_TILE_ROWS = 64


@dataclass(frozen=True, eq=False)
class Column:
    """How one feature is binned."""

    feature: int
    edges: NDArray[np.float64] | None = None
    """For a number: a value is in bin b if it is above edge b - 2 and at most edge b - 1."""
    category_bins: NDArray[np.uint8] | None = None
    """For a category: the bin of each code. Those without a bin of their own count as missing."""
    is_ordered: bool = True
    """Whether splits keep to the order of the bins."""
    n_bins: int = 1


def choose_columns(summary: Summary, max_bins: int, n_threads: int) -> list[Column]:
    """One column for each feature."""
    columns = [Column(index) for index in range(len(summary.features))]

    def choose(index: int) -> None:
        if summary.features[index].n_categories:
            columns[index] = _category_column(index, summary.category_counts(index))
        else:
            edges = quantile_edges(*summary.sample(index), summary.extremes[:, index], max_bins)
            columns[index] = Column(index, edges=edges, n_bins=len(edges) + 2)

    run_tasks(choose, len(columns), n_threads)
    return columns


def _category_column(feature: int, counts: NDArray[np.int64]) -> Column:
    commonest = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts), MAX_BINS - 1)]
    category_bins = np.full(len(counts), MISSING_BIN, np.uint8)
    category_bins[commonest] = np.arange(1, len(commonest) + 1)
    return Column(feature, category_bins=category_bins, is_ordered=False, n_bins=len(commonest) + 1)


def quantile_edges(
    values: np.ndarray, weights: NDArray[np.float64], extremes: np.ndarray, max_bins: int
) -> NDArray[np.float64]:
    """Edges that give each distinct value a bin if there is room, and else bins of equal weight."""
    is_weighted = len(weights) and weights.min() != weights.max()
    if is_weighted:
        order = np.argsort(values)
        values = values[order]
        # Integers add up the same in whatever order equal values were sorted.
        running = np.cumsum(np.ceil(weights[order] / weights.max() * 2**32).astype(np.int64))
    else:
        values = np.sort(values)
    values = values[: np.searchsorted(values, values.dtype.type(np.nan))]
    if extremes[0] >= extremes[1]:
        return np.empty(0)
    last = np.flatnonzero(np.append(values[:-1] != values[1:], True)[: len(values)])
    distinct = values[last].astype(np.float64)

    if len(distinct) <= max_bins:
        # A flag that is set in a handful of rows may have escaped the sample.
        with_extremes = np.union1d(distinct, extremes)
        distinct = with_extremes if len(with_extremes) <= max_bins else distinct
        cuts = np.arange(len(distinct) - 1)
    else:
        mass = np.diff(running[last] if is_weighted else last + 1, prepend=0).astype(np.float64)
        running = np.cumsum(np.minimum(mass, _bin_mass(mass, max_bins)))
        targets = running[-1] * np.arange(1, max_bins) / max_bins
        cuts = np.unique(np.searchsorted(running, targets).clip(max=len(distinct) - 2))
    below, above = distinct[cuts], distinct[cuts + 1]
    with np.errstate(invalid="ignore"):
        middle = below / 2 + above / 2
    edges = np.where((below <= middle) & (middle < above), middle, below)
    return np.maximum(edges, np.finfo(np.float64).min) + 0.0  # Adding zero turns -0 into 0.


def _bin_mass(mass: NDArray[np.float64], n_bins: int) -> float:
    """The weight of a bin, given that a very common value fills only one."""
    share = mass.sum() / n_bins
    while (is_common := mass > share).any() and mass[~is_common].any():
        rest = mass[~is_common].sum() / max(n_bins - np.count_nonzero(is_common), 1)
        if rest > 0.99 * share:
            break
        share = rest
    return share


class Binner:
    """Bins rows of features into the given columns."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._edges = np.full((len(columns), MAX_BINS), np.inf)
        tables = [np.empty(0, np.uint8)] * len(columns)
        for index, column in enumerate(columns):
            if column.edges is not None:
                self._edges[index, : len(column.edges)] = column.edges
            elif column.category_bins is not None:
                tables[index] = column.category_bins
        self._table_start = np.cumsum([0, *map(len, tables)])
        self._tables = np.concatenate(tables)

    def fill(self, features: np.ndarray, out: NDArray[np.uint8], at: int, n_threads: int) -> None:
        """Write the bins of `features` to `out`, shape (columns, rows), from row `at` on."""

        def fill_range(start: int, stop: int) -> None:
            values = np.require(features[start:stop], np.float64, ["C", "W"])
            _fill_bins(values, self._edges, self._table_start, self._tables, out, at + start)

        run_ranges(fill_range, len(features), chunk_rows(features.shape[1]), n_threads)


@kernel
def _fill_bins(
    values: np.ndarray,
    edges: np.ndarray,
    table_start: np.ndarray,
    tables: np.ndarray,
    out: np.ndarray,
    at: int,
) -> None:
    for start in range(0, len(values), _TILE_ROWS):
        tile = values[start : start + _TILE_ROWS]
        for column in range(values.shape[1]):
            bins, column_edges = out[column][at + start :], edges[column]
            table = tables[table_start[column] : table_start[column + 1]]
            if len(table):
                for row in range(len(tile)):
                    value = tile[row, column]
                    bins[row] = table[np.uint64(value)] if value == value else MISSING_BIN
                continue
            # A binary search without branches, for many rows in step so that their loads overlap.
            for row in range(len(tile)):
                bins[row] = 1
            for level in range(7, -1, -1):
                half = 1 << level
                middles = column_edges[half - 1 :]
                for row in range(len(tile) if middles[0] < np.inf else 0):
                    bins[row] += half * (middles[np.uint8(bins[row] - 1)] < tile[row, column])
            for row in range(len(tile)):
                bins[row] *= tile[row, column] == tile[row, column]
