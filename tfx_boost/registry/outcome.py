"""How a run ended."""

from typing import Literal

from pydantic import BaseModel

from tfx_boost.registry.record import Standing
from tfx_boost.registry.registry import REPORT, Registry


class Outcome(BaseModel, frozen=True):
    """What `tfx-boost run --json` prints."""

    status: Literal["pushed", "no_new_data", "not_blessed", "invalid_data"]
    reason: str
    model: str | None = None
    rows: dict[str, int] = {}
    metrics: dict[str, float] = {}
    seconds: dict[str, float] = {}
    report: str | None = None
    notes: list[str] = []

    @property
    def exit_code(self) -> int:
        return 0 if self.status in ("pushed", "no_new_data") else 3


def nothing_new_outcome(registry: Registry, standing: Standing, reason: str) -> Outcome:
    """Describes the version that goes on being served."""
    assert standing.version is not None
    outcome = Outcome(
        status="no_new_data",
        reason=reason,
        model=str(registry.serving[standing.version]),
        notes=["Pushes are held since the rollback, until `tfx-boost accept`."] * standing.is_held,
    )
    if standing.serving is None:
        return outcome
    report = str(registry.folder(standing.serving.number) / REPORT)
    known = standing.serving.model_dump(include={"rows", "metrics"})
    return outcome.model_copy(update={**known, "report": report})
