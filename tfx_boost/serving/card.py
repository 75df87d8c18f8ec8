"""What a model needs beside its trees and its transform to score a user's rows."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.config.decision import DecisionSettings
from tfx_boost.contract.inputs import InputContract
from tfx_boost.model.ties import first_best
from tfx_boost.transform.plan import Label


class ModelCard(InputContract, frozen=True):
    """Stored with every model, in `assets.extra/card.json`. Its inputs are those that it reads."""

    sources: list[list[str]]
    """For each feature of the Ensemble, the columns that it is made from."""
    label: str
    label_type: ColumnType
    classes: list[Label] = []
    positive: Label | None = None
    """Of two classes, the one that `threshold` and the metrics are about. Unset, the last."""
    threshold: float = 0.5
    """Of two classes, the positive one is predicted where its probability is above this."""
    class_weights: list[float] = []
    """Of more classes, what each one's probability is multiplied by before the largest wins."""
    decision: DecisionSettings = DecisionSettings()
    """What the threshold was chosen for."""
    reaches_target: bool = True
    """False if the rows that chose the threshold did not show `min_precision` to be in reach."""
    weight: str | None = None
    group: str | None = None
    constant: list[float] = []
    """The margins of the best predictor that ignores the features, before any offset."""
    trained_with: str = ""
    """A digest of the settings for its features and its trees."""
    missing_shares: dict[str, float] = {}
    """By input, the share of training rows in which it was missing."""
    has_digests: bool = False
    """Whether the model was stored with `digests.json`. Up to 0.2.0, none was."""

    @property
    def positive_index(self) -> int:
        """Of two classes, the positive one's place in `classes` and among the probabilities."""
        return 1 if self.positive is None else self.classes.index(self.positive)

    @property
    def positive_last(self) -> list[int]:
        """The classes' indices in the order in which metrics take them."""
        is_reversed = len(self.classes) == 2 and self.positive_index == 0
        return [1, 0] if is_reversed else list(range(len(self.classes)))

    @property
    def decision_weights(self) -> list[float]:
        """Every back end predicts the class whose probability times this is the largest.

        Of classes that tie, it predicts the first in `positive_last`.
        """
        if len(self.classes) != 2:
            return self.class_weights or [1.0] * len(self.classes)
        weights = [self.threshold, self.threshold]
        weights[self.positive_index] = 1 - self.threshold
        return weights

    def decide(self, probabilities: NDArray[np.float64]) -> NDArray[np.intp]:
        """Each row's predicted class, as an index into `classes`."""
        order = np.array(self.positive_last)
        return order[first_best(probabilities[:, order], np.take(self.decision_weights, order))]
