"""What the booster needs to know of a loss."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.cluster import Cluster


@dataclass(frozen=True, eq=False)
class LossTargets:
    """The rows that a loss is taken over, without their features."""

    label: NDArray[np.float64]
    weight: NDArray[np.float64] | None
    offset: NDArray[np.float64] | None
    group: NDArray[np.int64] | None
    cluster: Cluster

    def total(self, values: np.ndarray | None = None) -> float:
        """The weighted sum of `values` over all workers' rows, or the sum of the weights."""
        if self.weight is not None:
            return self.cluster.total(self.weight if values is None else self.weight * values)
        if values is None:
            return self.cluster.count(len(self.label))
        if values.dtype == np.bool_:
            return self.cluster.count(np.count_nonzero(values))
        return self.cluster.total(values)

    def take(self, rows: NDArray[np.intp]) -> "LossTargets":
        weight, offset = (a if a is None else a[rows] for a in (self.weight, self.offset))
        group = None if self.group is None else self.group[rows]
        return LossTargets(self.label[rows], weight, offset, group, self.cluster)


class Loss:
    """A loss over some rows. Margins have the shape (outputs, rows), and include the offset."""

    name: str
    """What `values` measures."""
    max_step = np.inf
    """The longest Newton step that a leaf takes, before the learning rate."""
    leaf_quantile: float | None = None
    """If set, a leaf's value is this quantile of its residuals, and not a Newton step."""
    is_row_by_row = True
    """Whether `fill_gradients` may be given any range of the rows, on any thread."""
    value_kernel: Any = None
    """Computes `values` from the labels, margins and `parameter`, on a CPU or a GPU."""
    parameter = 0.0

    def __init__(self, targets: LossTargets) -> None:
        self.targets = targets

    def best_constant(self) -> NDArray[np.float64]:
        raise NotImplementedError

    def fill_gradients(
        self, margins: np.ndarray, pairs: NDArray[np.float32], start: int, stop: int
    ) -> None:
        """Write each row's unweighted Hessian and gradient to `pairs`, (channels, 2 * rows)."""
        raise NotImplementedError

    def values(self, margins: np.ndarray) -> NDArray[np.float64]:
        """Each row's unweighted loss."""
        values, margins = np.empty(margins.shape[1]), np.ascontiguousarray(margins, np.float64)
        self.value_kernel(self.targets.label, margins, self.parameter, values)
        return values


class Pointwise(Loss):
    """A loss of one label and one margin. A team runs its kernel, which so serves a GPU too."""

    def __init__(self, targets: LossTargets, derivative: Any, value: Any, parameter: float) -> None:
        super().__init__(targets)
        self.derivative, self.value_kernel, self.parameter = derivative, value, float(parameter)

    def fill_gradients(self, margins: np.ndarray, pairs: np.ndarray, start: int, stop: int) -> None:
        label, margin = self.targets.label[start:stop], margins[0, start:stop]
        self.derivative(label, margin, self.parameter, pairs[0, 2 * start : 2 * stop])
