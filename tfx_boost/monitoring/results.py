"""What a check of live rows finds."""

from typing import Literal

from pydantic import BaseModel

from tfx_boost.evaluation.results import Check, Evaluation
from tfx_boost.validation.findings import Distance, Validation

Status = Literal["healthy", "invalid_data", "decayed"]
HEADLINES = {"healthy": "No alarm", "invalid_data": "Broken data", "decayed": "Decayed"}


class Effect(BaseModel):
    """How a column's SHAP values differ from those at the push, in the units of the margin."""

    column: str
    size: float
    """The mean distance between the two distributions, less sampling noise."""
    shift: float | None
    """The change of their mean, for the positive class. None with more than two classes."""


class Predictions(BaseModel):
    what: str
    """Such as `the probability of 'yes'`."""
    distance: Distance
    mean: float | None = None


class Monitoring(BaseModel):
    status: Status
    reason: str
    rows: int
    labelled: int
    digest: str
    """Of the rows' statistics. It tells a second look at the same rows from a new one."""
    look: int = 0
    """How many sets of labels this model has been judged on, with this one. 0 if it was not."""
    validation: Validation
    effects: list[Effect] = []
    """The largest first."""
    predictions: Predictions | None = None
    evaluation: Evaluation | None = None
    at_push: Evaluation | None = None
    checks: list[Check] = []
    against: str = ""
    """How the model compares with another on the same rows."""
    notes: list[str] = []
