"""Finds a row of totals by a word, or by its numbers, which are the sums of those above it."""

from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import as_numbers
from tfx_boost.errors import DataError

_TOLERANCE = 1e-3  # A spreadsheet sums the numbers before it rounds them for the file.
_FOOTER_ROWS = 6
_FEW, _MANY = 3, 12
_MOST_COLUMNS = 256
_TOTAL = r"(?i)^\s*(grand )?(totals?|sum):?\s*$"


@dataclass(frozen=True)
class TotalWord:
    """Words such as "Total" in the first columns of some rows, each with its column's index."""

    counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    in_last_row: tuple[tuple[int, str], ...] = ()

    @classmethod
    def of(cls, texts: pa.Table) -> "TotalWord":
        counts, in_last_row = Counter[tuple[int, str]](), []
        for index, column in enumerate(texts.columns[:3]):
            fits = pc.match_substring_regex(column, _TOTAL)
            counts.update((index, word) for word in column.filter(fits).to_pylist())
            if fits[-1].as_py():
                in_last_row.append((index, column[-1].as_py()))
        return cls(counts, tuple(in_last_row))

    def followed_by(self, later: "TotalWord") -> "TotalWord":
        return TotalWord(self.counts + later.counts, later.in_last_row)

    @property
    def word(self) -> str | None:
        """One that only the last row has."""
        return next((it[1] for it in self.in_last_row if self.counts[it] == 1), None)


@dataclass(frozen=True)
class Sums:
    """Of one batch: by column of numbers, their sum and the largest."""

    n_rows: int
    columns: dict[str, tuple[float, float]]

    @classmethod
    def of(cls, table: pa.Table) -> "Sums":
        return cls(len(table), {name: _sum_and_largest(table[name]) for name in _numeric(table)})


@dataclass(frozen=True)
class _Batch:
    load: Callable[[], pa.Table]
    first_row: int
    sums_above: dict[str, float]


class TotalsFinder:
    """Looks at a file's start, where the first subtotal is, at its end, and where its sums leap."""

    def __init__(self) -> None:
        self._first: list[_Batch] = []
        self._last: deque[_Batch] = deque(maxlen=2)
        self._leap: tuple[int, list[_Batch]] = 0, []
        self._sums: dict[str, float] = {}
        self._n_rows = 0

    def add(self, sums: Sums, load: Callable[[], pa.Table]) -> None:
        """Only a few of the batches will be loaded."""
        batch, n_leaps = _Batch(load, self._n_rows, dict(self._sums)), 0
        (self._last if self._first else self._first).append(batch)
        self._n_rows += sums.n_rows
        for name, (own, largest) in sums.columns.items():
            above = self._sums.get(name, 0)
            self._sums[name] = above + own
            n_leaps += 0 < above < own and largest >= above
        if n_leaps > self._leap[0]:
            self._leap = n_leaps, [batch]

    def check(self, total_word: TotalWord, place: Callable[[int], str]) -> None:
        """After the file's last batch."""
        remedy = "Delete it, or name the start of its line in data.skip_lines."
        if word := total_word.word:
            where = place(self._n_rows - 1)
            raise DataError(f"{where}: the last row, {word!r}, looks like totals. {remedy}")
        if (row := self._find()) is not None:
            raise DataError(
                f"{place(row)}: the row looks like totals, as it holds the sums of other rows. "
                f"{remedy}"
            )

    def _find(self) -> int | None:
        """The index of a row that sums those above it or, as after sorting, all the others."""
        last = list(self._last)
        if last and self._n_rows - last[-1].first_row >= _FOOTER_ROWS:
            last = last[-1:]
        found = (
            self._find_in(batch, of_all)
            for batch in [*self._first, *self._leap[1], *last]
            for of_all in (False, True)
        )
        return next((row for row in found if row is not None), None)

    def _find_in(self, batch: _Batch, of_all: bool) -> int | None:
        table = batch.load()
        rows = batch.first_row + np.arange(len(table))
        n_filled, n_sums, n_clear, n_sure = np.zeros((4, len(table)), np.int64)
        for name in _numeric(table):
            values = as_numbers(table[name])
            is_filled = np.isfinite(values)
            n_filled += is_filled
            values = np.where(is_filled, values, 0)
            sizes = np.abs(values)
            through = (
                self._sums[name] if of_all else batch.sums_above.get(name, 0) + values.cumsum()
            )
            # A large total may be shown without its decimals.
            limits = np.maximum(_TOLERANCE * sizes, 0.51 * (sizes >= 50))
            fitting = np.flatnonzero(np.abs(through - 2 * values) < limits)
            if not len(fitting):
                continue
            # Of the numbers that each would be the sum of: how many, and the largest.
            if of_all:
                n_terms = np.full(len(fitting), np.count_nonzero(sizes))
                largest = np.sort(np.append(sizes, 0))[-2:-1]
            else:
                n_terms = np.cumsum(sizes > 0)[fitting]
                largest = np.maximum.accumulate(np.append(0, sizes))[fitting]
            n_terms, stands_out = n_terms + batch.first_row - 1, sizes[fitting] > 1.5 * largest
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


def _sum_and_largest(column: pa.ChunkedArray) -> tuple[float, float]:
    largest = pc.max(column).as_py() if column.null_count else column.to_numpy().max().item()
    return pc.sum(column).as_py() or 0, largest or 0


def _numeric(table: pa.Table) -> list[str]:
    return [field.name for field in table.schema if field.type != pa.string()][:_MOST_COLUMNS]


def _has_rare_gap(table: pa.Table) -> NDArray[np.bool_]:
    """Which rows lack a value that nearly all others have."""
    has_gap = np.zeros(len(table), bool)
    for column in table.columns:
        if 0 < column.null_count <= min(_FOOTER_ROWS, len(table) / 3):
            has_gap |= column.is_null().to_numpy()
    return has_gap
