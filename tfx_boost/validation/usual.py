"""What a model's rows were like. The gate, `monitor` and `predict` all check rows against this."""

import base64
from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel
from tensorflow_metadata.proto.v0.statistics_pb2 import (
    DatasetFeatureStatistics,
    FeatureNameStatistics,
)

from tfx_boost.config.validation import ValidationSettings
from tfx_boost.contract.words import digits_of_booleans
from tfx_boost.examples.info import TableInfo
from tfx_boost.validation import checks, drift
from tfx_boost.validation.columns import Columns, ColumnStatistics, by_column
from tfx_boost.validation.findings import Distance, Finding, Kind
from tfx_boost.validation.summaries import TOO_LONG

USUAL_NAME = "usual.json"
_MOST_STORED_CATEGORIES = 1000


class _Stored(BaseModel):
    normal: str
    """Base64 of TFDV's statistics, as is `latest`."""
    latest: str
    moving: list[str]
    texts: list[str]
    settings: ValidationSettings


@dataclass(frozen=True)
class Usual:
    normal: Columns
    latest: Columns
    """With a split by time, `normal` is the earlier part of the rows, and this the rest."""
    moving: Collection[str]
    """Columns that take new values all the time, so that only their presence matters."""
    texts: Collection[str]
    settings: ValidationSettings
    unused: Collection[str] = field(default_factory=set)
    """Columns that the model does not read, whose drift is of no interest."""

    @classmethod
    def of(
        cls,
        info: TableInfo,
        statistics: Path,
        settings: ValidationSettings,
        is_settled: bool = True,
    ) -> "Usual":
        """If it `is_settled`, columns in which the newest span broke with the rest are as there.

        That span was accepted. They would otherwise stop every run until the window moved on.
        """
        # It imports all that reads and writes Examples, which `predict` does without.
        from tfx_boost.validation.statistics import read_span_statistics, read_statistics

        is_dated = info.recipe.method == "time"
        latest = by_column(read_statistics(statistics, "eval")) if is_dated else {}
        train = read_statistics(statistics)
        usual = cls(by_column(train), {}, moving_columns(info), (), settings)
        span = read_span_statistics(statistics, len(info.spans) - 1) if is_settled else None
        newest = by_column(span) if span and span != train else {}
        accepted = {it.column: newest[it.column] for it in usual.changes(newest, "") if it.stops}
        return replace(usual, normal=usual.normal | accepted, latest=latest)

    @classmethod
    def from_json(cls, content: bytes) -> "Usual":
        stored = _Stored.model_validate_json(content)
        normal, latest = (
            by_column(DatasetFeatureStatistics.FromString(base64.b64decode(it)))
            for it in (stored.normal, stored.latest)
        )
        return cls(normal, latest, set(stored.moving), stored.texts, stored.settings)

    def to_json(self) -> str:
        """It goes wherever the model is served, so ids and texts are left out."""

        def encoded(columns: Columns) -> str:
            features = [_shareable(it, name in self.moving) for name, it in columns.items()]
            content = DatasetFeatureStatistics(features=features).SerializeToString()
            return base64.b64encode(content).decode()

        return _Stored(
            normal=encoded(self.normal),
            latest=encoded(self.latest),
            moving=sorted(self.moving),
            texts=sorted(self.texts),
            settings=self.settings.model_copy(update={"schema_path": None}),
        ).model_dump_json(exclude_defaults=True)

    def only(self, names: Collection[str]) -> "Usual":
        normal, latest = (
            {name: it for name, it in columns.items() if name in names}
            for columns in (self.normal, self.latest)
        )
        moving, texts = ([it for it in some if it in names] for some in (self.moving, self.texts))
        return replace(self, normal=normal, latest=latest, moving=set(moving), texts=texts)

    @property
    def codes(self) -> set[str]:
        """The columns that were counted by value."""
        return {name for name, column in self.normal.items() if column.is_text}

    def changes(self, columns: Columns, where: str) -> Iterator[Finding]:
        for name, now in columns.items():
            if (old := self.normal.get(name)) is None:
                continue
            latest, moves_on = self.latest.get(name), name in self.moving
            found = list(checks.changes(old, latest, now, moves_on, self.settings))
            if name in self.texts:
                limit = self.settings.max_missing_increase
                found += filter(None, [checks.one_text_for_many(old, now, limit)])
            yield from (Finding(column=name, where=where, **asdict(it)) for it in found)
        if change := checks.other_index_base(self.normal, columns):
            yield Finding(column=checks.INDEX_ZERO, where=where, **asdict(change))

    def live_changes(self, columns: Columns, where: str) -> Iterator[Finding]:
        """`changes`, and numbers far out of range. Training learns those, and a model cannot."""
        found = [it for it in self.changes(columns, where) if not self._is_understood(it)]
        yield from found
        explained = {*self.moving, *(finding.column for finding in found if finding.stops)}
        for name, now in columns.items():
            is_open = name in self.normal and name not in explained
            if is_open and (change := checks.out_of_range(self.known(name), now)):
                yield Finding(column=name, where=where, **asdict(change))

    def _is_understood(self, finding: Finding) -> bool:
        digits = {it for _, it in digits_of_booleans(list(self.normal[finding.column].counts))}
        return finding.kind == "unseen_categories" and digits.issuperset(finding.examples)

    def known(self, name: str) -> list[ColumnStatistics]:
        return [it[name] for it in (self.normal, self.latest) if name in it]

    def label_changes(self, label: str, columns: Columns, where: str) -> Iterator[Finding]:
        """A placeholder in the label is learnt as an outcome, so far fewer do harm."""
        limit = {"max_missing_increase": self.settings.max_missing_increase / 4}
        strict = replace(self.only([label]), settings=self.settings.model_copy(update=limit))
        return strict.changes(columns, where)

    def stuck(self, label: str, spans: dict[str, Columns]) -> Iterator[Finding]:
        """All spans are taken together, since each file may hold one class."""
        before = self.normal.get(label)
        if before and (change := checks.stuck_label(before, [it[label] for it in spans.values()])):
            where = next(iter(spans)) if len(spans) == 1 else "the new rows"
            yield Finding(column=label, where=where, **asdict(change))

    def distances(self, columns: Columns) -> dict[str, Distance]:
        """Those of the columns that can drift come with their histograms and their movement."""
        # A model does not keep the values of a column that has very many.
        listed = {name: it for name, it in self.normal.items() if list(it.counts) != [""]}
        measured = drift.distances(listed, columns)
        for name, distance in measured.items():
            old, new = self.normal[name], columns[name]
            if name not in self.moving and name not in self.unused:
                distance.histograms = drift.histograms(old, new)
                # Jensen-Shannon grows with the square of a small change.
                least = self._least_drift / (4 if old.is_text else 16)
                if drift.beyond_noise(distance, old, new) > least:
                    distance.movement = drift.movement(old, new)
        return measured

    def drifted(
        self, measured: dict[str, Distance], columns: Columns, kind: Kind, where: str
    ) -> Iterator[Finding]:
        limit = self.settings.max_drift if kind == "drift" else None
        for name, distance in measured.items():
            old, new = self.normal[name], columns[name]
            size = drift.beyond_noise(distance, old, new)
            stops = limit is not None and size > limit
            is_news = size > self._least_drift and not checks.is_passing_time(old, new)
            if distance.movement and (stops or is_news):
                over = f"Its distance of {distance.value:.2f} is over validation.max_drift."
                yield Finding(
                    column=name,
                    kind=kind,
                    stops=stops,
                    where=where,
                    expected="no drift",
                    found=distance.movement,
                    remedy=over if stops else "",
                )

    @property
    def _least_drift(self) -> float:
        limit = self.settings.max_drift
        return min(self.settings.report_drift, 1 if limit is None else limit)


def moving_columns(info: TableInfo) -> set[str]:
    return {*info.identifiers, *(name for name, kind in info.types.items() if kind == "date")}


def _shareable(column: ColumnStatistics, moves_on: bool) -> FeatureNameStatistics:
    """Of many texts, only how common the commonest was."""
    if not column.is_text:
        return column.feature
    listed = column.feature.string_stats
    if not moves_on and listed.unique <= _MOST_STORED_CATEGORIES:
        return column.feature
    counts = (it.sample_count for it in listed.rank_histogram.buckets if it.label != TOO_LONG)
    return FeatureNameStatistics(
        path=column.feature.path,
        type=column.feature.type,
        string_stats={
            "common_stats": listed.common_stats,
            "unique": listed.unique,
            "rank_histogram": {"buckets": [{"sample_count": next(counts, 0)}]},
        },
    )
