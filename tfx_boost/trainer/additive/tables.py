"""Goes between rows and tables that hold a value for every bin of every column, end to end."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.jit import kernel
from tfx_boost.trainer.preparation.rows import BinnedRows

_BITS = 30


class BinIndex:
    def __init__(self, rows: BinnedRows) -> None:
        self._bins, self._cluster = np.ascontiguousarray(rows.bins), rows.cluster
        self.starts = np.cumsum([0, *(column.n_bins for column in rows.columns)])

    def sums(self, values: np.ndarray) -> NDArray[np.float64]:
        """From (outputs, rows) to (outputs, bins). As sums of integers, on any workers the same."""
        unit = (self._cluster.maximum(np.abs(values)) or 1.0) / 2**_BITS
        sums = np.zeros((len(values), self.starts[-1]), np.int64)
        _add_by_bin(self._bins, self.starts, np.rint(values / unit).astype(np.int64), sums)
        return self._cluster.reduce(sums) * unit

    def look_up(self, tables: NDArray[np.float64]) -> NDArray[np.float64]:
        """From (outputs, bins) to each row's sum over its columns, (outputs, rows)."""
        margins = np.zeros((len(tables), self._bins.shape[1]))
        _add_by_row(self._bins, self.starts, np.ascontiguousarray(tables), margins)
        return margins

    def by_column(self, table: np.ndarray) -> list[np.ndarray]:
        """Views of the last axis."""
        return np.split(table, self.starts[1:-1], axis=-1)


@kernel
def _add_by_bin(bins: np.ndarray, starts: np.ndarray, values: np.ndarray, sums: np.ndarray) -> None:
    for output in range(len(values)):
        for column in range(len(bins)):
            table, own, added = sums[output][starts[column] :], bins[column], values[output]
            for row in range(len(own)):
                table[own[row]] += added[row]


@kernel
def _add_by_row(bins: np.ndarray, starts: np.ndarray, tables: np.ndarray, out: np.ndarray) -> None:
    for output in range(len(tables)):
        for column in range(len(bins)):
            table, own, margins = tables[output][starts[column] :], bins[column], out[output]
            for row in range(len(own)):
                margins[row] += table[own[row]]
