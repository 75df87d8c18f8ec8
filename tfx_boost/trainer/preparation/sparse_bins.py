"""Bins a sparse matrix without filling in its zeros."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tfx_boost.model.batch import Batch
from tfx_boost.model.matrices import stack_rows
from tfx_boost.trainer.grower.compressed import Entries
from tfx_boost.trainer.preparation.binning import BinnedColumn, bin_runs, tables_of

MOST_DENSITY = 0.1
"""With a larger share of entries, whole columns of bytes are quicker and not much larger."""
_WIDE = 256


class Thinned:
    """The same batches, as sparse rows where they are wide and mostly zero."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = batches

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._batches:
            values = batch.features
            if values.shape[1] < _WIDE or np.count_nonzero(values) >= MOST_DENSITY * values.size:
                yield batch
            else:
                yield replace(batch, features=sparse.csr_matrix(values))


class SparseBins:
    """Shape (columns, rows). To NumPy they are whole columns."""

    def __init__(self, entries: Entries, bin_start: np.ndarray) -> None:
        """Those `entries` that are in a rest bin are dropped."""
        is_rest = np.zeros(bin_start[-1], np.bool_)
        is_rest[entries.rest_bins] = True
        dropped = np.flatnonzero(is_rest[entries.bins])
        row_start = entries.row_start - np.searchsorted(dropped, entries.row_start)
        self.entries = Entries(row_start, np.delete(entries.bins, dropped), entries.rest_bins)
        self._bin_start = bin_start
        self.shape = len(entries.rest_bins), len(entries.row_start) - 1

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        (row_start, bins, rest_bins), starts = self.entries, self._bin_start[:-1]
        whole = np.repeat((rest_bins - starts).astype(np.uint8)[:, None], self.shape[1], axis=1)
        columns = np.searchsorted(starts, bins, side="right") - 1
        rows = np.repeat(np.arange(self.shape[1]), np.diff(row_start))
        whole[columns, rows] = bins - starts[columns]
        return whole

    def take(self, rows: NDArray[np.intp], **_: Any) -> "SparseBins":
        """These rows alone. `np.take` calls it."""
        row_start, bins, rest_bins = self.entries
        lengths = np.diff(row_start)[rows]
        starts = np.append(0, np.cumsum(lengths))
        places = np.arange(starts[-1]) + np.repeat(row_start[rows] - starts[:-1], lengths)
        return SparseBins(Entries(starts, bins[places], rest_bins), self._bin_start)

    def with_columns(
        self, columns: Sequence[BinnedColumn], bins: NDArray[np.uint8]
    ) -> "SparseBins":
        """With more `columns`, whose `bins` have the shape (columns, rows)."""
        row_start, known, rest_bins = self.entries
        starts = self._bin_start[-1] + np.cumsum([0, *(column.n_bins for column in columns)])
        entries = Entries(
            row_start + len(columns) * np.arange(len(row_start)),
            np.insert(
                known, np.repeat(row_start[1:], len(columns)), (bins.T + starts[:-1]).ravel()
            ),
            np.append(rest_bins, starts[:-1]),
        )
        return SparseBins(entries, np.append(self._bin_start, starts[1:]))


class SparseBinner:
    """Like `Binner`, for sparse rows that come in order."""

    def __init__(self, columns: Sequence[BinnedColumn], n_rows: int) -> None:
        self._tables = tables_of(columns)
        self._bin_start = np.cumsum([0, *(column.n_bins for column in columns)])
        self._parts: list[Any] = []

    def fill(self, features: Any, at: int, n_threads: int) -> None:
        by_column = features.tocsc(copy=True)
        by_column.data = bin_runs(by_column.data, by_column.indptr, self._tables)
        self._parts.append(by_column.tocsr())

    @property
    def bins(self) -> SparseBins:
        rows = stack_rows(self._parts)
        zero_bins = bin_runs(np.zeros(rows.shape[1]), np.arange(rows.shape[1] + 1), self._tables)
        bins = self._bin_start.astype(np.uint32)[rows.indices] + rows.data
        entries = Entries(rows.indptr.astype(np.int64), bins, self._bin_start[:-1] + zero_bins)
        return SparseBins(entries, self._bin_start)
