"""Rows that are binned once and can be trained on many times."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.section import nearest
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.task import Task
from tfx_boost.runtime.threads import thread_count
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.gpu.availability import require_gpus
from tfx_boost.trainer.losses.choice import ObjectiveFunction, choose_objective, with_class_weights
from tfx_boost.trainer.losses.loss import LossTargets
from tfx_boost.trainer.preparation.continuation import adapt_base
from tfx_boost.trainer.preparation.resolution import require_no_giants, require_scale
from tfx_boost.trainer.preparation.rows import BinnedRows, bin_rows


@dataclass(frozen=True, eq=False)
class TrainingData:
    rows: BinnedRows
    """Their weights include those of the classes."""
    objective: ObjectiveFunction
    weight_unit: float
    """What the default penalties are multiplied by."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def task(self) -> Task:
        return self.objective.task

    @property
    def targets(self) -> LossTargets:
        return targets_of(self.rows, self.rows.cluster)

    def take(self, rows: NDArray[np.intp]) -> "TrainingData":
        """These rows alone, in the same bins."""
        return replace(self, rows=self.rows.take(rows))


def monotone_directions(
    features: Sequence[Feature], task: Task, settings: TrainerSettings
) -> dict[int, int]:
    """The direction of each constrained feature, by index."""
    names = [feature.name for feature in features]
    for name, direction in settings.monotone.items():
        if name not in names:
            raise ConfigError(f"monotone names {name!r}, no feature. {nearest(name, names)}")
        if direction and features[names.index(name)].n_categories:
            raise ConfigError(f"monotone names {name!r}, whose categories have no order.")
        if direction and task.n_outputs > 1:
            raise ConfigError("monotone has no meaning with more than two classes.")
    return {names.index(name): direction for name, direction in settings.monotone.items()}


def targets_of(rows: Batch | BinnedRows, cluster: Cluster = ALONE) -> LossTargets:
    return LossTargets(rows.label, rows.weight, rows.offset, rows.group, cluster)


def prepare(
    batches: Iterable[Batch],
    features: Sequence[Feature],
    task: Task,
    settings: TrainerSettings,
    *,
    classes: Sequence[str] = (),
    base: Ensemble | None = None,
    loss: Callable[..., Any] | None = None,
    cluster: Cluster = ALONE,
) -> TrainingData:
    """Bin and check the rows. This fixes the device, bins, class weights and loss of `settings`."""
    if settings.device == "cuda":
        require_gpus(1)
    base = None if base is None else adapt_base(base, features, task, settings)
    n_threads = thread_count(settings.n_threads)
    rows = bin_rows(batches, features, settings.max_bins, n_threads, base, cluster, settings.device)
    objective = choose_objective(task, settings, targets_of(rows, cluster), loss)
    weight = with_class_weights(task, settings, targets_of(rows, cluster), classes)
    require_scale(rows.label, "label", cluster)
    if weight is not None:
        require_scale(weight, "weight", cluster)
        require_no_giants(weight, "weight", "Correct or cap the weights.", cluster)
    rows = replace(rows, weight=weight)
    return TrainingData(rows, objective, objective.penalty_unit(targets_of(rows, cluster)))
