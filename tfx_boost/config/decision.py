"""The `decision` section: how a classifier's probabilities become its prediction."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, model_validator

from tfx_boost.config.section import Section

Maximized = Literal["f1", "f2", "mcc", "accuracy", "balanced_accuracy", "ams"]
ClassName = Annotated[
    str, BeforeValidator(lambda name: str(name).lower() if isinstance(name, bool) else name)
]

_RULES = ("threshold", "min_recall", "min_precision", "maximize", "costs")


class Costs(Section):
    """What each of the two errors costs, in any one unit."""

    false_positive: float = Field(gt=0, allow_inf_nan=False)
    """The cost of predicting the positive class for a negative row."""
    false_negative: float = Field(gt=0, allow_inf_nan=False)
    """The cost of missing a positive row."""


class DecisionSettings(Section):
    """How a classifier's probabilities become its prediction. Give at most one of `threshold`,
    `min_recall`, `min_precision`, `maximize` and `costs`, which are for two classes."""

    positive: ClassName | None = None
    """The positive class, for the threshold and the metrics. By default the serving model's. In a
    new project, the class true, yes or 1, or else the rarer one."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """Predict the positive class above this probability. By default 0.5, unless
    `trainer.class_weight` moves it."""
    min_recall: float | None = Field(None, gt=0, le=1)
    """Choose the highest threshold that finds this share of the positive rows."""
    min_precision: float | None = Field(None, gt=0, le=1)
    """Choose the lowest threshold at which this share of the positive predictions is right."""
    maximize: Maximized | None = None
    """Choose the threshold at which this metric is highest."""
    costs: Costs | None = None
    """Choose the threshold at which the errors cost least."""
    confidence: float = Field(0.95, ge=0.5, lt=1)
    """The confidence with which `min_recall` or `min_precision` must hold on held-out rows. 0.5
    adds no safety margin."""
    calibrate: bool = True
    """Rescale a model whose probabilities are significantly miscalibrated."""

    @property
    def rule(self) -> str | None:
        """The name of the setting that decides the threshold."""
        return next((name for name in _RULES if getattr(self, name) is not None), None)

    @property
    def chooses_threshold(self) -> bool:
        return self.rule not in (None, "threshold")

    @property
    def target(self) -> tuple[str, float] | None:
        """The metric that has a minimum, and that minimum."""
        if self.min_recall:
            return "recall", self.min_recall
        return ("precision", self.min_precision) if self.min_precision else None

    @property
    def named_metrics(self) -> list[str]:
        return [self.maximize] if self.maximize else ["cost"] if self.costs else []

    @model_validator(mode="after")
    def _takes_one_rule(self) -> "DecisionSettings":
        given = [name for name in _RULES if getattr(self, name) is not None]
        if len(given) > 1:
            raise ValueError(
                f"{given[0]} and {given[1]} would each set the threshold. Keep one, and hold the "
                "model to other bounds with evaluation.gates."
            )
        return self
