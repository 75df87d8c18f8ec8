"""What a classifying forest fits: the squared error of class shares, which is Gini's impurity."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.loss import Loss, LossTargets


class ClassShares(Loss):
    """Of two classes it fits only the second's share."""

    def __init__(self, targets: LossTargets, n_classes: int) -> None:
        super().__init__(targets)
        self._classes = np.arange(1 if n_classes == 2 else 0, n_classes)[:, None]

    def best_constant(self) -> NDArray[np.float64]:
        return np.zeros(len(self._classes))

    def fill_gradients(self, margins: np.ndarray, pairs: np.ndarray, start: int, stop: int) -> None:
        is_class = self.targets.label[start:stop] == self._classes
        pairs[:, 2 * start + HESSIAN : 2 * stop : 2] = 1
        pairs[:, 2 * start + GRADIENT : 2 * stop : 2] = margins[:, start:stop] - is_class
