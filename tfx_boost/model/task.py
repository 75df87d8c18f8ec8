"""What a model learns: the objective, and the link from margins to predictions."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from tfx_boost.config.trainer import Objective

Link = Literal["identity", "logit", "softmax", "log"]

_LINKS: dict[Objective, Link] = {
    "logistic": "logit",
    "softmax": "softmax",
    "poisson": "log",
    "tweedie": "log",
    "gamma": "log",
    "log_squared": "log",
}


@dataclass(frozen=True)
class Task:
    """An objective. For a classifier, labels are indices below `n_classes`."""

    objective: Objective
    n_classes: int = 0

    def __post_init__(self) -> None:
        if self.objective == "logistic":
            object.__setattr__(self, "n_classes", 2)

    @property
    def is_classifier(self) -> bool:
        return self.objective in ("logistic", "softmax")

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.objective == "softmax" else 1

    @property
    def link(self) -> Link:
        return _LINKS.get(self.objective, "identity")

    @property
    def needs_positive_labels(self) -> bool:
        return self.objective in ("gamma", "log_squared")

    def has_no_loss_for(self, labels: np.ndarray) -> np.ndarray:
        return labels <= 0 if self.needs_positive_labels else (labels < 0) & (self.link == "log")
