"""Trains with XGBoost, LightGBM or scikit-learn, and checks the converted model."""

import importlib
import importlib.util
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, ModelError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.prediction import predict_margins
from tfx_boost.trainer.boosting.monitor import sample_rows
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.engines.job import Converted, EngineJob, by_group
from tfx_boost.trainer.losses.choice import ObjectiveFunction
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.resolved_settings import ResolvedSettings

_NATIVE_ONLY = ("loss", "batch_size", "pruning", "threshold_subsample")
UNSUPPORTED = {
    "xgboost": (*_NATIVE_ONLY, "learner", "min_samples_leaf", "min_samples_split"),
    "lightgbm": (*_NATIVE_ONLY, "learner", "min_samples_split"),
    "sklearn": (
        *_NATIVE_ONLY,
        *("l1", "l2", "min_child_weight", "min_loss_reduction", "column_subsample"),
        *("max_bins", "monotone", "huber_delta"),
    ),
}
"""The settings that each engine takes only at their defaults."""


@dataclass(frozen=True)
class Fit:
    ensemble: Ensemble
    curve: Curve


def fit_with_engine(
    rows: Batch,
    held_out: Batch | None,
    features: Sequence[Feature],
    objective: ObjectiveFunction,
    settings: ResolvedSettings,
    *,
    on_round: Progress | None = None,
) -> Fit:
    """Train on `rows`. With early stopping, cut the model at the best round on `held_out`."""
    job = make_job(rows, held_out, features, objective, settings, on_round)
    converted = run_engine(job)
    _check_conversion(converted, job)
    curve = Curve(
        loss=objective.over(targets_of(job.watched[0])).name,
        train=job.losses[0],
        validation=job.losses[1],
        best_round=job.best_round,
    )
    return Fit(replace(converted.ensemble, loss_parameters=objective.parameters), curve)


def make_job(
    rows: Batch,
    held_out: Batch | None,
    features: Sequence[Feature],
    objective: ObjectiveFunction,
    settings: ResolvedSettings,
    on_round: Progress | None = None,
) -> EngineJob:
    _check_settings(settings.given)
    parts = [rows] if held_out is None else [rows, held_out]
    is_ranking = objective.task.objective == "lambdarank"
    rows, *held = (by_group(part) if is_ranking else replace(part, group=None) for part in parts)
    sample = rows.take(np.flatnonzero(sample_rows(targets_of(rows), objective.task)))
    return EngineJob(rows, [sample, *held], features, objective, settings, on_round)


def run_engine(job: EngineJob) -> Converted:
    engine = job.settings.engine
    if not importlib.util.find_spec(engine):
        raise ConfigError(f"Engine {engine!r} is not installed: pip install 'tfx-boost[{engine}]'")
    return importlib.import_module(f"{__package__}.with_{engine}").fit(job)


def _check_settings(settings: TrainerSettings) -> None:
    defaults = TrainerSettings()
    refused = [
        name
        for name in UNSUPPORTED[settings.engine]
        if getattr(settings, name) != getattr(defaults, name)
    ]
    refused += ["growth"] * (settings.growth == "layer")
    has_vector_leaves = settings.multiclass == "diagonal" and settings.engine == "xgboost"
    refused += ["multiclass"] * (
        settings.multiclass not in (None, "per_class") and not has_vector_leaves
    )
    if refused:
        named = " or ".join(f"{name}={getattr(settings, name)!r}" for name in refused)
        raise ConfigError(
            f"Engine {settings.engine!r} does not support {named}. "
            "Leave it out, or use the native engine."
        )


def _check_conversion(converted: Converted, job: EngineJob) -> None:
    """The last defence against an option, or a release, that changes what a tree means."""
    sample = job.watched[0].features
    ours = predict_margins(converted.ensemble, sample)
    theirs = converted.own_margins(sample).reshape(ours.shape)
    # XGBoost adds its trees up in float32.
    tolerance = 1e-6 * np.sqrt(converted.ensemble.n_trees + 100) * max(np.abs(ours).max(), 1e-3)
    if not (gap := np.abs(ours - theirs).max()) <= tolerance:
        settings = job.settings
        raise ModelError(
            f"The model of engine {settings.engine!r} cannot be converted exactly: margins differ "
            f"by up to {gap:.3g}. Its engine_options are {settings.engine_options}."
        )
