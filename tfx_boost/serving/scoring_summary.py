"""What a scored file held that the model's training rows did not."""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from tfx_boost.readers.faults import doubts_among
from tfx_boost.serving.attribution import Floats
from tfx_boost.serving.served_model import ServedModel

N_EXAMPLES = 3
MISSING_RISE = 0.1


class ScoringSummary(BaseModel):
    rows: int = 0
    model_version: int | None = None
    unseen: Counter[str] = Counter()
    """By column, the rows with a category that the model does not know and takes as missing."""
    unseen_examples: dict[str, list[str]] = {}
    missing: Counter[str] = Counter()
    """By column, the rows that lack it."""
    missing_shares: dict[str, float] = {}
    """By column, the share of training rows that lacked it."""
    broken: list[str] = []
    """What would stop a training run, such as a change of unit."""
    of_background: list[str] = []
    """The warnings about the background's rows."""
    notes: list[str] = []
    """How the files were read."""

    def add_unseen(self, name: str, n_rows: int, examples: Iterable[str]) -> None:
        self.unseen[name] += n_rows
        distinct = dict.fromkeys([*self.unseen_examples.get(name, []), *examples])
        self.unseen_examples[name] = list(distinct)[:N_EXAMPLES]

    def merge(self, later: "ScoringSummary") -> None:
        """Adds the counts of further rows."""
        self.rows += later.rows
        self.missing.update(later.missing)
        for name, n_rows in later.unseen.items():
            self.add_unseen(name, n_rows, later.unseen_examples[name])

    @property
    def newly_missing(self) -> dict[str, int]:
        """The counts of the columns that training rows never lacked, or far more rarely."""

        def most_expected(share: float) -> float:
            noise = 5 * math.sqrt(self.rows * share * (1 - share))
            return share and self.rows * share + max(noise, self.rows * MISSING_RISE)

        return {
            name: count
            for name, count in self.missing.items()
            if count > most_expected(self.missing_shares.get(name, 1))
        }

    @property
    def objections(self) -> list[str]:
        """All that `strict` refuses: notes on values that may have been misread, and warnings."""
        return [*doubts_among(self.notes), *self.warnings]

    @property
    def warnings(self) -> list[str]:
        """As sentences."""
        of_all = f"of {self.rows:,} rows"
        unseen = [
            f"Column {name!r} has a category that the model does not know in {count:,} {of_all}, "
            f"such as {', '.join(map(repr, self.unseen_examples[name]))}."
            for name, count in self.unseen.items()
        ]
        missing = [
            f"Column {name!r} is missing in {count:,} {of_all}, "
            f"against {100 * self.missing_shares[name]:.2g}% of the training rows."
            for name, count in self.newly_missing.items()
        ]
        return [*self.broken, *unseen, *missing, *self.of_background]


def count_surprises(
    summary: ScoringSummary, model: ServedModel, table: pa.Table, features: Floats
) -> None:
    card = model.card
    summary.rows += len(table)
    for name in card.inputs:
        summary.missing[name] += table[name].null_count

    unknown: dict[str, np.ndarray] = {}
    for index, (feature, sources) in enumerate(
        zip(model.ensemble.features, card.sources, strict=True)
    ):
        if len(sources) == 1 and (feature.n_categories or card.inputs[sources[0]] == "text"):
            unknown[sources[0]] = unknown.get(sources[0], False) | np.isnan(features[:, index])
    for name, rows in unknown.items():
        if rows.any() and (values := table[name].filter(pa.array(rows)).drop_null()):
            found = map(str, values.unique()[:N_EXAMPLES].to_pylist())
            summary.add_unseen(name, len(values), found)
