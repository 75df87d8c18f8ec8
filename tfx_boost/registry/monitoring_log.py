"""The records of `monitor`. They lie beside the log of runs, which neither reads nor locks them."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timezone
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import BaseModel, Field, ValidationError
from upath import UPath

from tfx_boost.evaluation.results import Score
from tfx_boost.monitoring.results import Effect, Monitoring, Status
from tfx_boost.registry.actor import Actor
from tfx_boost.registry.registry import REPORT, Registry
from tfx_boost.storage.atomic import numbered_folders, read_if_there, remove_files, write_whole
from tfx_boost.storage.lock import LeaseLostError, locked

RECENT = 200
"""As many records are read for the charts and to count the looks."""
RECORD_FILE = "record.json"
_N_EFFECTS = 10


class MonitorRecord(BaseModel, frozen=True):
    """One check, as it is stored and as `tfx-boost monitor --json` prints it."""

    format_version: int = 1
    number: int = 0
    time: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    status: Status
    reason: str
    version: int | None = None
    source: str = ""
    rows: int
    labelled: int
    """How many of the `rows` have a label."""
    digest: str
    """Of the rows' statistics, so the same rows have the same."""
    look: int = 0
    """How many sets of labels this version has been judged on, with this one. 0 if it was not."""
    metric: str | None = None
    """The one that decay is judged by."""
    scores: dict[str, Score] = {}
    """By metric, on the live rows."""
    at_push: dict[str, Score] = {}
    """By metric, on the eval rows of the version's own run."""
    findings: list[tuple[str, str]] = []
    """What is broken, as column and kind."""
    drift: list[Effect] = []
    """The columns whose drift moves the predictions, the strongest first."""
    prediction_drift: float | None = None
    """The distance between the predictions' distributions, now and at the push."""
    mean_prediction: float | None = None
    against: str = ""
    """In words, how the version compares with the one given as `against`."""
    actor: Actor | None = None
    report: str | None = None
    notes: list[str] = []

    @classmethod
    def of(cls, result: Monitoring, **more: object) -> "MonitorRecord":
        now, then, predictions = result.evaluation, result.at_push, result.predictions
        judged_by = next((check.metric for check in result.checks if check.metric), None)
        shared = {"status", "reason", "rows", "labelled", "digest", "look", "against", "notes"}
        return cls(
            **result.model_dump(include=shared),
            metric=judged_by or (now.metric if now else None),
            scores=now.scores if now else {},
            at_push=then.scores if then else {},
            findings=[(it.column, it.kind) for it in result.validation.findings if it.stops],
            drift=[effect for effect in result.effects if effect.size][:_N_EFFECTS],
            prediction_drift=predictions.distance.value if predictions else None,
            mean_prediction=predictions.mean if predictions else None,
        ).model_copy(update=more)

    @property
    def exit_code(self) -> int:
        return 0 if self.status == "healthy" else 3


class MonitoringLog:
    def __init__(self, registry: Registry) -> None:
        self.path = registry.path / "monitoring"

    def recent(self) -> list[MonitorRecord]:
        """Oldest first. A record that cannot be read is passed over."""
        return list(islice(self._newest_first(), RECENT))[::-1]

    def add(
        self, record: MonitorRecord, write_report: Callable[[MonitorRecord, Path], None], keep: int
    ) -> MonitorRecord:
        """Numbers the record. It is written last, so a check that is killed leaves none."""
        with locked(self.path), TemporaryDirectory() as scratch:
            numbers = numbered_folders(self.path)
            number = max(numbers, default=0) + 1
            report = self._folder(number) / REPORT
            record = record.model_copy(update={"number": number, "report": str(report)})
            write_report(record, Path(scratch, REPORT))
            write_whole(report, Path(scratch, REPORT).read_bytes())
            write_whole(
                self._folder(number) / RECORD_FILE, record.model_dump_json(indent=1).encode()
            )
            with suppress(LeaseLostError):  # The record stands, and the next check prunes.
                for old in reversed([*numbers, number][:-keep]):
                    if not (self._folder(old) / REPORT).exists():
                        break
                    remove_files(self._folder(old), [REPORT])
        return record

    def _folder(self, number: int) -> UPath:
        return self.path / str(number)

    def _newest_first(self) -> Iterator[MonitorRecord]:
        for number in reversed(numbered_folders(self.path)):
            try:
                yield MonitorRecord.model_validate_json(
                    read_if_there(self._folder(number) / RECORD_FILE) or b""
                )
            except ValidationError:
                continue


def look_of(digest: str, version: int, earlier: list[MonitorRecord]) -> int:
    """The same rows are the same look, so that checking again does not change the verdict."""
    looks = {it.digest: it.look for it in earlier if it.version == version and it.look}
    return looks.get(digest) or max(looks.values(), default=0) + 1
