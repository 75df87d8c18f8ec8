"""Trains with XGBoost, LightGBM or scikit-learn, and checks the converted model."""

import importlib.util
from dataclasses import replace

import numpy as np

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, ModelError, install_hint
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.prediction import predict_margins
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.engines.job import Converted, EngineJob

_NATIVE_ONLY = (
    *("loss", "batch_size", "pruning", "threshold_subsample"),
    *("additive_start", "additive_l2", "blend"),
)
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
COUNT_ROWS = ("native", "sklearn")
"""The engines whose `min_samples_leaf` holds with any loss and weights."""
_QUANTILES = ("absolute", "quantile")


def fit_with_engine(job: EngineJob) -> tuple[Ensemble, Curve]:
    """With early stopping, the model is cut at its best round on the held-out rows."""
    _check_settings(job.settings.given)
    _check_constraints(job)
    is_by_sign = (job.settings.engine, job.task.objective) == ("sklearn", "huber")
    if is_by_sign or job.task.objective in _QUANTILES:
        job.break_ties()
    converted = run_engine(job)
    _check_conversion(converted, job)
    ensemble = replace(converted.ensemble, loss_parameters=job.objective.parameters)
    if job.task != job.served_task:
        ensemble = replace(ensemble, task=job.served_task, link=job.served_task.link)
    return ensemble, job.curve


def run_engine(job: EngineJob) -> Converted:
    engine = job.settings.engine
    if not importlib.util.find_spec(engine):
        raise ConfigError(f"Engine {engine!r} is not installed. {install_hint(engine)}")
    return importlib.import_module(f"{__package__}.with_{engine}").fit(job)


def _check_settings(settings: TrainerSettings) -> None:
    defaults, names = TrainerSettings(), UNSUPPORTED[settings.engine]
    refused = [name for name in names if getattr(settings, name) != getattr(defaults, name)]
    if settings.growth == "layer":
        refused.append("growth")
    has_vector_leaves = settings.multiclass == "diagonal" and settings.engine == "xgboost"
    if settings.multiclass not in (None, "per_class") and not has_vector_leaves:
        refused.append("multiclass")
    if refused:
        named = " or ".join(f"{name}={getattr(settings, name)!r}" for name in refused)
        raise ConfigError(
            f"Engine {settings.engine!r} does not support {named}. "
            "Leave it out, or use the native engine."
        )


def _check_constraints(job: EngineJob) -> None:
    """Refuse those that the library would take, but not keep with this loss or these weights."""
    engine, objective, weight = job.settings.engine, job.task.objective, job.rows.weight
    if any(job.monotone()) and objective in _QUANTILES:
        raise ConfigError(
            f"Engine {engine!r} does not keep monotone constraints with the objective "
            f"{objective!r}. Use the native engine."
        )
    is_weighted = weight is not None and np.ptp(weight) > 0
    has_even_hessians = objective in ("squared", *_QUANTILES) and not is_weighted
    if job.settings.min_samples_leaf > 1 and engine not in COUNT_ROWS and not has_even_hessians:
        cause = "weights" if is_weighted else f"the objective {objective!r}"
        raise ConfigError(
            f"Engine {engine!r} does not keep min_samples_leaf with {cause}: it estimates rows "
            "from Hessians. Set min_child_weight, or engine_options.min_data_in_leaf for that "
            "estimate, or use the native engine."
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
