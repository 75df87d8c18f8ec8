"""Chooses the settings when `n_trees` and `early_stopping` are both left open.

A few presets are tried at a high learning rate, each stopped early on held-out rows. The best
is then trained on all rows, in more and smaller steps. Whatever the user has set stays as it is.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.trainer import MOST_ROUNDS, TrainerSettings
from tfx_boost.runtime.threads import run_tasks, thread_count
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.boosting.holdout import hold_out
from tfx_boost.trainer.boosting.rounds import run_rounds
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.preparation.data import TrainingData
from tfx_boost.trainer.resolved_settings import resolve

Preset = dict[str, Any]

_SAMPLED = {"row_subsample": 0.7, "node_column_subsample": 0.4, "min_samples_leaf": 5}
_DEPTH_3: Preset = _SAMPLED | {"max_depth": 3, "threshold_subsample": 0.125, "learning_rate": 0.15}
_DEPTH_6: Preset = _SAMPLED | {"max_depth": 6, "learning_rate": 0.1}
_BY_LEAF: Preset = {
    "max_leaves": 64,
    "max_depth": 10,
    "row_subsample": 0.8,
    "node_column_subsample": 0.5,
    "threshold_subsample": 0.25,
    "min_samples_leaf": 3,
    "learning_rate": 0.1,
}
_DEPTH_4: Preset = _SAMPLED | {"max_depth": 4, "min_samples_leaf": 20, "learning_rate": 0.2}
_PLAIN: Preset = {"max_depth": 6, "node_column_subsample": 0.8, "learning_rate": 0.1}
_LARGE: Preset = _BY_LEAF | {"max_leaves": 128, "threshold_subsample": 1.0, "min_samples_leaf": 10}

_TINY_ROWS = 40
"""With fewer rows, held-out rows would only choose at random."""
_SMALL_ROWS = 20_000
_HUGE_ROWS = 500_000
"""With more rows, one preset is trained once: the held-out rows would add little."""
_MANY_CLASSES = 8
_NOISY_ROUNDS = 30
"""Classes that are learnt in fewer rounds overlap, and keep the usual `l2`."""
_CLEAR_LEAD, _WIDE_LEAD = 0.005, 0.15
_VALIDATION_ROWS, _MOST_FOLDS = 2000, 5
_SEARCH_ROUNDS, _HUGE_ROUNDS = 1000, 2000
_FINAL_TREES, _LEAST_FINAL_ROUNDS, _MOST_SLOWDOWN = 1000, 300, 4
_FINAL_VALUES = 1e10
"""Smaller steps gain little on a large table, so there they stop once trees read this many."""


def is_automatic(settings: TrainerSettings) -> bool:
    return settings.early_stopping is None and settings.may_hold_out


def choose_settings(
    data: TrainingData, settings: TrainerSettings, checkpoints: Checkpoints | None
) -> tuple[TrainerSettings, Curve | None]:
    """Settings with a number of trees, and the curve of the search if there was one."""
    task, cluster = data.task, data.rows.cluster
    n_rows, n_features = cluster.count(len(data)), len(data.rows.features)
    if n_rows > _HUGE_ROWS:
        stopping = {"n_trees": _HUGE_ROUNDS, "early_stopping": True, "validation_share": 0.04}
        return _filled(settings, _suited(_LARGE, data) | stopping), None

    share = settings.validation_share or (0.2 if n_rows < 100_000 else 0.1)
    n_folds = min(math.ceil(_VALIDATION_ROWS / (share * n_rows)), _MOST_FOLDS, int(1 / share))
    folds = hold_out(data.targets, data.rows.position, share, n_folds, settings.seed)
    if n_rows < _TINY_ROWS or not folds:
        return _filled(settings, {"early_stopping": False, "max_depth": 3}), None

    chosen, curve = _search(data, settings, folds, checkpoints)
    n_rounds = max(curve.best_round, 1) * (1 + share)  # More rows bear more rounds.
    affordable = max(_FINAL_TREES / task.n_outputs, _LEAST_FINAL_ROUNDS)
    affordable = min(affordable, _FINAL_VALUES / (n_rows * n_features * task.n_outputs))
    slowdown = 1 if settings.learning_rate else min(max(affordable / n_rounds, 1), _MOST_SLOWDOWN)
    final: Preset = {
        "n_trees": round(n_rounds * slowdown),
        "learning_rate": (chosen.learning_rate or 1.0) / slowdown,
        "early_stopping": False,
    }
    if curve.best_round < _NOISY_ROUNDS:
        final["l2"] = settings.l2
    return chosen.model_copy(update=final), curve


def _search(
    data: TrainingData,
    settings: TrainerSettings,
    folds: list[NDArray[np.bool_]],
    checkpoints: Checkpoints | None,
) -> tuple[TrainerSettings, Curve]:
    """The best preset. How the two cheapest compare decides which others are tried."""
    task, cluster = data.task, data.rows.cluster
    n_rows, n_threads = cluster.count(len(data)), thread_count(settings.n_threads)
    is_small, n_features = n_rows < _SMALL_ROWS, len(data.rows.features)
    curves: dict[str, Curve] = {}

    def filled(preset: Preset) -> TrainerSettings:
        return _filled(settings, _suited(preset, data))

    def curve_of(preset: Preset, n_threads: int = n_threads) -> Curve:
        tried = filled(preset)
        if (key := repr(tried)) not in curves:
            needed = min(_SEARCH_ROUNDS / 10 / (tried.learning_rate or 1), MOST_ROUNDS)
            n_trees = max(_SEARCH_ROUNDS, math.ceil(needed))
            trial = {"n_trees": n_trees, "early_stopping": True, "n_threads": n_threads}
            stopping = tried.model_copy(update=trial)
            resolved = resolve(stopping, task, n_rows, n_features, data.weight_unit)
            curves[key] = run_rounds(data, resolved, folds, checkpoints=checkpoints)[1]
        return curves[key]

    def loss(preset: Preset) -> float:
        return min(curve_of(preset).validation)

    presets = [_DEPTH_3, _DEPTH_6] if is_small else [_DEPTH_4, _PLAIN]
    may_overlap = is_small and cluster.size == 1 and n_threads > 1
    if may_overlap and filled(presets[0]) != filled(presets[1]):
        run_tasks(lambda index: curve_of(presets[index], n_threads // 2), 2, 2)
    shallow, deeper = map(loss, presets)
    # The largest trees cost most, and seldom win where the smallest lead.
    if deeper - shallow <= _CLEAR_LEAD * abs(shallow):
        presets.append(_BY_LEAF if is_small else _LARGE)
    deeper = min(map(loss, presets[1:]))
    # Where depth helps much, columns act together, and sampling them hides that.
    if is_small and task.n_outputs < _MANY_CLASSES and shallow - deeper > _WIDE_LEAD * abs(deeper):
        presets.append(_DEPTH_6 | {"node_column_subsample": 1.0})
    best = min(presets, key=loss)
    return filled(best), curve_of(best)


def _suited(preset: Preset, data: TrainingData) -> Preset:
    """With many classes a round is many trees, and a class's Hessians are small beside `l2`."""
    if data.task.n_outputs < _MANY_CLASSES:
        return preset
    return preset | {"learning_rate": 2 * preset["learning_rate"], "l2": 0.1 * data.weight_unit}


def _filled(settings: TrainerSettings, preset: Preset) -> TrainerSettings:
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
