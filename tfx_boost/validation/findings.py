"""The gate's verdict, as the terminal, the report and the registry take it."""

from typing import Literal

from pydantic import BaseModel

Kind = Literal[
    "lost_column",
    "changed_type",
    "unlabelled",
    "repeated_rows",
    "missing_values",
    "placeholder",
    "unit_change",
    "unseen_categories",
    "leak",
    "changed_label",
    "unsettled_label",
    "schema",
    "new_column",
    "widened",
    "drift",
    "skew",
]


class Finding(BaseModel):
    column: str
    kind: Kind
    stops: bool
    where: str
    """The rows concerned: a file, a span, or the data as a whole."""
    expected: str
    found: str
    examples: list[str] = []
    remedy: str = ""

    @property
    def message(self) -> str:
        if self.kind in ("drift", "skew"):
            how = "has drifted" if self.kind == "drift" else "is unlike the training rows"
            return (
                f"Column {self.column!r} {how} in {self.where}: {self.found}. {self.remedy}"
            ).rstrip()
        examples = f" (such as {', '.join(map(repr, self.examples))})" if self.examples else ""
        return (
            f"Column {self.column!r} in {self.where}: expected {self.expected}, "
            f"found {self.found}{examples}. {self.remedy}"
        ).rstrip()


class Histograms(BaseModel):
    """Two samples' shares of the same categories, or of the same ranges."""

    names: list[str]
    before: list[float]
    now: list[float]


class Distance(BaseModel):
    measure: Literal["jensen_shannon", "l_infinity"]
    value: float
    histograms: Histograms | None = None
    movement: str = ""
    """What moved and which way, if that is beyond noise."""


class Validation(BaseModel):
    stop: bool
    reason: str
    findings: list[Finding] = []
    """Those that stop come first."""
    drift: dict[str, Distance] = {}
    """By column, the greatest distance of any new span from the serving model's data."""
    skew: dict[str, Distance] = {}
    """By column, the distance of the evaluation rows from the training rows."""
    leak_scores: dict[str, float] = {}
    """By column, how far it is from giving the label away. A leak, accepted or not, has 0."""
