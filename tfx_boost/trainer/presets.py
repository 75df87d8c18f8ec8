"""The kinds of model that the search for settings tries. They differ so as to blend well."""

from typing import Any

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.trainer.preparation.data import TrainingData

Preset = dict[str, Any]

_SAMPLED = {"row_subsample": 0.7, "node_column_subsample": 0.4, "min_samples_leaf": 5}
_SHALLOW: Preset = _SAMPLED | {"max_depth": 3, "threshold_subsample": 0.125, "learning_rate": 0.15}
_USUAL: Preset = _SAMPLED | {"max_depth": 6, "node_column_subsample": 0.7, "learning_rate": 0.1}
_RANDOM: Preset = _USUAL | {"threshold_subsample": 0.03, "min_samples_leaf": 2}
_DEPTH_4: Preset = _SAMPLED | {"max_depth": 4, "min_samples_leaf": 20, "learning_rate": 0.2}
_PLAIN: Preset = {"max_depth": 6, "node_column_subsample": 0.8, "learning_rate": 0.1}
BY_LEAF: Preset = {
    "max_leaves": 128,
    "max_depth": 10,
    "row_subsample": 0.8,
    "node_column_subsample": 0.5,
    "min_samples_leaf": 10,
    "learning_rate": 0.1,
}
_RANDOM_BY_LEAF: Preset = BY_LEAF | {
    "max_depth": 12,
    "node_column_subsample": 0.8,
    "threshold_subsample": 0.05,
    "min_samples_leaf": 3,
    "learning_rate": 0.12,
}
_WHOLE_START, _PART_START = {"additive_start": 1.0}, {"additive_start": 0.6}

FOR_FEW_ROWS = (_SHALLOW | _WHOLE_START, _USUAL | _PART_START, _RANDOM, _RANDOM | _PART_START)
FOR_MANY_ROWS = (_DEPTH_4 | _PART_START, _PLAIN, BY_LEAF, _RANDOM_BY_LEAF)
"""In each, the first has the smallest trees."""
ALL_COLUMNS = BY_LEAF | {
    "max_leaves": 32,
    "max_depth": 12,
    "row_subsample": 0.9,
    "node_column_subsample": 1.0,
}

MANY_CLASSES = 8


def suited(preset: Preset, data: TrainingData) -> Preset:
    """With many classes a round is many trees, and a class's Hessians are small beside `l2`."""
    if data.task.n_outputs < MANY_CLASSES:
        return preset
    return preset | {"learning_rate": 2 * preset["learning_rate"], "l2": 0.1 * data.weight_unit}


def filled(settings: TrainerSettings, preset: Preset) -> TrainerSettings:
    """`settings`, with their blanks taken from `preset` where that does not contradict them."""
    excluded = set()
    if settings.growth in ("depth", "layer") or (settings.max_depth and not settings.growth):
        excluded.add("max_leaves")
    if settings.growth == "leaf" or settings.max_leaves:
        excluded.add("max_depth")
    if settings.min_child_weight is not None:
        excluded.add("min_samples_leaf")
    if settings.batch_size:
        excluded.add("row_subsample")
    blanks = {name for name in preset if getattr(settings, name) is None} - excluded
    return settings.model_copy(update={name: preset[name] for name in blanks})
