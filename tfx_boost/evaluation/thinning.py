"""Thins very many scored rows to a weighted sample, which every metric takes as it takes rows.

Each row is kept with a chance of its own, and then stands for one over that many. The chance is 1
in rare classes and small slices, and grows with a row's weight and loss. Weighted sums stay
unbiased, and the rows' influences take in the sample's error, so the intervals stay honest.

It takes two passes over the shards: one to `tally` them, and one to `thin` each by all tallies.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.evaluation.calibration import Margins
from tfx_boost.evaluation.row_scores import RowScores
from tfx_boost.evaluation.scored_rows import ScoredRows
from tfx_boost.evaluation.slices import MOST_SLICES
from tfx_boost.examples.hashing import Hashes, combine, mix, unit, value_bits
from tfx_boost.metrics.catalog import LOSS_METRIC, choose_metrics
from tfx_boost.metrics.estimate import Floats, sums
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.task import Link
from tfx_boost.transform.profile import ValueCounts

MOST_ROWS = 3_000_000
"""A third is drawn evenly, a third by weight and loss, and a third from classes and slices."""
ROWS_OF_A_SLICE = 4000
"""A slice keeps all its rows up to this many, and beyond that this many, shared by its classes."""

_CLASS_BITS = np.uint64(16)


@dataclass(frozen=True)
class Tally:
    strata: list[pa.Table | None]
    """For each grouping, the rows of each slice and class. None if it would break up a query."""
    sizes: Floats


@dataclass(frozen=True)
class Strata:
    """Says which rows matter most."""

    ensemble: Ensemble
    slicings: Sequence[tuple[str, ...]]
    gated: Collection[tuple[str, ...]]
    """Of these, every slice is needed. Of the others, only those that are reported."""
    ranged: Collection[str]
    """Columns that are sliced by range, where only the missing values may be few."""

    @property
    def is_ranking(self) -> bool:
        return self.ensemble.task.objective == "lambdarank"

    def tally(self, scored: ScoredRows) -> Tally:
        strata = []
        for keys in self.keys(scored):
            counter = ValueCounts()
            counter.add(pa.array(keys))
            strata.append(None if self._breaks_queries(scored, keys) else counter.table())
        return Tally(strata, np.array([size.sum() for size in self.sizes(scored)]))

    def keys(self, scored: ScoredRows) -> Iterator[Hashes]:
        """For each grouping, a number for each row's slice, with its class in the lowest bits."""
        rows = scored.candidate
        label = rows.label if self.ensemble.task.is_classifier else np.zeros(len(rows))
        groupings = [[self._bits(scored, name) for name in names] for names in self.slicings]
        for columns in (*groupings, self.decisions(scored)):
            slices = combine(columns, len(rows)) << _CLASS_BITS
            yield slices | label.astype(np.uint16)

    def decisions(self, scored: ScoredRows) -> list[Hashes]:
        """What each model predicts, and whether it can be judged on the row."""
        columns: list[np.ndarray] = [pairing.fair for pairing in scored.pairings.values()]
        if self.ensemble.task.is_classifier:
            columns.append(scored.candidate.predicted_class)
        return [column.astype(np.uint64) for column in columns]

    def sizes(self, scored: ScoredRows) -> Iterator[Floats]:
        """How far each row moves each model's loss."""
        if self.is_ranking:
            return
        rows, task = scored.candidate, self.ensemble.task
        yield rows.weight
        yield (~np.isfinite(rows.predicted).all(axis=1)).astype(float)
        metrics = choose_metrics(task, self.ensemble.loss_parameters, EvaluationSettings())
        losses = [
            it for name, it in metrics.items() if name in (LOSS_METRIC[task.objective], "rmse")
        ]
        for of_model in (rows, *(pairing.baseline for pairing in scored.pairings.values())):
            for loss in losses:
                influence = loss.function(of_model).influence
                size = np.abs(influence) * rows.weight.sum() if len(influence) else 0 * rows.weight
                yield np.where(np.isfinite(size), size, 0)

    def _bits(self, scored: ScoredRows, name: str) -> Hashes:
        column = scored.columns[name]
        if name in self.ranged:
            column = column.is_valid().cast(pa.int8())
        return value_bits(column, exact=True)

    def _breaks_queries(self, scored: ScoredRows, keys: Hashes) -> bool:
        if not self.is_ranking:
            return False
        query = scored.candidate.unit
        of_query = np.zeros(len(keys), keys.dtype)
        of_query[query] = keys
        return bool((of_query[query] != keys).any())


@dataclass(frozen=True)
class ThinnedScores:
    scores: RowScores
    cells: Hashes
    """Of each kept row, its label, its prediction and its fairness as one number."""
    n_by_chance: Counter[int]
    """By cell, how many rows were not sure to be kept."""


