"""How a run ended."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from tfx_boost.registry.record import RegistryState
from tfx_boost.registry.registry import REPORT, Registry


class Outcome(BaseModel, frozen=True):
    """What `tfx-boost run --json` prints."""

    status: Literal["pushed", "no_new_data", "not_blessed", "invalid_data", "error"]
    reason: str
    model: str | None = None
    rows: dict[str, int] = {}
    metrics: dict[str, float] = {}
    positive: str | None = None
    """Of two classes, the one that `metrics` are about. It is predicted above `threshold`."""
    threshold: float | None = None
    seconds: dict[str, float] = {}
    report: str | None = None
    notes: list[str] = []

    @property
    def exit_code(self) -> int:
        return {"pushed": 0, "no_new_data": 0, "error": 1}.get(self.status, 3)


def nothing_new_outcome(
    registry: Registry, state: RegistryState, reason: str, notes: Sequence[str] = ()
) -> Outcome:
    """Describes the version that goes on being served."""
    assert state.version is not None
    held = "Pushes are held since the rollback, until `tfx-boost accept`."
    serving = state.serving
    return Outcome(
        status="no_new_data",
        reason=reason,
        model=str(registry.serving[state.version]),
        rows=serving.rows if serving else {},
        metrics=serving.metrics if serving else {},
        positive=serving.positive if serving else None,
        threshold=serving.threshold if serving else None,
        report=str(registry.folder(serving.number) / REPORT) if serving else None,
        notes=[*notes, held] if state.is_held else list(notes),
    )
