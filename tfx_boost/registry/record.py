"""One entry of the registry's log."""

from datetime import datetime, timezone
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator, model_validator

from tfx_boost.registry.actor import Actor

FORMAT_VERSION = 1

Status = Literal[
    "pushed",
    "staged",
    "not_blessed",
    "invalid_data",
    "error",
    "promoted",
    "rolled_back",
    "restored",
    "accepted",
]

MEASURED = {"rows", "metrics", "intervals", "confidence", "positive", "threshold"}
"""The fields that describe a model. They go with it into later entries, and into an `Outcome`."""

_COMPARISONS = ("worse_than_serving", "worse_than_best", "not_comparable", "max_regression")


class Record(BaseModel, frozen=True):
    """A run, a promotion, a rollback, a restoration or an acceptance."""

    format_version: int = FORMAT_VERSION
    number: int = 0
    """Its place in the log, and the name of its folder. The registry assigns it."""
    time: datetime = Field(default_factory=lambda: datetime.now(timezone.utc))
    status: Status
    reason: str
    actor: Actor | None = None
    comment: str | None = None
    """What the person gave as `--reason`."""
    version: int | None = None
    """The version that it put in the serving folder."""
    best: int | None = None
    """The number of the entry that holds the last clearly better model."""
    compared_with: str | None = None
    """Of a staged model, the serving folder's `fingerprint` when it was judged."""
    promoted: int | None = None
    """The staged entry whose model this one serves."""
    continues_hold: bool = False
    """Of a restoration, whether a rollback was holding pushes back."""
    key: str = ""
    """A hash of the run's data, settings and code."""
    rows: dict[str, int] = {}
    metrics: dict[str, float] = {}
    intervals: dict[str, tuple[float, float]] = {}
    confidence: float | None = None
    positive: str | None = None
    """Of two classes, the one that `metrics` are about."""
    threshold: float | None = None
    seconds: dict[str, float] = {}
    findings: list[tuple[str, str]] = []
    """The gate's findings, as column and kind, that stopped the run or that are accepted."""
    gates: list[str] = []
    """The kinds of the gates that refused the model and can be waived, or that are waived."""
    count: int = 1
    """How many runs in a row ended in this error. `time` is that of the last."""
    digests: dict[str, str] = {}
    """The SHA-256 of each of the entry's files."""
    lineage: dict[str, Any] = {}

    @property
    def holds_pushes(self) -> bool:
        return self.status == "rolled_back" or self.continues_hold

    @field_validator("digests")
    @classmethod
    def _stay_inside(cls, digests: dict[str, str]) -> dict[str, str]:
        if any({"", ".."} & set(name.split("/")) for name in digests):
            raise ValueError("a file lies outside the entry")
        return digests

    @model_validator(mode="before")
    @classmethod
    def _read_old_waiver(cls, fields: Any) -> Any:
        """Up to 0.2.0 an acceptance had one flag, which accepting a data finding set too."""
        if (
            isinstance(fields, dict)
            and fields.get("waives_comparison")
            and not fields.get("findings")
        ):
            return fields | {"gates": [*_COMPARISONS, "interface"]}
        return fields


class RegistryState(BaseModel, frozen=True):
    """What the next run has to go by."""

    version: int | None = None
    """The version that is being served."""
    serving: Record | None = None
    """Its entry, unless something else put it there."""
    last_push: Record | None = None
    """The newest that was not withdrawn."""
    withdrawn: list[int] = []
    """The entries of later pushes, whose versions were removed by hand."""
    latest: Record | None = None
    """The newest entry, errors aside, and restorations unless they continue a hold."""
    is_held: bool = False
    """A rollback holds pushes back until `accept`."""
    acceptances: list[Record] = []
    """Those made since the last push."""
    staged: list[Record] = []
    """The entries that can be promoted, newest first."""
    damaged: list[str] = []
    """The records since the serving version's that cannot be read."""
    has_damaged_push: bool = False

    @property
    def accepted_findings(self) -> list[tuple[str, str]]:
        return [finding for acceptance in self.acceptances for finding in acceptance.findings]

    @property
    def waived_gates(self) -> set[str]:
        return {kind for acceptance in self.acceptances for kind in acceptance.gates}

    def has_seen(self, key: str) -> bool:
        """Whether a run with this key would only repeat the last push."""
        return self.serving is not None and self.serving.key == key and not self.acceptances
