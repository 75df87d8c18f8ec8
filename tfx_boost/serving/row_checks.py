"""The checks that stop training, applied to rows as they stream by to be scored."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from tfx_boost.examples.info import TableInfo
from tfx_boost.serving.attribution import Background, Floats
from tfx_boost.serving.layout import TABLE_FILE, USUAL_FILE
from tfx_boost.serving.scoring_summary import ScoringSummary, count_surprises
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.serving.split_ranges import SplitRanges
from tfx_boost.validation.columns import by_column
from tfx_boost.validation.summaries import TableSummary
from tfx_boost.validation.usual import Usual, moving_columns

FEWEST_ROWS = 20
"""A handful of rows is often one customer's, or made up, and need not look like a sample."""


def stored_usual(folder: Path) -> Usual | None:
    path = folder / USUAL_FILE
    return Usual.from_json(path.read_bytes()) if path.exists() else None


class Counts(NamedTuple):
    """What the checks have gathered of some rows."""

    summary: ScoringSummary
    statistics: TableSummary
    ranges: SplitRanges | None


class RowChecks:
    """Fills in a summary."""

    def __init__(self, model: ServedModel, summary: ScoringSummary, seed: int = 0) -> None:
        """Checks that will be merged need different seeds."""
        self._model, self._summary = model, summary
        self._usual = _usual(model.about_rows.get(USUAL_FILE))
        self._statistics = TableSummary(self._usual.codes if self._usual else (), seed)
        moving = _moving(model.about_rows.get(TABLE_FILE))
        self._ranges = None if self._usual else SplitRanges(model, moving)

    def add(self, table: pa.Table, features: Floats) -> None:
        count_surprises(self._summary, self._model, table, features)
        if self._ranges:
            self._ranges.add(features)
        else:
            self._statistics.add(table.select(list(self._model.card.inputs)))

    @property
    def counts(self) -> Counts:
        return Counts(self._summary, self._statistics, self._ranges)

    def merge(self, later: Counts) -> None:
        self._summary.merge(later.summary)
        self._statistics.merge(later.statistics)
        if self._ranges and later.ranges:
            self._ranges.merge(later.ranges)

    def finish(self, where: str) -> None:
        summary, usual = self._summary, self._usual
        if summary.rows < FEWEST_ROWS:
            return
        if self._ranges:
            summary.broken = self._ranges.warnings
        elif usual:
            said = {"unseen_categories": summary.unseen, "missing_values": summary.newly_missing}
            summary.broken = [
                it.message
                for it in usual.live_changes(by_column(self._statistics.describe()), where)
                if it.stops and it.column not in (*usual.settings.ignore, *said.get(it.kind, ()))
            ]


def checked_background(
    model: ServedModel, rows: pa.Table, where: str, notes: Iterable[str]
) -> tuple[Background, list[str]]:
    """With the warnings about its rows. `notes` are their reader's."""
    background = Background.of(model, rows)
    summary = ScoringSummary(missing_shares=model.card.missing_shares)
    summary.notes += notes
    checks = RowChecks(model, summary)
    checks.add(rows, background.features)
    checks.finish(where)
    return background, [f"In the background: {warning}" for warning in summary.objections]


@functools.lru_cache(maxsize=8)  # A model in memory is called again and again.
def _usual(content: bytes | None) -> Usual | None:
    return Usual.from_json(content) if content else None


@functools.lru_cache(maxsize=8)
def _moving(content: bytes | None) -> set[str]:
    return moving_columns(TableInfo.model_validate_json(content)) if content else set()
