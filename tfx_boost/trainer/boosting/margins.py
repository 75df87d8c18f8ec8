"""Every row's margins, shape (outputs, rows), as the trees are added."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ceil
from numpy.typing import NDArray

from tfx_boost.runtime.jit import inlined, kernel
from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.grower.grower import Grower
from tfx_boost.trainer.losses.loss import Loss

_PART_ROWS = 2**17


class Margins(ABC):
    """Its users may run on several threads, if each adds to other outputs."""

    @abstractmethod
    def read(self) -> NDArray[np.float64]: ...

    @abstractmethod
    def write(self, values: NDArray[np.float64]) -> None: ...

    @abstractmethod
    def watch(self, rows: NDArray[np.intp]) -> Callable[[], NDArray[np.float64]]:
        """A function that returns the margins which these rows then have."""

    def watch_loss(self, rows: NDArray[np.intp], loss: Loss) -> Callable[[], float]:
        """A function that returns the weighted sum of `loss`, which is over these rows."""
        margins = self.watch(rows)
        return lambda: loss.targets.total(loss.values(margins()))

    @abstractmethod
    def add(self, grower: Any, steps: np.ndarray, output: int) -> NDArray[np.int64]:
        """Add to each row's margins the `steps` of its leaf. Return the leaves' covers."""


class CpuMargins(Margins):
    def __init__(
        self, start: np.ndarray, weight: np.ndarray | None, cover_unit: float, n_threads: int
    ) -> None:
        self._values, self._n_threads = np.array(start, order="C"), n_threads
        self._weight, self._per_weight = np.empty(0) if weight is None else weight, 1 / cover_unit

    def read(self) -> NDArray[np.float64]:
        return self._values

    def write(self, values: NDArray[np.float64]) -> None:
        self._values[:] = values

    def watch(self, rows: NDArray[np.intp]) -> Callable[[], NDArray[np.float64]]:
        return lambda: self._values.take(rows, axis=1)

    def add(self, grower: Grower, steps: np.ndarray, output: int) -> NDArray[np.int64]:
        parts = [np.zeros(len(steps), np.int64)]
        margins, leaf_of = self._values[output : output + steps.shape[1]], grower.leaves()

        def add_part(start: int, stop: int) -> None:
            parts.append(covers := np.zeros(len(steps), np.int64))
            leaves, weight = leaf_of[start:stop], self._weight[start:stop]
            _add_steps(leaves, steps, margins, start, weight, self._per_weight, covers)

        run_ranges(add_part, len(leaf_of), _PART_ROWS, self._n_threads)
        return sum(parts[1:], parts[0])


@inlined
def cover_of(weight: np.ndarray, row: int, per_weight: float) -> int:
    """A row's weight as a whole number, of at most 31 bits."""
    return int(ceil(weight[row] * per_weight)) if len(weight) else 1


@kernel
def _add_steps(
    leaves: np.ndarray,
    steps: np.ndarray,
    margins: np.ndarray,
    start: int,
    weight: np.ndarray,
    per_weight: float,
    covers: np.ndarray,
) -> None:
    for output in range(len(margins)):
        margin = margins[output][start:]
        for row in range(len(leaves)):
            margin[row] += steps[leaves[row], output]
    for row in range(len(leaves)):
        covers[leaves[row]] += cover_of(weight, row, per_weight)
