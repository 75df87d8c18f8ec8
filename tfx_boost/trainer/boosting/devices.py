"""Where a booster keeps its rows: their bins, margins, gradients and places in the tree."""

import contextlib
import gc
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.boosting.gradients import CpuGradients, Gradients
from tfx_boost.trainer.boosting.margins import CpuMargins, Margins
from tfx_boost.trainer.gpu.availability import require_gpus
from tfx_boost.trainer.grower.grower import CpuGrower, Grower
from tfx_boost.trainer.grower.layout import Layout, lay_out
from tfx_boost.trainer.grower.workspace import Workspace
from tfx_boost.trainer.losses.loss import Loss, LossTargets
from tfx_boost.trainer.preparation.binning import BinnedColumn
from tfx_boost.trainer.resolved_settings import ResolvedSettings

_MOST_SPREAD_ROWS = 2**17
_FOREST_PAIRS = 2**24
"""Bounds the memory of a forest's growers, each of which has its own copy of the gradients."""


class Device(Protocol):
    layout: Layout
    grower_settings: ResolvedSettings
    n_growers: int
    """How many trees it grows at once."""

    def margins(self, start: np.ndarray, cover_unit: float) -> Margins: ...

    def gradients(self, loss: Loss, margins: Any) -> Gradients: ...

    def grower(self, space: Workspace, packed: Any) -> Grower: ...


def device_type(name: str) -> Callable[..., Device]:
    if name == "cpu":
        return Cpu
    from tfx_boost.trainer.gpu.device import Gpu

    return Gpu


@contextlib.contextmanager
def releasing_memory(device: str) -> Iterator[None]:
    """However the block ends, other programs and the next fit get the memory of its callees."""
    if device == "cpu":
        yield
        return
    require_gpus(1)
    from tfx_boost.trainer.gpu.memory import new_stream

    stream = new_stream()
    try:
        yield
    except BaseException as error:
        # A handler or a notebook keeps the error, whose frames would keep the arrays.
        traceback.clear_frames(error.__traceback__)
        gc.collect()
        raise
    finally:
        stream.release()


class Cpu:
    def __init__(
        self,
        columns: Sequence[BinnedColumn],
        bins: NDArray[np.uint8],
        targets: LossTargets,
        settings: ResolvedSettings,
        n_outputs: int,
    ) -> None:
        self.layout = lay_out(columns, bins, settings.n_threads)
        self._targets, self._settings = targets, settings
        self.n_growers, threads_each = _share_threads(settings, n_outputs, targets)
        self.grower_settings = settings.model_copy(update={"n_threads": threads_each})

    def margins(self, start: np.ndarray, cover_unit: float) -> Margins:
        return CpuMargins(start, self._targets.weight, cover_unit, self._settings.n_threads)

    def gradients(self, loss: Loss, margins: CpuMargins) -> Gradients:
        settings = self.grower_settings if self._settings.is_forest else self._settings
        return CpuGradients(loss, settings, margins.read())

    def grower(self, space: Workspace, packed: Any) -> Grower:
        return CpuGrower(self.layout, space, packed, self._targets.cluster)


def _share_threads(
    settings: ResolvedSettings, n_outputs: int, targets: LossTargets
) -> tuple[int, int]:
    """How many growers there are, and the threads of each.

    Threads gain little by sharing small nodes, so where they can, each grows a tree of its own.
    """
    n_trees, n_threads = n_outputs if settings.multiclass == "per_class" else 1, settings.n_threads
    n_rows = len(targets.label)
    if settings.growth == "layer":
        return n_trees, n_threads
    if targets.cluster.size > 1:
        return 1, n_threads
    if settings.is_forest:
        n_growers = min(max(_FOREST_PAIRS // (n_outputs * n_rows), 1), n_threads)
        return n_growers, n_threads // n_growers
    is_spread = n_rows <= _MOST_SPREAD_ROWS and n_trees >= 2 * n_threads
    return (n_threads, 1) if is_spread else (1, n_threads)
