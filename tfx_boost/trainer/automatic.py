"""Chooses the settings when `n_trees` and `early_stopping` are both left open.

A few presets are tried at a high learning rate, each stopped early on held-out rows. The blend of
them that scores best there is then trained on all rows, in more and smaller steps. Whatever the
user has set stays as it is.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.trainer import MOST_ROUNDS, TrainerSettings
from tfx_boost.runtime.threads import run_tasks, thread_count
from tfx_boost.trainer import presets
from tfx_boost.trainer.additive.fitting import can_fit_additive, fit_additive
from tfx_boost.trainer.blending import HeldOutRows, as_blend
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.boosting.holdout import hold_out
from tfx_boost.trainer.boosting.rounds import run_rounds
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.preparation.data import TrainingData
from tfx_boost.trainer.presets import Preset, filled, suited
from tfx_boost.trainer.resolved_settings import ResolvedSettings, resolve_for

Folds = list[NDArray[np.bool_]]

_TINY_ROWS = 40
"""With fewer rows, held-out rows would only choose at random."""
_SMALL_ROWS = 20_000
_HUGE_ROWS = 500_000
"""With more rows, one preset is trained once: the held-out rows would add little."""
_NOISY_ROUNDS = 30
"""Classes that are learnt in fewer rounds overlap, and keep the usual `l2`."""
_WIDE_LEAD = 0.15
_VALIDATION_ROWS, _MOST_FOLDS = 2000, 5
_SEARCH_ROUNDS, _HUGE_ROUNDS = 1000, 2000
_FINAL_TREES, _LEAST_FINAL_ROUNDS, _MOST_SLOWDOWN = 1700, 450, 7
"""Of a whole blend, whose models share them by weight."""
_FINAL_VALUES = 1e10
"""Smaller steps gain little on a large table, so there they stop once trees read this many."""

_PENALTIES = (400.0, 80.0, 16.0, 3.0, 0.6)
_ADDITIVE_COLUMNS, _ADDITIVE_CELLS = 300, 5e7
_BOUND_TREES = (
    *("growth", "max_depth", "max_leaves", "min_samples_leaf", "min_samples_split"),
    *("min_child_weight", "min_loss_reduction", "l1", "l2", "column_subsample"),
)
"""An additive start's trees would not keep to these."""


@dataclass(frozen=True, eq=False)
class _Trial:
    settings: TrainerSettings
    curve: Curve
    margins: NDArray[np.float64]
    """Of the held-out rows, at the best round."""
    n_nodes: int
    """Of one fold's trees, up to that round."""


def is_automatic(settings: TrainerSettings) -> bool:
    return settings.early_stopping is None and settings.may_hold_out


def choose_settings(
    data: TrainingData, settings: TrainerSettings, checkpoints: Checkpoints | None
) -> tuple[TrainerSettings, Curve | None]:
    """Settings with a number of trees and, if there was a search, the leading model's curve."""
    n_rows = data.rows.cluster.count(len(data))
    if n_rows > _HUGE_ROWS:
        stopping = {"n_trees": _HUGE_ROUNDS, "early_stopping": True, "validation_share": 0.04}
        return filled(settings, suited(presets.BY_LEAF, data) | stopping), None

    share = settings.validation_share or (0.2 if n_rows < 100_000 else 0.1)
    n_folds = min(math.ceil(_VALIDATION_ROWS / (share * n_rows)), _MOST_FOLDS, int(1 / share))
    folds = hold_out(data.targets, data.rows.position, share, n_folds, settings.seed)
    if n_rows < _TINY_ROWS or not folds:
        return filled(settings, {"early_stopping": False, "max_depth": 3}), None

    held_out = HeldOutRows(data, settings, folds)
    tried = presets.FOR_FEW_ROWS if n_rows < _SMALL_ROWS else presets.FOR_MANY_ROWS
    start: Preset = {"additive_start": 0.0}
    if settings.additive_start or (settings.additive_start is None and _may_start(data, settings)):
        start = {"additive_l2": _best_penalty(data, settings, folds, held_out)}
    kinds = [filled(settings, suited(preset, data) | start) for preset in tried]
    trials = _try_all(data, list({repr(it): it for it in kinds}.values()), folds, checkpoints)
    if n_rows < _SMALL_ROWS and data.task.n_outputs < presets.MANY_CLASSES and _needs_depth(trials):
        # Columns act together, and sampling them hides that.
        kind = filled(settings, presets.ALL_COLUMNS | start)
        trials += _try_all(data, [kind], folds, checkpoints)

    # A trial without a round could not improve on the model that it continues.
    trials = [trial for trial in trials if trial.curve.best_round] or trials[:1]
    if data.objective.custom:  # Such a loss is known only along the path that training took.
        weights = np.eye(len(trials))[np.argmin([min(it.curve.validation) for it in trials])]
    else:
        steps = [trial.margins - held_out.origin for trial in trials]
        weights = held_out.best_weights(steps, [trial.n_nodes for trial in trials])
    order = [index for index in np.argsort(-weights, kind="stable") if weights[index]]
    models = [
        (round(float(weights[it]), 4), _slowed(data, settings, trials[it], weights[it], share))
        for it in order
    ]
    return as_blend(models), trials[order[0]].curve


