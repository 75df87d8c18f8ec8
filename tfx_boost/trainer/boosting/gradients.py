"""The passes over all rows before a tree: compute, sample, weigh and quantize gradients."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.grower.quantization import Scale, choose_scales, quantize, weigh
from tfx_boost.trainer.grower.workspace import GRADIENT, HESSIAN
from tfx_boost.trainer.losses.loss import Loss
from tfx_boost.trainer.resolved_settings import ResolvedSettings
from tfx_boost.trainer.sampling import key_for, repeat_cutoffs, sample_weights

_PART_PAIRS = 2**16
"""A thread takes this many pairs through all of a pass's kernels, while they are in its cache."""
_LEAST_PART_ROWS = 2048
_LEAST_NARROW_ROWS = 4096
_NARROW_WEIGHT_RATIO = 256
_REDRAWS = 100
"""A sample of a tiny table may be empty."""


class Gradients(ABC):
    """The packed gradients for the current margins. A subclass makes the passes, on its device."""

    packed: Any
    """Shape (channels, rows)."""

    def __init__(self, loss: Loss, settings: ResolvedSettings, n_outputs: int) -> None:
        targets = loss.targets
        self._loss, self._cluster, self._n_threads = loss, targets.cluster, settings.n_threads
        self._n_outputs, self._n_rows = n_outputs, len(targets.label)
        self._n_channels = count_channels(settings, n_outputs)
        self._is_per_class = settings.multiclass == "per_class"
        self._step = max(_PART_PAIRS // self._n_channels, _LEAST_PART_ROWS)

        self._weight = np.empty(0) if targets.weight is None else targets.weight
        self._cutoffs = None
        if settings.is_sampled:
            self._cutoffs = repeat_cutoffs(settings.row_subsample, settings.is_forest)
        heaviest = self._cluster.maximum(self._weight)
        lightest = -self._cluster.maximum(-self._weight[self._weight > 0])
        self._may_narrow = (
            self._cluster.count(self._n_rows) >= _LEAST_NARROW_ROWS
            and heaviest <= _NARROW_WEIGHT_RATIO * lightest
            and not settings.is_forest
            and self._n_channels == n_outputs
        )

    def update(self, key: int) -> list[tuple[Scale, float]]:
        """Fill `packed` for a sample drawn with `key`. Return each tree's scale and noise."""
        scales = self._scales(key)
        for attempt in range(_REDRAWS):
            if self._cutoffs is None or scales[0].n_rows:
                break
            scales = self._scales(key_for(key, attempt))
        by_channel = scales if self._is_per_class else scales * self._n_channels
        units = np.array([scale.unit for scale in by_channel])
        units[self._n_outputs :] = units[0, HESSIAN]  # Both halves of a cross term are Hessians.
        sums = self._quantize(units, np.array([scale.noise_shift for scale in by_channel]))
        totals = self._cluster.reduce(sums)[: self._n_outputs]
        totals = totals if self._is_per_class else totals.sum(axis=0, keepdims=True)
        return [
            (scale, _noise(scale, hessians, squares))
            for scale, (hessians, squares) in zip(scales, totals.tolist(), strict=True)
        ]

    def _scales(self, key: int) -> list[Scale]:
        sizes = self._compute(key)
        if not self._is_per_class:
            sizes = sizes[:, : self._n_outputs].reshape(-1, 1, 3, 2)
        return choose_scales(sizes, self._may_narrow, self._cluster)

    @abstractmethod
    def _compute(self, key: int) -> NDArray[np.int64]:
        """Compute, sample and weigh. Return the sizes, shape (parts, channels, 3, 2)."""

    @abstractmethod
    def _quantize(self, units: np.ndarray, shifts: np.ndarray) -> NDArray[np.int64]:
        """Return the sums that `quantize` makes, over all rows."""


class CpuGradients(Gradients):
    def __init__(
        self, loss: Loss, settings: ResolvedSettings, margins: NDArray[np.float64]
    ) -> None:
        super().__init__(loss, settings, len(margins))
        self._margins = margins
        self.packed = np.zeros((self._n_channels, self._n_rows), np.int64)
        self._pairs, self._halves = self.packed.view(np.float32), self.packed.view(np.int32)
        self._n_parts = math.ceil(self._n_rows / self._step)

    def _compute(self, key: int) -> NDArray[np.int64]:
        loss, margins, pairs = self._loss, self._margins, self._pairs
        sizes = np.zeros((self._n_parts, len(pairs), 3, 2), np.int64)

        def compute_part(start: int, stop: int) -> None:
            if loss.is_row_by_row:
                loss.fill_gradients(margins, pairs, start, stop)
            weight = self._weight[start:stop]
            if self._cutoffs is not None:
                given, weight = weight, np.empty(stop - start)
                sample_weights(key, self._cluster.first_row + start, self._cutoffs, given, weight)
            weigh(pairs, start, stop, weight, sizes[start // self._step])

        if not loss.is_row_by_row:
            loss.fill_gradients(margins, pairs, 0, self._n_rows)
        run_ranges(compute_part, self._n_rows, self._step, self._n_threads)
        return sizes

    def _quantize(self, units: np.ndarray, shifts: np.ndarray) -> NDArray[np.int64]:
        sums = np.zeros((self._n_parts, self._n_channels, 2), np.int64)

        def quantize_part(start: int, stop: int) -> None:
            quantize(self._halves, start, stop, units, shifts, sums[start // self._step])

        run_ranges(quantize_part, self._n_rows, self._step, self._n_threads)
        return sums.sum(axis=0)


def count_channels(settings: ResolvedSettings, n_outputs: int) -> int:
    n_cross_terms = n_outputs * (n_outputs - 1) // 2 if settings.multiclass == "full" else 0
    return n_outputs + math.ceil(n_cross_terms / 2)


def _noise(scale: Scale, hessians: int, squares: int) -> float:
    """The mean gain of a random split: the sum of squared gradients over that of the Hessians."""
    gradient_unit = scale.unit[GRADIENT] * 2**scale.noise_shift
    return squares * gradient_unit**2 / (max(hessians, 1) * scale.unit[HESSIAN])
