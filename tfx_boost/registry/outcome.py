"""How a run ended."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from tfx_boost.registry.record import MEASURED, RegistryState
from tfx_boost.registry.registry import REPORT, Registry


class Outcome(BaseModel, frozen=True):
    """What `tfx-boost run --json` prints."""

    status: Literal["pushed", "staged", "no_new_data", "not_blessed", "invalid_data", "error"]
    reason: str
    """The verdict, in sentences."""
    model: str | None = None
    """The folder of the model that was pushed or staged or, with no new data, is being served."""
    rows: dict[str, int] = {}
    """By split."""
    metrics: dict[str, float] = {}
    """On the eval rows."""
    intervals: dict[str, tuple[float, float]] = {}
    """Around the metrics that had rows enough, at the level `confidence`."""
    confidence: float | None = None
    positive: str | None = None
    """Of two classes, the one that `metrics` are about. It is predicted above `threshold`."""
    threshold: float | None = None
    seconds: dict[str, float] = {}
    """By step."""
    report: str | None = None
    """Where the run's HTML page is."""
    staged: int | None = None
    """The entry to give to `tfx-boost promote`."""
    notes: list[str] = []

    @property
    def exit_code(self) -> int:
        return {"pushed": 0, "staged": 0, "no_new_data": 0, "error": 1}.get(self.status, 3)


def nothing_new_outcome(
    registry: Registry, state: RegistryState, reason: str, notes: Sequence[str] = ()
) -> Outcome:
    """Describes the version that goes on being served, if there is one."""
    notes, serving = list(notes), state.serving
    staged = state.staged[0] if state.staged else None
    if state.is_held:
        notes.append("Pushes are held since the rollback, until `tfx-boost accept`.")
    if staged:
        notes.append(f"Entry {staged.number} is staged. {how_to_promote(staged.number)}")
    reported = serving or staged
    return Outcome(
        status="no_new_data",
        reason=reason,
        model=None if state.version is None else str(registry.serving[state.version]),
        report=str(registry.folder(reported.number) / REPORT) if reported else None,
        staged=staged.number if staged else None,
        notes=notes,
        **serving.model_dump(include=MEASURED) if serving else {},
    )


def how_to_promote(entry: int) -> str:
    return f"`tfx-boost promote CONFIG {entry}` serves it."
