"""Recognises a run's evaluation rows in a later export that has rounded or revised their values.

Such rows get other hashes, so most would change sides. Each of a sample of evaluation rows is
stored as several 32-bit hashes: the split's own, one without each of the split's columns, and one
of coarse values.
"""

import base64
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.arrays import as_numbers
from tfx_boost.examples.hashing import among, mix, value_bits
from tfx_boost.examples.split import SplitRecipe

_MOST_ROWS, _MOST_COLUMNS = 5000, 16
_MIN_FOUND, _RECURRING_SHARE = 10, 0.05
_FILTER_SIZE = 1 << 20


@dataclass(frozen=True)
class Hits:
    """The stored hashes that some rows have."""

    n_rows: int = 0
    found: NDArray[np.int64] = field(default_factory=lambda: np.empty((3, 0), np.int64))
    """Shape (3, hits): the kind of hash, the row, and the hash."""

    def then(self, later: "Hits") -> "Hits":
        """Of all but the split's own hash it only matters whether one comes once or more."""
        found = np.hstack([self.found, later.found + np.array([[0], [self.n_rows], [0]])])
        keys = found[0] << 32 | found[2]
        order = np.argsort(keys, kind="stable")
        is_early = np.arange(len(keys)) - keys[order].searchsorted(keys[order]) < 2
        return Hits(self.n_rows + later.n_rows, found[:, order[is_early | (found[0, order] == 0)]])


