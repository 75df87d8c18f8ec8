"""What one pass over the rows keeps in order to choose bins."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DataError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.matrices import as_dense, is_sparse, stack_rows
from tfx_boost.runtime.jit import kernel
from tfx_boost.runtime.threads import run_tasks
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.sampling import key_for, rows_up_to, uniform_of

_SAMPLE_CELLS = 2**22
_SAMPLE_ROWS = (2**14, 2**16)
_CHUNK_CELLS = 2**19
_SPARE = 1.2
"""Drawing this many times the rows that a sample holds leaves it short less than once in 1e100."""


def chunk_rows(n_features: int) -> int:
    """How many rows a thread takes at a time."""
    return max(_CHUNK_CELLS // n_features, 256)


def kernel_type(features: np.ndarray) -> type:
    """Kernels are compiled for two types of rows."""
    return np.float32 if features.dtype == np.float32 else np.float64


def as_chunk(features: np.ndarray) -> np.ndarray:
    return np.require(as_dense(features), kernel_type(features), ["C", "W"])


def whole_weights(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Whole numbers add up the same in any order. Equal weights become ones."""
    if not len(weights) or weights.min() == weights.max():
        return np.ones(len(weights))
    return np.ceil(weights / weights.max() * 2**32)


class Summary:
    """The rows with the smallest hashes, each column's extremes and each category's count.

    None of these depends on how the rows were divided among batches and workers, nor on the order
    in which the parts are merged.
    """

    def __init__(self, features: Sequence[Feature], n_threads: int) -> None:
        self.features, self._n_threads = features, n_threads
        self.n_rows = 0
        self.extremes = np.tile([[np.inf], [-np.inf]], len(features))
        self._category_start = np.cumsum([0] + [feature.n_categories for feature in features])
        self._category_counts = np.zeros(self._category_start[-1], np.int64)
        self._capacity = int(np.clip(_SAMPLE_CELLS // len(features), *_SAMPLE_ROWS))
        self._largest_hash = 1.0
        self._hashes = [np.empty(0)]
        self._weights = [np.empty(0)]
        self._values: list[Any] = [np.empty((0, len(features)), np.float32)]

    def add(self, batch: Batch, first_row: int) -> None:
        """Take in a batch whose first row has this number among all rows."""
        self.n_rows += len(batch)
        if is_sparse(batch.features):
            self._scan_entries(batch.features)
        else:
            self._scan_columns(batch.features, np.arange(len(self.features)))
        bound = min(self._largest_hash, _SPARE * self._capacity / max(len(batch), 1))
        key = key_for(0, "bins")
        rows = rows_up_to(key, first_row, len(batch), bound, self._n_threads)
        hashes = uniform_of(key, first_row + rows)
        kept = self._smallest(hashes)
        rows = rows[kept]
        self._hashes.append(hashes[kept])
        self._values.append(batch.features[rows])
        self._weights.append(np.ones(len(rows)) if batch.weight is None else batch.weight[rows])
        if sum(map(len, self._hashes)) > 2 * self._capacity:
            self._trim()

    def merge(self, cluster: Cluster) -> None:
        """Become the summary of all workers' rows."""
        self._trim()
        self.n_rows = cluster.count(self.n_rows)
        self._category_counts = cluster.reduce(self._category_counts)
        self.extremes = _outermost(cluster.gather(self.extremes))
        # Agree on the hashes first, so that only the rows that stay are sent.
        self._smallest(cluster.concatenate(self._hashes[0]))
        self._trim()
        for parts in (self._hashes, self._weights):
            parts[0] = cluster.concatenate(parts[0])
        if cluster.size > 1:
            self._values = [cluster.concatenate(as_dense(self._values[0]).astype(np.float64))]
        if is_sparse(self._values[0]):
            self._values = [self._values[0].tocsc()]
        self._mass = whole_weights(self._weights[0])
        self._total_mass = self._mass.sum()

    def sample(self, feature: int) -> tuple[np.ndarray, NDArray[np.float64]]:
        """A merged summary's values of one feature, and their weights as whole numbers.

        The zeros that a sparse matrix does not store stand as one value.
        """
        values = self._values[0]
        if not is_sparse(values):
            return values[:, feature], self._mass
        run = slice(*values.indptr[feature : feature + 2])
        stored, mass = values.data[run], self._mass[values.indices[run]]
        if len(stored) == values.shape[0]:
            return stored, mass
        return np.concatenate([stored, [0]]), np.concatenate(
            [mass, [self._total_mass - mass.sum()]]
        )

    def category_counts(self, feature: int) -> NDArray[np.int64]:
        start, stop = self._category_start[feature : feature + 2]
        return self._category_counts[start:stop]

    def _scan_columns(self, matrix: Any, columns: NDArray[np.intp]) -> None:
        """`matrix` holds these `columns`, among which are all categorical ones."""
        category_start = np.append(self._category_start[columns], self._category_start[-1])
        n_rows, step = matrix.shape[0], chunk_rows(len(columns))
        n_parts = min(self._n_threads, math.ceil(n_rows / step))
        known = np.ascontiguousarray(self.extremes[:, columns])
        extremes = np.tile(known, (n_parts, 1, 1))
        counts = np.zeros((n_parts, len(self._category_counts)), np.int64)

        def scan(part: int) -> None:
            for start in range(part * step, n_rows, n_parts * step):
                values = as_chunk(matrix[start : start + step])
                fault = _scan(values, category_start, extremes[part], counts[part])
                if fault >= 0:
                    feature = self.features[columns[fault % len(columns)]]
                    raise DataError(
                        f"Feature {feature.name!r} holds {values.flat[fault]}, but its categories "
                        f"are coded 0 to {feature.n_categories - 1}. Use NaN for an unknown one."
                    )

        run_tasks(scan, n_parts, n_parts)
        self.extremes[:, columns] = _outermost(np.concatenate([extremes, known[None]]))
        self._category_counts += counts.sum(axis=0)

    def _scan_entries(self, matrix: Any) -> None:
        """Of a sparse matrix, only the categorical columns are read with their zeros."""
        has_zero = np.bincount(matrix.indices, minlength=matrix.shape[1]) < matrix.shape[0]
        columns = np.append(matrix.indices, np.flatnonzero(has_zero))
        values = np.append(matrix.data, np.zeros(np.count_nonzero(has_zero)))
        with np.errstate(invalid="ignore"):  # Gaps are passed over.
            np.fmin.at(self.extremes[0], columns, values)
            np.fmax.at(self.extremes[1], columns, values)
        if len(categorical := np.flatnonzero(np.diff(self._category_start))):
            self._scan_columns(matrix[:, categorical], categorical)

    def _smallest(self, hashes: NDArray[np.float64]) -> NDArray[np.intp]:
        if np.count_nonzero(hashes <= self._largest_hash) > self._capacity:
            self._largest_hash = np.partition(hashes, self._capacity - 1)[self._capacity - 1]
        return np.flatnonzero(hashes <= self._largest_hash)

    def _trim(self) -> None:
        self._smallest(np.concatenate(self._hashes))
        kept = [hashes <= self._largest_hash for hashes in self._hashes]
        for parts in (self._hashes, self._weights, self._values):
            pieces = [p if k.all() else p[k] for p, k in zip(parts, kept, strict=True) if k.any()]
            parts[:] = pieces if len(pieces) == 1 else [stack_rows([parts[0][:0], *pieces])]


def _outermost(extremes: np.ndarray) -> np.ndarray:
    return np.stack([extremes[:, 0].min(axis=0), extremes[:, 1].max(axis=0)])


@kernel
def _scan(
    values: np.ndarray, category_start: np.ndarray, extremes: np.ndarray, counts: np.ndarray
) -> int:
    """Update `extremes` and `counts`. Return the flat index of a wrong code, or else -1."""
    lowest, highest = extremes[0], extremes[1]
    for row in range(len(values)):
        for column in range(values.shape[1]):
            value = values[row, column]
            lowest[column] = value if value < lowest[column] else lowest[column]
            highest[column] = value if value > highest[column] else highest[column]
    for column in range(values.shape[1]):
        first = category_start[column]
        n_categories = category_start[column + 1] - first
        for row in range(len(values) if n_categories else 0):
            value = values[row, column]
            if 0 <= value < n_categories and value == int(value):
                counts[np.uint64(first + int(value))] += 1
            elif value == value:
                return row * values.shape[1] + column
    return -1
