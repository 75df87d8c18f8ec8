"""The rule that sends a row to training or to evaluation, in a form that can be stored."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import AliasChoices, BaseModel, Field

from tfx_boost.config.data import ColumnType
from tfx_boost.errors import DataError
from tfx_boost.examples.hashing import Hashes, among, combine, mix, unit, value_bits
from tfx_boost.examples.time_order import Times, moments

_BLOCKS, _FEWEST_BLOCKS = 20, 8


class SplitRecipe(BaseModel, frozen=True):
    method: Literal["row", "key", "time"]
    types: dict[str, ColumnType]
    """The columns that decide, in the order in which they are hashed."""
    eval_share: float
    duplicates: list[int] = Field([], validation_alias=AliasChoices("duplicates", "crowded"))
    """Hashes that too many rows share to go to one side. Their rows are hashed one by one."""
    to_train: list[int] = []
    to_eval: list[int] = []
    """Exceptions, which give a rare class rows on both sides."""
    times: list[float] = []
    """For `time`: even quantiles of the training times, and last the first time held out."""
    eval_times: list[float] = []
    """For `time`: the times at which the evaluation rows are cut into equal blocks."""
    latest: float | None = None
    """For `time`: that of the latest row."""
    inferred: bool = False
    """Whether the columns were found in the data, and not named in the config."""
    refits: bool = False
    """Whether the model is trained again on all rows, once it has been measured."""
    training_rows: str | None = None
    """Where the user supplies the evaluation files, a `BloomFilter` of the training rows."""

    @classmethod
    def by_time(cls, sample: pa.Table, types: Times, eval_share: float) -> "SplitRecipe":
        times = moments(sample, types)
        times = np.sort(times[np.isfinite(times)])
        distinct, n_before = np.unique(times, return_index=True)
        if len(distinct) < 2:
            raise DataError(f"split.time needs at least two different times in {list(types)}.")
        cut = 1 + np.argmin(np.abs(n_before[1:] - (1 - eval_share) * len(times)))
        earlier, later = np.split(times, [n_before[cut]])
        quantiles = np.quantile(earlier, np.arange(100) / 100, method="lower")
        edges = np.unique(np.quantile(later, np.arange(_BLOCKS) / _BLOCKS, method="lower"))
        return cls(
            method="time",
            types=types,
            eval_share=eval_share,
            times=[*quantiles.tolist(), float(distinct[cut])],
            eval_times=edges.tolist(),
        )

    @property
    def columns(self) -> list[str]:
        return list(self.types)

    @property
    def identifiers(self) -> list[str]:
        """Its columns whose values are expected to be new. Several found together are not ids."""
        are_attributes = self.method == "key" and self.inferred and len(self.types) > 1
        return [] if self.method == "row" or are_attributes else self.columns

    def fits(self, types: dict[str, ColumnType]) -> bool:
        """Whether a table of these types gives each row the hash that it had."""
        same = {} if self.method == "key" else {"integer": "float"}
        return all(
            name in types and same.get(kind, kind) == same.get(types[name], types[name])
            for name, kind in self.types.items()
        )

    def hashes(self, table: pa.Table) -> Hashes:
        exact = self.method == "key"
        return combine((value_bits(table[name], exact) for name in self.types), len(table))

    def held_out(self, table: pa.Table, hashes: Hashes) -> NDArray[np.bool_]:
        """Which rows are for evaluation, given their `SplitHasher.hashes`."""
        if self.method == "time":
            return self.moments(table) >= self.times[-1]
        by_hash = unit(hashes) < self.eval_share
        return (by_hash & ~among(hashes, self.to_train)) | among(hashes, self.to_eval)

    def positions(self, table: pa.Table) -> NDArray[np.float64]:
        """Training rows spread over [0, 1) by the same rule: groups whole, later times higher."""
        if self.method == "time":
            ranks = np.linspace(0, 1, len(self.times))
            spread = np.interp(self.moments(table), self.times, ranks)
            return np.clip(np.nan_to_num(spread), 0, np.nextafter(1, 0))
        return unit(mix(self.spread(table)))

    def moments(self, table: pa.Table) -> NDArray[np.float64]:
        """The time column as numbers. A missing time is NaN, and goes to training."""
        return moments(table, self.types)

    def units(self, table: pa.Table) -> NDArray[np.int64] | None:
        """Numbers that evaluation rows share if their errors are not independent."""
        if self.method == "key":
            return self.spread(table).view(np.int64)
        if len(self.eval_times) >= _FEWEST_BLOCKS and self.training_rows is None:
            return np.searchsorted(self.eval_times, self.moments(table), "right")
        return None

    def spread(self, table: pa.Table) -> Hashes:
        """The rows' hashes, except that those which too many share become distinct."""
        hashes = self.hashes(table)
        shared = among(hashes, self.duplicates)
        hashes[shared] ^= mix(np.flatnonzero(shared).astype(np.uint64))
        return hashes

    def columns_to_read(self, types: Iterable[str]) -> list[str]:
        """Its own, or else any one of a table's, which gives the number of rows."""
        return self.columns or list(types)[:1]

    def holds_out_within(self, earlier: "SplitRecipe") -> bool:
        """Whether this holds out no row that `earlier` sent to training."""
        is_same_rule = self.method == earlier.method and self.columns == earlier.columns
        if not is_same_rule or earlier.training_rows is not None:
            return False
        if self.method == "time":
            return self.times[-1] >= earlier.times[-1]
        return (
            self.eval_share <= earlier.eval_share
            and self.duplicates == earlier.duplicates
            and set(self.to_eval) <= set(earlier.to_eval)
            and set(earlier.to_train) <= set(self.to_train)
        )

    def kept_from_training(self, table: pa.Table, later: "SplitRecipe") -> NDArray[np.bool_]:
        """Which of the rows that `later` holds out were certainly not trained on under this."""
        hashes = self.hashes(table)
        shared = among(hashes, self.duplicates)
        if self.training_rows is not None:
            return shared | ~BloomFilter.decode(self.training_rows).may_hold(hashes)
        hashed_alike = (
            (later.method, later.columns, later.training_rows) == (self.method, self.columns, None)
            and later.eval_share <= self.eval_share
            and set(self.duplicates) <= set(later.duplicates)
        )
        return np.where(shared, hashed_alike, self.held_out(table, hashes))


