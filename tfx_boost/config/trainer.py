"""The parameters that the `trainer` section and the scikit-learn estimators share."""

from typing import Literal

from pydantic import Field

from tfx_boost.config.section import Section

Objective = Literal[
    "squared",
    "absolute",
    "huber",
    "quantile",
    "logistic",
    "softmax",
    "poisson",
    "tweedie",
    "lambdarank",
]


class TrainerSettings(Section):
    """How the trees are grown."""

    engine: Literal["native", "xgboost", "lightgbm", "sklearn"] = "native"
    """The library that grows the trees."""
    n_trees: int = Field(100, ge=1)
    """The number of boosting rounds."""
    max_depth: int = Field(6, ge=1)
    """The most splits between a root and a leaf."""
    learning_rate: float = Field(0.1, gt=0)
    """The share of each Newton step that is taken."""
    early_stopping: bool = False
    """Hold out some training rows, and cut the model at the round that scores them best."""