@dataclass(frozen=True)
class Chances:
    strata: Strata
    even: float
    by_stratum: list[tuple[pa.Array, Floats]]
    by_size: Floats

    @classmethod
    def of(cls, strata: Strata, tallies: Iterable[Tally], n_rows: int) -> "Chances":
        counters: list[ValueCounts | None] = [
            ValueCounts() for _ in range(len(strata.slicings) + 1)
        ]
        totals = []
        for tally in tallies:
            totals.append(tally.sizes)
            for index, (counter, table) in enumerate(zip(counters, tally.strata, strict=True)):
                if counter is None or table is None:
                    counters[index] = None
                else:
                    counter.add_counted(table)
        third, sizes = MOST_ROWS / 3, np.sum(totals, axis=0)
        by_size = third / max(np.count_nonzero(sizes), 1) / np.where(sizes > 0, sizes, np.inf)
        by_stratum = [
            _stratum_chances(counter, third / len(counters), slicing in strata.gated)
            for slicing, counter in zip([*strata.slicings, ()], counters, strict=True)
        ]
        return cls(strata, third / n_rows, by_stratum, by_size)

    def thin(self, scores: RowScores, scored: ScoredRows, first_row: int) -> ThinnedScores:
        """`scored` are the outcomes of a shard's `scores`."""
        strata, chance = self.strata, np.full(len(scores), self.even)
        for size, factor in zip(strata.sizes(scored), self.by_size, strict=True):
            chance = np.maximum(chance, size * factor)
        for keys, (known, chances) in zip(strata.keys(scored), self.by_stratum, strict=True):
            places = pc.index_in(pa.array(keys), value_set=known).fill_null(len(known))
            chance = np.maximum(chance, np.append(chances, 0)[places.to_numpy()])
        chance = chance.clip(max=1)
        numbers = (
            scores.arrays["group"] if strata.is_ranking else first_row + np.arange(len(scores))
        )
        kept = np.flatnonzero(unit(mix(mix(numbers.astype(np.uint64)))) < chance)
        thinned = replace(scores, arrays=scores.arrays | {"stands_for": 1 / chance}).take(kept)
        # The last keys are those of the decisions.
        cells, counts = np.unique(keys[chance < 1], return_counts=True)
        by_cell = Counter(dict(zip(cells.tolist(), counts.tolist(), strict=True)))
        return ThinnedScores(thinned, keys[kept], by_cell)


def _stratum_chances(
    counter: ValueCounts | None, n_rows: float, needs_all: bool
) -> tuple[pa.Array, Floats]:
    """The slices share `n_rows`, and each slice's classes share its part."""
    if counter is None:
        return pa.array([], pa.uint64()), np.zeros(0)
    keys, counts = (column.to_numpy() for column in counter.table().columns)
    of_key = np.unique(keys >> _CLASS_BITS, return_inverse=True)[1]
    sizes = sums(of_key, counts)
    largest = np.argsort(-sizes, kind="stable")[: None if needs_all else MOST_SLICES]
    quota = max(n_rows / len(largest), ROWS_OF_A_SLICE)
    chances = np.where(sizes[of_key] <= quota, 1, quota / np.bincount(of_key)[of_key] / counts)
    is_needed = np.isin(of_key, largest)
    return pa.array(keys[is_needed]), chances[is_needed]


def join_thinned(pieces: Iterable[ThinnedScores]) -> RowScores:
    """Each cell's rows then stand for just as many as it had, so counts of rows are exact."""
    parts = list(pieces)
    scores = RowScores.join(part.scores for part in parts)
    counts = sum((part.n_by_chance for part in parts), Counter[int]())
    stands_for = scores.arrays["stands_for"]
    by_chance = stands_for > 1
    of_rows = np.concatenate([part.cells for part in parts])[by_chance]
    cells, index = np.unique(of_rows, return_inverse=True)
    wanted = np.array([counts[cell] for cell in cells.tolist()])
    stands_for[by_chance] *= (wanted / sums(index, stands_for[by_chance]))[index]
    return scores


def thin_margins(
    rows: Margins, link: Link, counts: NDArray, random: np.random.Generator
) -> Margins:
    """Likewise, in one pass, for some of a classifier's rows. `counts` are of all, by class."""
    if counts.sum() <= MOST_ROWS:
        return rows
    label, third = rows.label.astype(np.intp), MOST_ROWS / 3
    error = 1 - apply_link(link, rows.values)[np.arange(len(label)), label]
    of_constant = max(counts @ (1 - counts / counts.sum()), 1)
    by_class = 2 * third / np.count_nonzero(counts) / counts[label]
    chance = np.fmax(by_class, error * third / of_constant).clip(max=1)
    kept = random.random(len(label)) < chance
    return Margins(rows.values[kept], rows.label[kept], (rows.weight / chance)[kept])
