"""A GPU as the place of a booster's rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.boosting.gradients import Gradients, count_channels
from tfx_boost.trainer.gpu.binning import GpuBins
from tfx_boost.trainer.gpu.compiling import gpu_kernel
from tfx_boost.trainer.gpu.gradients import GpuGradients
from tfx_boost.trainer.gpu.grower import GpuGrower
from tfx_boost.trainer.gpu.margins import GpuMargins
from tfx_boost.trainer.gpu.memory import blocks_for, new_stream, require_room, upload
from tfx_boost.trainer.gpu.team import block_share, each
from tfx_boost.trainer.grower.grower import Grower
from tfx_boost.trainer.grower.layout import Layout, cut_into_blocks
from tfx_boost.trainer.grower.workspace import Workspace
from tfx_boost.trainer.losses.loss import Loss, LossTargets
from tfx_boost.trainer.preparation.binning import BinnedColumn
from tfx_boost.trainer.resolved_settings import ResolvedSettings

_MOST_GROWERS = 4
"""While the host plans one tree's step, the GPU works on another's."""


class Gpu:
    def __init__(
        self,
        columns: Sequence[BinnedColumn],
        bins: NDArray[np.uint8] | GpuBins,
        targets: LossTargets,
        settings: ResolvedSettings,
        n_outputs: int,
    ) -> None:
        self._settings, self._cluster = settings, targets.cluster
        self.grower_settings = settings.model_copy(update={"n_threads": 1})
        n_trees = n_outputs if settings.multiclass == "per_class" else 1
        n_trees = settings.n_trees if settings.is_forest else n_trees
        most_growers = _MOST_GROWERS if self._cluster.size == 1 else 1
        self.n_growers = n_trees if settings.growth == "layer" else min(n_trees, most_growers)

        stream, (n_columns, n_rows) = new_stream(), bins.shape
        n_blocks, width, stride = cut_into_blocks(n_columns)
        held = n_columns * n_rows if isinstance(bins, GpuBins) else 0
        other_bytes = self._other_row_bytes(targets, n_outputs)
        require_room(stream, (n_columns, n_rows), other_bytes, held)
        by_column = bins.on_gpu if isinstance(bins, GpuBins) else upload(stream, bins)
        by_row = stream.empty((n_blocks, n_rows, max(stride // 8, 1)), np.uint64)
        stream.bind(transpose, blocks_for(stream, n_rows), by_column, width, by_row)()
        stream.wait()
        self.layout = Layout(tuple(columns), by_column, by_row, width)
        self._label = upload(stream, targets.label)
        self._weight = upload(stream, np.empty(0) if targets.weight is None else targets.weight)

    def margins(self, start: np.ndarray, cover_unit: float) -> GpuMargins:
        return GpuMargins(start, self._weight, cover_unit)

    def gradients(self, loss: Loss, margins: GpuMargins) -> Gradients:
        return GpuGradients(loss, self._settings, margins, self._label, self._weight)

    def grower(self, space: Workspace, packed: Any) -> Grower:
        return GpuGrower(self.layout, space, packed, self._cluster)

    def _other_row_bytes(self, targets: LossTargets, n_outputs: int) -> int:
        """The label, weights, margins and gradients, and each grower's two lists and leaves."""
        settings = self._settings
        n_margins = n_outputs * (2 if settings.is_forest else 1)
        n_pairs = count_channels(settings, n_outputs) + settings.is_sampled
        n_pairs *= self.n_growers if settings.is_forest else 1
        n_numbers = 1 + (targets.weight is not None) + n_margins + n_pairs
        return 8 * n_numbers + 12 * self.n_growers


@gpu_kernel()
def transpose(by_column: np.ndarray, width: int, by_row: np.ndarray) -> None:
    """Fill `by_row`, shape (blocks, rows, parts), with eight bins to an entry."""
    start, stop = block_share(by_column.shape[1])
    for block in range(len(by_row)):
        last = min((block + 1) * width, len(by_column))
        for row in each(start, stop):
            for part in range(by_row.shape[2]):
                first, octet = block * width + 8 * part, np.int64(0)
                for column in range(first, min(first + 8, last)):
                    octet |= np.int64(by_column[column, row]) << 8 * (column - first)
                by_row[block, row, part] = np.uint64(octet)
