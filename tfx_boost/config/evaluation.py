"""The `evaluation` section: metrics, slices and gates."""

from typing import Annotated

from pydantic import BeforeValidator, Field, model_validator

from tfx_boost.config.section import ImportPath, Section, nearest

METRIC_NAMES = (
    "auc",
    "pr_auc",
    "log_loss",
    "accuracy",
    "precision",
    "recall",
    "f1",
    "calibration",
    "calibration_error",
    "ams",
    "rmse",
    "mae",
    "msle",
    "r2",
    "pinball",
    "poisson_deviance",
    "tweedie_deviance",
    "gamma_deviance",
    "log_rmse",
    "ndcg",
)
DECISION_METRIC_NAMES = ("f2", "mcc", "balanced_accuracy", "lift", "cost")
"""A custom metric may take one of these names, and its place."""

Slicing = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda columns: columns if isinstance(columns, list | tuple) else [columns]),
    Field(min_length=1),
]
"""One column, or a list of columns to cross."""


class CustomMetric(Section):
    """A metric of your own."""

    function: ImportPath
    """The import path of `function(label, prediction, sample_weight=...) -> float`."""
    higher_is_better: bool
    """Whether a better model scores higher."""


class AmsSettings(Section):
    """The approximate median significance of the Higgs challenge. Signal is the positive class."""

    signal_weight: float | None = Field(None, gt=0)
    """The signal's total weight in the full set. By default, in the train and eval rows."""
    background_weight: float | None = Field(None, gt=0)
    """The background's total weight, likewise."""
    regularization: float = Field(10.0, gt=0)
    """The constant that is added to the background."""
    min_background_rows: int = Field(10, ge=0)
    """Only thresholds that select at least this many background rows count."""

    def with_totals(self, background: float, signal: float) -> "AmsSettings":
        """With these total weights where none are set."""
        totals = {
            "background_weight": self.background_weight or background,
            "signal_weight": self.signal_weight or signal,
        }
        return self.model_copy(update=totals)


class MetricGate(Section):
    """A condition that a model must meet to be pushed."""

    metric: str
    """The metric to check."""
    min: float | None = None
    """The lowest value that passes."""
    max: float | None = None
    """The highest value that passes."""
    max_regression: float | None = Field(None, ge=0)
    """How much worse than the serving model the value may be, in the metric's units."""
    slice: Slicing | None = None
    """Check each slice of this column, or of these columns crossed, in place of all rows."""
    min_rows: int = Field(100, ge=1)
    """Slices with fewer rows are not checked."""

    @model_validator(mode="after")
    def _needs_a_bound(self) -> "MetricGate":
        if self.min is None and self.max is None and self.max_regression is None:
            raise ValueError(f"the gate on {self.metric!r} needs min, max or max_regression.")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError(f"the gate on {self.metric!r} has min above max, so nothing passes.")
        return self


class EvaluationSettings(Section):
    """How a model is measured, and what it must reach to be pushed."""

    metric: str | None = None
    """The metric on which a model must be no worse than earlier ones. By default, its loss."""
    tolerance: float | None = Field(None, ge=0)
    """How much worse than an earlier model it may be on `metric`, beyond sampling noise. By default
    a thousandth of its improvement over a constant, and [more](evaluation.md#comparing-two-models)
    with a split by time."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """The level of every confidence interval, and so what counts as sampling noise."""
    metrics: tuple[str, ...] = ()
    """Metrics to report besides the task's usual ones, such as `ams`."""
    custom_metrics: dict[str, CustomMetric] = Field(default_factory=dict)
    """Your own metrics, by name."""
    slices: tuple[Slicing, ...] | None = None
    """Columns, or lists of columns to cross, to report metrics by. By default, the three
    categorical columns with the most gain."""
    gates: tuple[MetricGate, ...] = ()
    """Conditions to meet besides the built-in comparisons."""
    ndcg_at: int = Field(10, ge=1, le=1_000_000)
    """How many of each query's top rows `ndcg` counts."""
    ams: AmsSettings = AmsSettings()
    """Settings of the `ams` metric."""

    @property
    def named_metrics(self) -> list[str]:
        """Every metric that these settings mention."""
        names = [self.metric, *self.metrics, *(gate.metric for gate in self.gates)]
        return [name for name in dict.fromkeys([*names, *self.custom_metrics]) if name is not None]

    @model_validator(mode="after")
    def _check_metric_names(self) -> "EvaluationSettings":
        for name in self.custom_metrics:
            if name in METRIC_NAMES:
                raise ValueError(f"custom metric {name!r} has the name of a built-in one.")
        known = [*METRIC_NAMES, *DECISION_METRIC_NAMES, *self.custom_metrics]
        for name in self.named_metrics:
            if name not in known:
                raise ValueError(f"unknown metric {name!r}. {nearest(name, known)}")
        compared = [gate.metric for gate in self.gates if gate.max_regression is not None]
        if "calibration" in (self.metric, *compared):
            raise ValueError(
                "'calibration' is best at 1, so it cannot rank two models. "
                "Give it a gate with min and max."
            )
        return self