@dataclass(frozen=True)
class Copies:
    """How many rows there are of each kind: with one hash, one label and one file."""

    kinds: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))
    """In order."""
    counts: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    labels: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))

    def count(self, kinds: Hashes) -> NDArray[np.int64]:
        if not len(self.kinds):
            return np.zeros(len(kinds), np.int64)
        places = self.kinds.searchsorted(kinds).clip(max=len(self.kinds) - 1)
        return np.where(self.kinds[places] == kinds, self.counts[places], 0)

    def of_kinds(self, kinds: Hashes) -> "Copies":
        places = self.kinds.searchsorted(kinds[self.count(kinds) > 0])
        return Copies(self.kinds[places], self.counts[places], self.labels[places])

    def plus(self, other: "Copies") -> "Copies":
        if not len(other.kinds):
            return self
        is_new, counts = self.count(other.kinds) == 0, self.counts.copy()
        places = self.kinds.searchsorted(other.kinds)
        counts[places[~is_new]] += other.counts[~is_new]
        return Copies(
            np.insert(self.kinds, places[is_new], other.kinds[is_new]),
            np.insert(counts, places[is_new], other.counts[is_new]),
            np.insert(self.labels, places[is_new], other.labels[is_new]),
        )


class SplitHasher:
    """Gives each row the hash that decides its side.

    That is the row's own hash, unless too many rows share it. Then it also covers the label and the
    number of such rows before it in the file, so that neither new rows nor another order change
    what each side gets.
    """

    def __init__(self, recipe: SplitRecipe, label: str | None, before: Copies) -> None:
        self._recipe, self._label, self._before = recipe, label, before
        self.copies = Copies()
        """Among the rows that it was given."""

    def hashes(self, table: pa.Table, serials: NDArray[np.int64]) -> Hashes:
        """`serials` are those of the rows' files."""
        hashes = self._recipe.hashes(table)
        rows = np.flatnonzero(among(hashes, self._recipe.duplicates))
        if not len(rows):
            return hashes
        kinds = labels = hashes[rows]
        if self._label:
            labels = value_bits(table[self._label])[rows]
            kinds = mix(kinds ^ labels)
        kinds = mix(kinds ^ serials[rows].astype(np.uint64))
        order = np.argsort(kinds, kind="stable")
        distinct, starts, counts = np.unique(kinds[order], return_index=True, return_counts=True)
        before = self._before.count(distinct) + self.copies.count(distinct)
        self.copies = self.copies.plus(Copies(distinct, counts, labels[order[starts]]))
        copies = (np.arange(len(rows)) + np.repeat(before - starts, counts)).astype(np.uint64)
        hashes[rows[order]] = mix(kinds[order] ^ copies)
        return hashes


class BloomFilter:
    """A Bloom filter of two bytes a row. It mistakes 6% of other rows for members."""

    def __init__(self, bits: NDArray[np.uint8]) -> None:
        self._bits = bits

    @classmethod
    def empty(cls, n_rows: int) -> "BloomFilter":
        return cls(np.zeros(max(2 * n_rows, 4096), np.uint8))

    @classmethod
    def decode(cls, text: str) -> "BloomFilter":
        return cls(np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8))

    def encode(self) -> str:
        return base64.b64encode(zlib.compress(self._bits.tobytes(), 1)).decode()

    def add(self, hashes: Hashes) -> None:
        np.bitwise_or.at(self._bits, *self._places(hashes))

    def may_hold(self, hashes: Hashes) -> NDArray[np.bool_]:
        index, bit = self._places(hashes)
        return np.asarray(self._bits[index] & bit != 0)

    def _places(self, hashes: Hashes) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
        index, bit = np.divmod((hashes % np.uint64(8 * len(self._bits))).astype(np.int64), 8)
        return index, (1 << bit).astype(np.uint8)