def _needs_depth(trials: list[_Trial]) -> bool:
    losses = [min(trial.curve.validation) for trial in trials]
    return losses[0] - min(losses) > _WIDE_LEAD * abs(min(losses))


def _may_start(data: TrainingData, settings: TrainerSettings) -> bool:
    """Whether to try an additive start unasked."""
    n_rows, n_columns = data.rows.cluster.count(len(data)), len(data.rows.features)
    is_affordable = n_columns <= _ADDITIVE_COLUMNS and n_rows * n_columns <= _ADDITIVE_CELLS
    defaults = TrainerSettings()
    is_free = all(getattr(settings, name) == getattr(defaults, name) for name in _BOUND_TREES)
    return is_affordable and is_free and data.rows.base is None and can_fit_additive(data)


def _best_penalty(
    data: TrainingData, settings: TrainerSettings, folds: Folds, held_out: HeldOutRows
) -> float:
    """Lowers the additive model's penalty for as long as that helps it on the held-out rows."""
    best, least = _PENALTIES[0], math.inf
    for penalty in [settings.additive_l2] if settings.additive_l2 else _PENALTIES:
        tried = resolve_for(data, settings.model_copy(update={"additive_l2": penalty}))
        steps = [fit_additive(data, tried, fold).margins()[:, fold] for fold in folds]
        if not (loss := held_out.loss(np.hstack(steps))) < least:
            break
        best, least = penalty, loss
    return best


def _try_all(
    data: TrainingData, kinds: list[TrainerSettings], folds: Folds, checkpoints: Checkpoints | None
) -> list[_Trial]:
    """Threads gain little by sharing a small table's trees, so there each takes a trial."""
    cluster, n_threads = data.rows.cluster, thread_count(kinds[0].n_threads)
    may_overlap = cluster.size == 1 and len(data) < _SMALL_ROWS
    n_at_once = min(n_threads, len(kinds)) if may_overlap else 1
    trials = {}

    def run(index: int) -> None:
        kind = kinds[index]
        needed = min(_SEARCH_ROUNDS / 10 / (kind.learning_rate or 1), MOST_ROUNDS)
        stopping = {"n_trees": max(_SEARCH_ROUNDS, math.ceil(needed)), "early_stopping": True}
        own = kind.model_copy(update=stopping | {"n_threads": n_threads // n_at_once})
        rounds = run_rounds(data, resolve_for(data, own), folds, checkpoints=checkpoints)
        kept = rounds.boosters[0].rounds[: rounds.curve.best_round]
        n_nodes = sum(len(tree.covers) for trees in kept for tree in trees)
        trials[index] = _Trial(kind, rounds.curve, np.hstack(rounds.held_out_margins), n_nodes)

    run_tasks(run, len(kinds), n_at_once)
    return [trials[index] for index in range(len(kinds))]


def _slowed(
    data: TrainingData, given: TrainerSettings, trial: _Trial, weight: float, share: float
) -> ResolvedSettings:
    """The trial's settings for all rows, in as many smaller steps as its weight affords."""
    n_outputs, n_cells = data.task.n_outputs, data.rows.cluster.count(len(data))
    n_cells *= len(data.rows.features) * n_outputs
    n_rounds = max(trial.curve.best_round, 1) * (1 + share)  # More rows bear more rounds.
    affordable = min(max(_FINAL_TREES / n_outputs, _LEAST_FINAL_ROUNDS), _FINAL_VALUES / n_cells)
    slowdown = max(weight * min(affordable / n_rounds, _MOST_SLOWDOWN), 1)
    slowdown = 1 if given.learning_rate else slowdown
    final: Preset = {
        "n_trees": round(n_rounds * slowdown),
        "learning_rate": float((trial.settings.learning_rate or 1.0) / slowdown),
        "early_stopping": False,
    }
    if trial.curve.best_round < _NOISY_ROUNDS:
        final["l2"] = given.l2
    return resolve_for(data, trial.settings.model_copy(update=final))
