"""How a run ended."""

from typing import Literal

from pydantic import BaseModel

from tfx_boost.registry.record import RegistryState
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


def nothing_new_outcome(registry: Registry, state: RegistryState, reason: str) -> Outcome:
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
        report=str(registry.folder(serving.number) / REPORT) if serving else None,
        notes=[held] if state.is_held else [],
    )
