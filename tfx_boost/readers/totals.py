"""Finds a row of totals by its numbers, which are the sums of those above it."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import as_numbers

_TOLERANCE = 1e-3  # A spreadsheet sums the numbers before it rounds them for the file.
_FOOTER_ROWS = 6
_FEW, _MANY = 3, 12
_MOST_COLUMNS = 256


@dataclass(frozen=True)
class _Batch:
    table: pa.Table
    first_row: int
    sums_above: dict[str, float]


class TotalsFinder:
    """Looks at the start of a file, where the first subtotal is, and at its end."""

    def __init__(self) -> None:
        self._first: list[_Batch] = []
        self._last: deque[_Batch] = deque(maxlen=2)
        self._sums: dict[str, float] = {}
        self._n_rows = 0

    def add(self, table: pa.Table) -> None:
        (self._last if self._first else self._first).append(
            _Batch(table, self._n_rows, dict(self._sums))
        )
        self._n_rows += len(table)
        for name in _numeric(table):
            self._sums[name] = self._sums.get(name, 0) + (pc.sum(table[name]).as_py() or 0)

    def find(self) -> int | None:
        """The index of such a row. It may also stand first, above the rows that it sums."""
        last = list(self._last)
        if last and len(last[-1].table) >= _FOOTER_ROWS:
            last = last[-1:]
        found = (self._find_in(batch) for batch in [*self._first, *last])
        return next((row for row in found if row is not None), None)

    def _find_in(self, batch: _Batch) -> int | None:
        table = batch.table
        rows = batch.first_row + np.arange(len(table))
        n_filled, n_sums, n_clear, n_sure = np.zeros((4, len(table)), np.int64)
        for name in _numeric(table):
            values = as_numbers(table[name])
            n_filled += np.isfinite(values)
            values = np.nan_to_num(values, posinf=0, neginf=0)
            summed = batch.sums_above.get(name, 0) + np.cumsum(values) - values
            if batch.first_row == 0:
                summed[0] = self._sums[name] - values[0]
            sizes = np.abs(values)
            # A large total may be shown without its decimals.
            limits = np.maximum(_TOLERANCE * sizes, 0.51 * (sizes >= 50))
            fitting = np.flatnonzero(np.abs(values - summed) < limits)
            if len(fitting):
                # Of the numbers that each would be the sum of: how many, and the largest.
                n_terms = batch.first_row + np.cumsum(sizes > 0)[fitting] - 1
                largest = np.maximum.accumulate(sizes)[np.maximum(fitting - 1, 0)]
                if rows[fitting[0]] == 0:
                    n_terms[0], largest[0] = np.count_nonzero(sizes) - 1, sizes[1:].max(initial=0)
                stands_out = sizes[fitting] > 1.5 * largest
                n_sums[fitting] += n_terms >= _FEW
                n_clear[fitting] += stands_out & (n_terms >= _FEW)
                n_sure[fitting] += stands_out & (n_terms >= _MANY)
        if not n_sums.any():
            return None

        # One column may fit by chance, most of all among few rows and small whole numbers.
        is_footer, most_fit = rows >= self._n_rows - _FOOTER_ROWS, 2 * n_sums >= n_filled
        has_gap = _has_rare_gap(table)
        is_total = (n_sure > 0) & (is_footer | most_fit)
        is_total |= most_fit & ((n_clear >= _FEW) | ((n_clear > 0) & has_gap & is_footer))
        is_total |= is_footer & (n_sums == n_filled) & (n_sums >= _FEW - has_gap)
        return int(rows[is_total][0]) if is_total.any() else None


def _numeric(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if field.type != pa.string()][:_MOST_COLUMNS]


def _has_rare_gap(table: pa.Table) -> NDArray[np.bool_]:
    """Which rows lack a value that nearly all others have."""
    has_gap = np.zeros(len(table), bool)
    for column in table.columns:
        if 0 < column.null_count <= min(_FOOTER_ROWS, len(table) / 3):
            has_gap |= column.is_null().to_numpy()
    return has_gap
