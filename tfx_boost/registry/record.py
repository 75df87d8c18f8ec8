"""One entry of the registry's log."""

from datetime import datetime, timezone
from typing import Any, Literal

from pydantic import BaseModel, Field

FORMAT_VERSION = 1

Status = Literal["pushed", "not_blessed", "invalid_data", "rolled_back", "accepted"]


class Record(BaseModel, frozen=True):
    """A run, a rollback or an acceptance."""

    format_version: int = FORMAT_VERSION
    number: int = 0
    """Its place in the log, and the name of its folder. The registry assigns it."""
    time: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    status: Status
    reason: str
    version: int | None = None
    """The version that it put in the serving folder."""
    best: int | None = None
    """The number of the entry that holds the last clearly better model."""
    key: str = ""
    """A hash of the run's data, settings and code."""
    rows: dict[str, int] = {}
    metrics: dict[str, float] = {}
    seconds: dict[str, float] = {}
    findings: list[tuple[str, str]] = []
    """The gate's findings, as column and kind, that stopped the run or that are accepted."""
    waives_comparison: bool = False
    lineage: dict[str, Any] = {}


class RegistryState(BaseModel, frozen=True):
    """What the next run has to go by."""

    version: int | None = None
    """The version that is being served."""
    serving: Record | None = None
    """Its entry, unless something else put it there."""
    latest: Record | None = None
    is_held: bool = False
    """A rollback holds pushes back until `accept`."""
    acceptances: list[Record] = []
    """Those made since the last push."""

    @property
    def accepted_findings(self) -> list[tuple[str, str]]:
        return [finding for acceptance in self.acceptances for finding in acceptance.findings]

    @property
    def waives_comparison(self) -> bool:
        return any(acceptance.waives_comparison for acceptance in self.acceptances)

    def has_seen(self, key: str) -> bool:
        """Whether a run with this key would only repeat the last push."""
        return self.serving is not None and self.serving.key == key and not self.acceptances
