"""Trains with XGBoost."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.batch import Batch
from tfx_boost.model.links import apply_link
from tfx_boost.trainer.engines.from_xgboost import from_xgboost, margin_of_base_score
from tfx_boost.trainer.engines.job import Converted, EngineJob
from tfx_boost.trainer.losses.regression import Gamma

_OBJECTIVES = {
    "squared": "reg:squarederror",
    "absolute": "reg:absoluteerror",
    "huber": "reg:squarederror",  # Only for its link: pseudo-Huber is another loss, and stalls.
    "quantile": "reg:quantileerror",
    "logistic": "binary:logistic",
    "softmax": "multi:softprob",
    "poisson": "count:poisson",
    "tweedie": "reg:tweedie",
    "gamma": "reg:gamma",
    "lambdarank": "rank:ndcg",
}
_LOSS_PARAMETERS = {
    "quantile": "quantile_alpha",
    "tweedie_power": "tweedie_variance_power",
}
_ALIASES = {
    "learning_rate": "eta",
    "reg_alpha": "alpha",
    "reg_lambda": "lambda",
    "min_split_loss": "gamma",
    "random_state": "seed",
    "n_jobs": "nthread",
}
_REFUSED = {
    *("objective", "num_class", "num_target", "quantile_alpha", "huber_slope", "eval_metric"),
    *("booster", "rate_drop", "one_drop"),
}


def fit(job: EngineJob) -> Converted:
    options, shared = job.settings.engine_options, _parameters(job)
    parameters = shared | {_ALIASES.get(name, name): value for name, value in options.items()}

    def derivatives(margins: NDArray, _: xgboost.DMatrix) -> tuple[NDArray, NDArray]:
        return job.derivatives(margins)

    try:
        train = _matrix(job, job.rows, parameters, quantized=parameters["tree_method"] == "hist")
        watched = [_matrix(job, rows, parameters) for rows in job.watched]
        config = json.loads(xgboost.Booster(shared, [train]).save_config())
        job.check_options({"verbosity", *_keys(config)}, _REFUSED)
        booster = xgboost.Booster(parameters, [train, *watched])
        for index in range(job.settings.n_trees):
            booster.update(train, index, derivatives if job.task.objective == "huber" else None)
            if job.record([booster.predict(matrix, output_margin=True) for matrix in watched]):
                break
    except xgboost.core.XGBoostError as error:
        cause = str(error).split("Stack trace")[0].strip()
        raise ConfigError(f"XGBoost refused: {cause}") from error
    best = booster[: job.curve.best_round]
    return Converted(
        from_xgboost(best, job.features, job.task),
        lambda rows: best.inplace_predict(rows, predict_type="margin"),
    )


def _parameters(job: EngineJob) -> dict[str, Any]:
    settings, task = job.settings, job.task
    parameters: dict[str, Any] = {
        "objective": _OBJECTIVES[task.objective],
        "tree_method": "hist",
        "eta": settings.learning_rate,
        "max_depth": settings.max_depth,
        "max_leaves": settings.max_leaves or 0,
        "grow_policy": "lossguide" if settings.growth == "leaf" else "depthwise",
        "max_bin": settings.max_bins,
        "alpha": settings.l1,
        "lambda": settings.l2,
        "gamma": settings.min_loss_reduction,
        "min_child_weight": settings.min_child_weight,
        "subsample": settings.row_subsample,
        "colsample_bytree": settings.column_subsample,
        "colsample_bynode": settings.node_column_subsample,
        "seed": settings.seed,
        "nthread": settings.n_threads,
        **job.loss_parameters(_LOSS_PARAMETERS),
    }
    if any(job.monotone()):
        parameters["monotone_constraints"] = tuple(job.monotone())
    if task.objective == "gamma":  # Else a leaf of small labels overshoots without bound.
        parameters["max_delta_step"] = Gamma.max_step
    if task.objective != "softmax":
        return parameters | {"base_score": apply_link(task.link, job.constant()[None])[0, -1]}
    if settings.multiclass == "diagonal":
        parameters["multi_strategy"] = "multi_output_tree"
    if not settings.center_bias:
        parameters["base_score"] = 0
    return parameters | {"num_class": task.n_classes}


def _matrix(
    job: EngineJob, rows: Batch, parameters: dict[str, Any], quantized: bool = False
) -> xgboost.DMatrix:
    if (too_large := (np.abs(rows.features) > np.finfo(np.float32).max).any(axis=0)).any():
        name = job.features[too_large.argmax()].name
        raise DataError(f"XGBoost cannot train on the infinite values of feature {name!r}.")
    fields: dict[str, Any] = {
        "label": rows.label,
        "weight": rows.weight,
        "feature_types": ["c" if feature.n_categories else "q" for feature in job.features],
        "enable_categorical": True,
        "nthread": job.settings.n_threads,
    }
    if rows.offset is not None:
        # A base margin takes the place of the intercept, so it must hold that too.
        intercept = margin_of_base_score(parameters.get("base_score", 0), job.task)
        fields["base_margin"] = rows.offset[:, None] + intercept
    if rows.group is not None:
        _, first, sizes = np.unique(rows.group, return_index=True, return_counts=True)
        fields |= {"group": sizes, "weight": _query_weights(rows.weight, first, sizes)}
    if quantized:
        return xgboost.QuantileDMatrix(rows.features, max_bin=parameters["max_bin"], **fields)
    return xgboost.DMatrix(rows.features, **fields)


def _query_weights(weight: NDArray | None, first: NDArray, sizes: NDArray) -> NDArray | None:
    if weight is not None and (weight != np.repeat(weight[first], sizes)).any():
        raise DataError("XGBoost ranks with one weight for each query, but a query's rows differ.")
    return None if weight is None else weight[first]


def _keys(config: Any) -> Iterator[str]:
    for name, value in config.items() if isinstance(config, dict) else enumerate(config):
        if isinstance(value, dict | list):
            yield from _keys(value)
        else:
            yield str(name)
