"""Settings with every blank filled in."""

import math
from typing import Any, Literal, TypeVar

from tfx_boost.config.trainer import MOST_ROUNDS, TrainerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.model.task import Task
from tfx_boost.runtime.threads import thread_count
from tfx_boost.trainer.preparation.data import TrainingData

T = TypeVar("T")

DEEPEST = 64
IN_WEIGHT_UNITS = ("l1", "l2", "min_child_weight", "min_loss_reduction")
"""The settings that must grow with the weights for the model to stay the same."""
_OPEN_ROUNDS = 5000
_MOST_FULL_CLASSES = 10


class ResolvedSettings(TrainerSettings, defer_build=True):
    """The fields that could be None have a value here. It is never validated."""

    n_trees: int
    learning_rate: float
    growth: Literal["depth", "leaf", "layer"]
    max_depth: int
    max_leaves: int | None
    multiclass: Literal["per_class", "diagonal", "full"]
    additive_start: float
    additive_l2: float
    l2: float
    min_child_weight: float
    min_samples_leaf: int
    row_subsample: float
    node_column_subsample: float
    threshold_subsample: float
    early_stopping: bool
    validation_share: float
    patience: int
    n_threads: int
    given: TrainerSettings
    weight_unit: float

    @property
    def is_forest(self) -> bool:
        return self.learner == "random_forest"

    @property
    def is_sampled(self) -> bool:
        return self.is_forest or self.row_subsample < 1

    def as_settings(self) -> TrainerSettings:
        """Settings that train the same model."""
        chosen = {name: getattr(self, name) for name in ResolvedSettings.__annotations__}
        del chosen["given"], chosen["weight_unit"]
        if self.is_forest:
            del chosen["learning_rate"]
        if not self.additive_start:
            del chosen["additive_start"], chosen["additive_l2"]
        if self.batch_size:
            del chosen["row_subsample"]
        return self.given.model_copy(update=chosen)


def resolve(
    settings: TrainerSettings, task: Task, n_rows: int, n_features: int, weight_unit: float = 1.0
) -> ResolvedSettings:
    """Fill the blanks with plain values: no sampling, and trees of depth 6 at a rate of 0.1.

    `weight_unit` multiplies the default penalties.
    """
    is_forest = settings.learner == "random_forest"
    growth = settings.growth or ("leaf" if settings.max_leaves else "depth")
    stops = settings.may_hold_out
    learning_rate = _given(settings.learning_rate, 1.0 if is_forest else 0.1)

    row_subsample = _given(settings.row_subsample, 1.0)
    if settings.batch_size:
        row_subsample *= min(settings.batch_size * settings.n_batches_per_layer / n_rows, 1.0)
    node_columns = 1.0
    if is_forest:
        node_columns = 1 / math.sqrt(n_features) if task.is_classifier else 0.5

    # There XGBoost 3.4's Hessians shrink as the residuals grow, so a penalty stalls distant rows.
    would_stall = settings.engine == "xgboost" and task.objective in ("absolute", "quantile")
    l2 = 0.0 if is_forest or would_stall else weight_unit
    leaf_rows = min(max(n_rows // 100, 1), 10)
    has_own_limit = is_forest or settings.min_child_weight is not None
    if has_own_limit or growth == "layer" or settings.engine != "native":
        leaf_rows = 1

    filled: dict[str, Any] = {
        "n_trees": _given(settings.n_trees, _OPEN_ROUNDS if stops else 100),
        "learning_rate": learning_rate,
        "growth": growth,
        "max_depth": _given(settings.max_depth, DEEPEST if is_forest or growth == "leaf" else 6),
        "max_leaves": _given(settings.max_leaves, 31) if growth == "leaf" else None,
        "multiclass": _multiclass(settings, task, growth),
        "additive_start": _given(settings.additive_start, 0.0),
        "additive_l2": _given(settings.additive_l2, 16.0),
        "l2": _given(settings.l2, l2),
        "min_child_weight": _given(settings.min_child_weight, 1e-3 * l2),
        "min_samples_leaf": _given(settings.min_samples_leaf, leaf_rows),
        "row_subsample": row_subsample,
        "node_column_subsample": _given(settings.node_column_subsample, node_columns),
        "threshold_subsample": _given(settings.threshold_subsample, 1.0),
        "early_stopping": stops,
        "validation_share": _given(settings.validation_share, 0.1 if n_rows > 20_000 else 0.2),
        "patience": _given(settings.patience, max(round(min(3 / learning_rate, MOST_ROUNDS)), 10)),
        "n_threads": thread_count(settings.n_threads),
        "given": settings,
        "weight_unit": weight_unit,
    }
    return ResolvedSettings.model_construct(**dict(settings) | filled)


def resolve_for(data: TrainingData, settings: TrainerSettings) -> ResolvedSettings:
    n_rows = data.rows.cluster.count(len(data))
    return resolve(settings, data.task, n_rows, len(data.rows.features), data.weight_unit)


def _multiclass(
    settings: TrainerSettings, task: Task, growth: str
) -> Literal["per_class", "diagonal", "full"]:
    if settings.learner == "random_forest":
        return "diagonal"
    if task.n_outputs == 1:
        return "per_class"
    if settings.multiclass == "full" and settings.l1:
        raise ConfigError("l1 cannot be used with multiclass 'full'. Use 'diagonal'.")
    if settings.multiclass or growth != "layer":
        return settings.multiclass or "per_class"
    is_affordable = task.n_outputs <= _MOST_FULL_CLASSES
    return "full" if is_affordable and not (settings.l1 or settings.loss) else "diagonal"


def _given(value: T | None, otherwise: T) -> T:
    return otherwise if value is None else value
