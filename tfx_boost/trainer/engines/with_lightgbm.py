"""Trains with LightGBM."""

from typing import Any

import lightgbm
import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch
from tfx_boost.model.task import Link
from tfx_boost.trainer.engines.from_lightgbm import from_lightgbm
from tfx_boost.trainer.engines.job import Converted, EngineJob
from tfx_boost.trainer.losses.regression import Gamma
from tfx_boost.trainer.preparation.data import targets_of

_OBJECTIVES = {
    "squared": "regression",
    "absolute": "regression_l1",
    "huber": "custom",  # Its own moves a leaf by at most the rate times huber_delta.
    "logistic": "binary",
    "softmax": "multiclass",
}
"""The others have our names."""
_LOSS_PARAMETERS = {
    "quantile": "alpha",
    "tweedie_power": "tweedie_variance_power",
}
_REFUSED = {
    *("objective", "num_class", "alpha", "num_iterations", "early_stopping_round", "metric"),
    *("boosting", "linear_tree", "zero_as_missing", "sigmoid", "reg_sqrt", "categorical_feature"),
}
_MOST_LEAVES = 4096
"""With depth growth. LightGBM sets aside a histogram for each leaf that a tree may have."""


def fit(job: EngineJob) -> Converted:
    task, options = job.task, job.settings.engine_options
    main = _main_names()
    job.check_options(main, {alias for alias in main if main[alias] in _REFUSED})
    parameters = _parameters(job) | {main[name]: value for name, value in options.items()}

    is_custom = parameters["objective"] == "custom"
    derivatives = (lambda margins, _: job.derivatives(margins)) if is_custom else None
    # Given offsets or a custom loss, LightGBM fits no intercept.
    start = job.constant() if is_custom or job.rows.offset is not None else np.zeros(task.n_outputs)
    try:
        train = _dataset(job, job.rows, start, parameters)
        booster = lightgbm.Booster(parameters, train)
        for index, rows in enumerate(job.watched):
            booster.add_valid(_dataset(job, rows, start, parameters, train), str(index))
        for _ in range(job.settings.n_trees):
            is_stuck = booster.update(fobj=derivatives)
            if is_stuck and booster.current_iteration() == len(job.curve.train):
                continue
            if job.record(_watched_margins(booster, task.link)):
                break
    except lightgbm.basic.LightGBMError as error:
        raise ConfigError(f"LightGBM refused: {str(error).strip()}") from error

    n_rounds, n_threads = job.curve.best_round, job.settings.n_threads

    def own_margins(rows: NDArray) -> NDArray:
        return start + booster.predict(rows, 0, n_rounds, raw_score=True, num_threads=n_threads)

    text = booster.model_to_string(n_rounds)
    return Converted(from_lightgbm(text, job.features, task, start), own_margins)


def _main_names() -> dict[str, str]:
    """By alias. LightGBM prefers a main name, so an alias would silently lose to our value."""
    aliases = lightgbm.basic._ConfigAliases._get_all_param_aliases()  # It has no public list.
    return {alias: name for name, others in aliases.items() for alias in others}


def _parameters(job: EngineJob) -> dict[str, Any]:
    settings, task = job.settings, job.task
    parameters = {
        "objective": _OBJECTIVES.get(task.objective, task.objective),
        "num_class": task.n_outputs,
        "learning_rate": settings.learning_rate,
        "max_depth": settings.max_depth,
        "num_leaves": settings.max_leaves or min(2**settings.max_depth, _MOST_LEAVES),
        "max_bin": settings.max_bins,
        "lambda_l1": settings.l1,
        "lambda_l2": settings.l2,
        "min_gain_to_split": settings.min_loss_reduction,
        "min_sum_hessian_in_leaf": settings.min_child_weight,
        "min_data_in_leaf": _leaf_rows(job),
        "bagging_fraction": settings.row_subsample,
        "bagging_freq": int(settings.row_subsample < 1),
        "feature_fraction": settings.column_subsample,
        "feature_fraction_bynode": settings.node_column_subsample,
        "max_delta_step": Gamma.max_step if task.objective == "gamma" else 0,
        "boost_from_average": settings.center_bias,
        "seed": settings.seed % 2**31,
        "num_threads": settings.n_threads,
        "deterministic": True,
        "force_col_wise": not settings.engine_options.get("force_row_wise"),
        "metric": "None",
        "verbosity": -1,
        **job.loss_parameters(_LOSS_PARAMETERS),
    }
    return parameters | ({"monotone_constraints": job.monotone()} if any(job.monotone()) else {})


def _leaf_rows(job: EngineJob) -> int:
    """LightGBM estimates rows from Hessians, so even a bound of 1 refuses sound splits.

    Without it, only `min_child_weight` keeps LightGBM from an empty leaf, on which it fails. That
    must exceed the rounding of the Hessians' sums, which have no bound under a log link.
    """
    settings, rounding = job.settings, 1e-12 * targets_of(job.rows).total()
    is_safe = settings.min_child_weight > rounding and job.task.link != "log"
    return 0 if settings.min_samples_leaf == 1 and is_safe else settings.min_samples_leaf


def _dataset(
    job: EngineJob,
    rows: Batch,
    start: NDArray,
    parameters: dict[str, Any],
    reference: lightgbm.Dataset | None = None,
) -> lightgbm.Dataset:
    offset = np.zeros(len(rows)) if rows.offset is None and start.any() else rows.offset
    return lightgbm.Dataset(
        rows.features,
        rows.label,
        reference=reference,
        params=parameters,
        weight=rows.weight,
        group=None if rows.group is None else np.unique(rows.group, return_counts=True)[1],
        init_score=None if offset is None else np.squeeze(offset[:, None] + start),
        categorical_feature=[i for i, feature in enumerate(job.features) if feature.n_categories],
    )


def _watched_margins(booster: lightgbm.Booster, link: Link) -> list[NDArray]:
    """LightGBM keeps these up to date, but shows them only to a metric, and after the link."""
    margins = []

    def metric(predictions: NDArray, _: lightgbm.Dataset) -> tuple[str, float, bool]:
        if link == "identity":
            margins.append(predictions.copy())
        else:
            rest = (1 - predictions).clip(1e-16) if link == "logit" else 1
            margins.append(np.log(predictions.clip(1e-300) / rest))
        return "unused", 0.0, False

    booster.eval_valid(metric)
    return margins
