"""Bins a sparse matrix without filling in its zeros."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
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

    def __init__(self, entries: Entries) -> None:
        self.entries, self.shape = entries, (len(entries.zero_bins), len(entries.row_start) - 1)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        row_start, columns, bins, zero_bins = self.entries
        whole = np.repeat(zero_bins[:, None], self.shape[1], axis=1)
        whole[columns, np.repeat(np.arange(self.shape[1]), np.diff(row_start))] = bins
        return whole


class SparseBinner:
    """Like `Binner`, for sparse rows that come in order."""

    def __init__(self, columns: Sequence[BinnedColumn], n_rows: int) -> None:
        self._tables = tables_of(columns)
        self._parts: list[Any] = []

    def fill(self, features: Any, at: int, n_threads: int) -> None:
        by_column = features.tocsc(copy=True)
        by_column.data = bin_runs(by_column.data, by_column.indptr, self._tables)
        self._parts.append(by_column.tocsr())

    @property
    def bins(self) -> SparseBins:
        rows = stack_rows(self._parts)
        zero_bins = bin_runs(np.zeros(rows.shape[1]), np.arange(rows.shape[1] + 1), self._tables)
        row_start, columns = rows.indptr.astype(np.int64), rows.indices.astype(np.int32)
        return SparseBins(Entries(row_start, columns, rows.data, zero_bins))