class Fingerprints(BaseModel, frozen=True):
    types: dict[str, ColumnType]
    """The split's columns, some others, and the label."""
    steps: dict[str, float]
    """By column of numbers, the width of a coarse value."""
    encoded: str = ""
    """Base64 of a little-endian uint32 matrix, with each row's file and then its hashes."""

    @classmethod
    def of(
        cls,
        sample: pa.Table,
        serials: NDArray[np.int64],
        types: dict[str, ColumnType],
        recipe: SplitRecipe,
    ) -> "Fingerprints":
        """Of the held-out rows in `sample`. `serials` are those of their files."""
        hashes = recipe.hashes(sample)
        rows = np.flatnonzero(recipe.held_out(sample, hashes) & ~among(hashes, recipe.duplicates))
        rows = rows[np.argsort(mix(hashes[rows]))[:_MOST_ROWS]]
        chosen, steps = sample.select(list(types)).take(rows), {}
        for name, kind in types.items():
            values = as_numbers(chosen[name]) if kind in ("integer", "float") else np.empty(0)
            if len(values := values[np.isfinite(values)]):
                steps[name] = float(np.ptp(np.quantile(values, [0.1, 0.9]))) / 11.3 or 1.0
        blank = cls(types=types, steps=steps)
        matrix = np.vstack([serials[rows], blank._hashes(chosen, recipe)]).astype("<u4")
        return blank.model_copy(update={"encoded": base64.b64encode(matrix.tobytes()).decode()})

    def find_changed(
        self, tables: Iterable[pa.Table], recipe: SplitRecipe, serials: Collection[int]
    ) -> NDArray[np.bool_] | None:
        """Which rows of `tables` were held out, of the files with `serials`, by their `recipe`."""
        hits = self.hits(tables, recipe, serials)
        if (rows := self.held_out_rows([hits], recipe, serials)) is None:
            return None
        was_held_out = np.zeros(hits.n_rows, bool)
        was_held_out[rows] = True
        return was_held_out

    def hits(
        self, tables: Iterable[pa.Table], recipe: SplitRecipe, serials: Collection[int]
    ) -> Hits:
        known, hits = self._known(recipe, serials), Hits()
        may_hold = np.zeros((len(known), _FILTER_SIZE), bool)
        np.put_along_axis(may_hold, known % _FILTER_SIZE, True, axis=1)
        keys = np.arange(len(known), dtype=np.int64)[:, None] << 32 | known
        for table in tables:
            hashes = self._hashes(table, recipe)
            which, row = np.nonzero(np.take_along_axis(may_hold, hashes % _FILTER_SIZE, axis=1))
            found = np.stack([which, row, hashes[which, row]])
            hits = hits.then(Hits(len(table), found[:, np.isin(which << 32 | found[2], keys)]))
        return hits

    def held_out_rows(
        self, hits: Iterable[Hits], recipe: SplitRecipe, serials: Collection[int]
    ) -> NDArray[np.int64] | None:
        """None unless the split's hash has lost more than a few rows that the other hashes find."""
        known = self._known(recipe, serials)
        kinds, rows, values = reduce(Hits.then, hits, Hits()).found

        is_lost = ~np.isin(known[0], values[kinds == 0])
        best = np.empty(0, np.uint32), 0
        for kind in range(1, len(known)):
            found, wanted = np.sort(values[kinds == kind]), known[kind, is_lost]
            counts = np.searchsorted(found, wanted, "right") - np.searchsorted(found, wanted)
            never, once, often = np.bincount(counts.clip(max=2), minlength=3)
            # Among unrelated rows the counts are Poisson's, for which once^2 <= 2 never twice.
            if once > max(1.5 * np.sqrt(2 * (never + 3) * (often + 3)), len(best[0])):
                best = wanted[counts == 1], kind
        if len(best[0]) < max(_MIN_FOUND, 0.05 * np.count_nonzero(~is_lost)):
            return None
        return np.unique(rows[(kinds == 0) | ((kinds == best[1]) & np.isin(values, best[0]))])

    def recur_in(
        self, read: Callable[[], Iterable[pa.Table]], recipe: SplitRecipe, serials: Collection[int]
    ) -> bool:
        """Whether the tables hold more than a few rows of those files again, changed or not."""
        known = self._known(recipe, serials)[0]
        is_found = np.zeros(len(known), bool)
        for table in read():
            is_found |= np.isin(known, self._hashes(table, recipe)[0])
        if is_found.sum() > _RECURRING_SHARE * len(known):
            return True
        return self.find_changed(read(), recipe, serials) is not None

    def _known(self, recipe: SplitRecipe, serials: Collection[int]) -> NDArray[np.uint32]:
        """Shape (kinds of hash, rows), for the rows of the files with `serials`."""
        matrix = np.frombuffer(base64.b64decode(self.encoded), "<u4")
        matrix = matrix.reshape(len(recipe.columns[:_MOST_COLUMNS]) + 3, -1)
        return matrix[1:, np.isin(matrix[0], list(serials))]

    def _hashes(self, table: pa.Table, recipe: SplitRecipe) -> NDArray[np.uint32]:
        """Shape (kinds of hash, rows). A column that is gone counts as missing."""
        gone = pa.chunked_array([pa.nulls(len(table), pa.float32())])
        columns = {name: table[name] if name in table.column_names else gone for name in self.types}
        exact, coarse = {}, np.zeros(len(table), np.uint64)
        for salt, (name, column) in enumerate(columns.items()):
            exact[name] = mix(mix(value_bits(column)) + np.uint64(salt))
            if name in self.steps:
                column = pa.chunked_array([np.floor(as_numbers(column) / self.steps[name] + 0.37)])
            coarse = mix(coarse ^ (value_bits(column) if name in self.steps else exact[name]))
        total = np.bitwise_xor.reduce(list(exact.values()))
        others = [total ^ exact[name] for name in recipe.columns[:_MOST_COLUMNS]]
        return np.stack([recipe.hashes(pa.table(columns)), *others, coarse]).astype(np.uint32)


def telling_types(
    sample: pa.Table, types: dict[str, ColumnType], recipe: SplitRecipe, others: list[str]
) -> dict[str, ColumnType]:
    """The split's columns, and as many of the `others` as help to tell rows apart."""
    head = sample.slice(0, 200)
    varied = sorted(others, key=lambda name: -len(head[name].unique()))
    names = list(dict.fromkeys([*recipe.columns, *varied]))
    return {name: types[name] for name in names[: max(_MOST_COLUMNS, len(recipe.columns))]}
