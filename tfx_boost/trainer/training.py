"""Trains a model: the one way in for the pipeline, the tuner and the estimators."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.matrices import is_sparse
from tfx_boost.model.task import Task
from tfx_boost.trainer.automatic import choose_settings, is_automatic
from tfx_boost.trainer.blending import HeldOutRows, as_blend, join_models, models_of
from tfx_boost.trainer.boosting.assembly import assemble
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.boosting.devices import releasing_memory
from tfx_boost.trainer.boosting.holdout import hold_out
from tfx_boost.trainer.boosting.rounds import Progress, run_rounds
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.losses.choice import choose_objective, with_class_weights
from tfx_boost.trainer.losses.loss import LossTargets
from tfx_boost.trainer.preparation.continuation import append_trees
from tfx_boost.trainer.preparation.data import (
    TrainingData,
    monotone_directions,
    prepare,
    targets_of,
)
from tfx_boost.trainer.preparation.rows import BinnedRows, join_batches
from tfx_boost.trainer.resolved_settings import ResolvedSettings, resolve

TAKE_SPARSE_ROWS = ("native", "lightgbm")
"""XGBoost reads an absent entry as missing, and our encoding for scikit-learn fills them in."""


@dataclass(frozen=True)
class Training:
    ensemble: Ensemble
    curve: Curve
    settings: TrainerSettings
    """Those that were given, with the values chosen for the rest."""


def train(
    batches: Iterable[Batch],
    features: Sequence[Feature],
    task: Task,
    settings: TrainerSettings,
    *,
    classes: Sequence[str] = (),
    base: Ensemble | None = None,
    on_round: Progress | None = None,
    loss: Callable[..., Any] | None = None,
    cluster: Cluster = ALONE,
    checkpoints: Checkpoints | None = None,
) -> Training:
    """Train on `batches`, which are read once or twice.

    `classes` are the labels that `class_weight` names. `base` is a model to continue from.
    `on_round` is told the rounds done and the most that there will be. `loss` is a custom loss
    that has no import path.
    """
    if loss is not None and settings.learner == "random_forest":
        raise ConfigError("loss is for boosting, not for a random forest.")
    if settings.engine != "native":
        if base is not None or loss is not None:
            raise ConfigError("Only the native engine continues a model or takes a custom loss.")
        return _train_elsewhere(join_batches(batches), features, task, settings, classes, on_round)
    given: dict[str, Any] = {"classes": classes, "base": base, "loss": loss, "cluster": cluster}
    with releasing_memory(settings.device):
        return fit(
            prepare(batches, features, task, settings, **given),
            settings,
            on_round=on_round,
            checkpoints=checkpoints,
        )


def fit(
    data: TrainingData,
    settings: TrainerSettings,
    *,
    on_round: Progress | None = None,
    checkpoints: Checkpoints | None = None,
) -> Training:
    """Train the native engine on rows that are already binned."""
    searched = None
    if is_automatic(settings):
        settings, searched = choose_settings(data, settings, checkpoints)
    resolved, folds = _with_hold_out(settings, data.task, data.targets, data.rows, data.weight_unit)
    models = models_of(data, settings) if settings.blend else [(1.0, resolved)]
    ensemble, base = None, data.rows.base
    if searched and searched.best_round == 0:
        curve = searched
    else:
        ensemble, curve, n_rounds = _grow(data, models, folds, on_round, checkpoints)
        if searched:
            curve = searched.model_copy(update={"refitted_rounds": n_rounds})
    if base is not None:
        ensemble = base if ensemble is None else append_trees(base, ensemble)
    assert ensemble is not None
    return Training(ensemble, curve, as_blend(models))


def validate(data: TrainingData, settings: TrainerSettings, held_out: NDArray[np.bool_]) -> Curve:
    """The `held_out` rows' curve, for a model of all the others. A blend's has only its end."""
    models = models_of(data, settings)
    runs = [run_rounds(data, own, [held_out], traces_training=False) for _, own in models]
    if not settings.blend:
        return runs[0].curve
    rows = HeldOutRows(data, settings, [held_out])
    steps = [
        weight * (run.held_out_margins[0] - rows.origin)
        for (weight, _), run in zip(models, runs, strict=True)
    ]
    return runs[0].curve.model_copy(update={"validation": [rows.loss(np.sum(steps, axis=0))]})


def _grow(
    data: TrainingData,
    models: list[tuple[float, ResolvedSettings]],
    folds: list[NDArray[np.bool_]],
    on_round: Progress | None,
    checkpoints: Checkpoints | None,
) -> tuple[Ensemble | None, Curve, int]:
    """The new trees if any helped, the first model's curve, and the rounds of all models."""
    grown, curves, done, most = [], [], 0, sum(own.n_trees for _, own in models)

    def count(n_rounds: int, _: int) -> None:
        if on_round:
            on_round(done + n_rounds, most)

    for weight, own in models:
        (booster,), curve, _ = run_rounds(data, own, folds, on_round=count, checkpoints=checkpoints)
        if curve.best_round == 0:
            return None, curve, 0
        grown.append((weight, own, assemble(booster, curve.best_round, data)))
        curves.append(curve)
        done += curve.best_round
        del booster
    return join_models(grown, data, folds[0] if folds else None), curves[0], done


def _with_hold_out(
    settings: TrainerSettings,
    task: Task,
    targets: LossTargets,
    rows: Batch | BinnedRows,
    weight_unit: float,
) -> tuple[ResolvedSettings, list[NDArray[np.bool_]]]:
    """The resolved settings, and the rows to hold out. A tiny table gets no early stopping."""
    n_features = rows.features.shape[1] if isinstance(rows, Batch) else len(rows.features)
    n_rows = targets.cluster.count(len(rows))
    resolved = resolve(settings, task, n_rows, n_features, weight_unit)
    if not resolved.early_stopping:
        return resolved, []
    if folds := hold_out(targets, rows.position, resolved.validation_share, 1, settings.seed):
        return resolved, folds
    settings = settings.model_copy(update={"early_stopping": False})
    return resolve(settings, task, n_rows, n_features, weight_unit), []


def _train_elsewhere(
    rows: Batch,
    features: Sequence[Feature],
    task: Task,
    settings: TrainerSettings,
    classes: Sequence[str],
    on_round: Progress | None,
) -> Training:
    from tfx_boost.trainer.engines.fitting import fit_with_engine
    from tfx_boost.trainer.engines.job import EngineJob

    if is_sparse(rows.features) and settings.engine not in TAKE_SPARSE_ROWS:
        raise ConfigError(
            f"Engine {settings.engine!r} does not take a sparse matrix. Use the native engine or "
            "'lightgbm', or pass X.toarray()."
        )
    monotone_directions(features, task, settings)
    objective = choose_objective(task, settings, targets_of(rows))
    rows = replace(rows, weight=with_class_weights(task, settings, targets_of(rows), classes))
    targets = targets_of(rows)
    unit = objective.penalty_unit(targets)
    resolved, folds = _with_hold_out(settings, task, targets, rows, unit)
    held_out = rows.take(np.flatnonzero(folds[0])) if folds else None
    fitted = rows.take(np.flatnonzero(~folds[0])) if folds else rows
    job = EngineJob(fitted, held_out, features, objective, resolved, on_round)
    return Training(*fit_with_engine(job), resolved.as_settings())
