"""What an evaluation finds. It is stored as JSON, and the report is drawn from it."""

from typing import Literal

from pydantic import AliasChoices, BaseModel, Field, computed_field

from tfx_boost.config.decision import Costs
from tfx_boost.metrics.catalog import Scale, interval
from tfx_boost.metrics.estimate import Estimate


class Score(BaseModel):
    """A value and, given enough rows, its confidence interval."""

    value: float
    low: float | None = None
    high: float | None = None

    @classmethod
    def of(cls, estimate: Estimate, confidence: float, scale: Scale = "any") -> "Score":
        low, high = interval(estimate, confidence, scale) or (None, None)
        return cls(value=estimate.value, low=low, high=high)


class SliceScores(BaseModel):
    key: dict[str, str]
    """By column, the slice's value or range."""
    rows: int
    scores: dict[str, Score]
    """Without the metrics that the slice's rows do not define."""


class Difference(BaseModel):
    """One metric of two models on the same rows."""

    candidate: float
    baseline: float = Field(validation_alias=AliasChoices("baseline", "rival"))
    change: Score
    """The candidate's value less the baseline's."""
    outcome: Literal["better", "worse", "level"]
    """`level` if the change is within sampling noise."""


class Comparison(BaseModel):
    baseline: str = Field(validation_alias=AliasChoices("baseline", "rival"))
    """`constant`, `serving` or `best`."""
    rows: int = 0
    differences: dict[str, Difference] = {}
    why_incomparable: str | None = Field(
        None, validation_alias=AliasChoices("why_incomparable", "obstacle")
    )
    """Why the two models cannot be compared, if they cannot."""


class Check(BaseModel):
    """One condition of the blessing."""

    status: Literal["passed", "failed", "waived", "skipped"]
    message: str
    kind: str | None = None
    """What `accept` waives it by, if it failed and can be waived."""
    metric: str | None = None
    slice_key: dict[str, str] = {}


class Points(BaseModel):
    x: list[float]
    y: list[float]


class OperatingPoint(BaseModel):
    """What the eval rows would give at one threshold."""

    threshold: float
    flagged: float
    """The share of rows that are predicted positive."""
    precision: float | None
    recall: float
    lift: float | None
    cost: float


class Evaluation(BaseModel):
    blessed: bool = False
    reason: str = ""
    clearly_better: bool = False
    """Whether this model becomes the `best` baseline of later ones."""
    metric: str
    """The metric that the comparisons with earlier models were decided on."""
    confidence: float
    rows: int
    weighted: bool = False
    scores: dict[str, Score] = {}
    checks: list[Check] = []
    comparisons: list[Comparison] = []
    slices: list[SliceScores] = []
    curves: dict[str, Points] = {}
    classes: list[str] = []
    positive: str | None = None
    """Of two classes, the one that the metrics are about."""
    threshold: float | None = None
    costs: Costs | None = None
    operating_points: list[OperatingPoint] = []
    """By ascending threshold. The model's own is among them."""
    confusion: list[list[float]] = []
    """The weight of each label (down) and predicted class (across)."""
    notes: list[str] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def metrics(self) -> dict[str, float]:
        return {name: score.value for name, score in self.scores.items()}
