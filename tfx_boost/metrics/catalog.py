"""The metrics by name: which fit a task, which way is better, and their confidence intervals."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.evaluation import AmsSettings, EvaluationSettings
from tfx_boost.errors import ConfigError
from tfx_boost.metrics import classification, ranking, regression, thresholds
from tfx_boost.metrics.custom import load_custom_metric
from tfx_boost.metrics.estimate import UNDEFINED, Estimate, Outcomes, sums
from tfx_boost.metrics.shares import wilson_interval
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.task import Task

Scale = Literal["share", "positive", "any"]

_OF_CLASSES = ("auc", "pr_auc", "log_loss", "accuracy", "precision", "recall", "f1")
_OF_NUMBERS = ("rmse", "mae", "msle", "r2")
_LIKELIEST = DecisionSettings()

LOSS_METRIC = {
    "squared": "rmse",
    "absolute": "mae",
    "huber": "mae",
    "quantile": "pinball",
    "logistic": "log_loss",
    "softmax": "log_loss",
    "poisson": "poisson_deviance",
    "tweedie": "tweedie_deviance",
    "gamma": "gamma_deviance",
    "log_squared": "log_rmse",
    "lambdarank": "ndcg",
}
"""By objective, the metric that it optimises or the nearest one."""


@dataclass(frozen=True)
class Metric:
    function: Callable[[Outcomes], Estimate]
    direction: Literal[-1, 0, 1]
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    scale: Scale = "any"
    pools_groups: bool = False
    """Whether `function` already gives influences of independent units."""

    def __call__(self, rows: Outcomes) -> Estimate:
        estimate = self.function(rows) if len(rows) else UNDEFINED
        if rows.group is None or self.pools_groups or not estimate.is_defined:
            return estimate
        return replace(estimate, influence=sums(rows.unit, estimate.influence))


def loss_metric(ensemble: Ensemble, class_weighted: bool = False) -> str:
    """The metric that a model is judged by, unless the user names one."""
    # A forest's shares can be exactly zero, so log loss could put a good one behind a constant.
    if ensemble.task.is_classifier and (class_weighted or ensemble.link == "identity"):
        return "auc"
    return LOSS_METRIC[ensemble.task.objective]


def usual_metrics(task: Task) -> list[str]:
    """The metrics that are reported without being asked for."""
    if task.objective == "lambdarank":
        return ["ndcg"]
    if task.objective == "logistic":
        return [*_OF_CLASSES, "calibration", "calibration_error"]
    if task.objective == "softmax":
        return [*_OF_CLASSES, "calibration_error"]
    totals = ["calibration"] if task.link == "log" else []
    return list(dict.fromkeys([LOSS_METRIC[task.objective], *_OF_NUMBERS, *totals]))


def choose_metrics(
    task: Task,
    loss_parameters: Mapping[str, float],
    settings: EvaluationSettings,
    decision: DecisionSettings = _LIKELIEST,
) -> dict[str, Metric]:
    """The task's usual metrics and those that the settings name. Refuses one that does not fit."""
    fitting = _fitting_metrics(task, loss_parameters, settings)
    if task.n_classes == 2:
        fitting |= _decision_metrics(settings, decision)
    for name, custom in settings.custom_metrics.items():
        direction: Literal[-1, 1] = 1 if custom.higher_is_better else -1
        fitting[name] = Metric(load_custom_metric(custom.function), direction, pools_groups=True)
    for name in settings.named_metrics:
        if name not in fitting:
            raise ConfigError(
                f"evaluation: metric {name!r} does not fit the objective {task.objective!r}. "
                f"Choose from: {', '.join(fitting)}."
            )
    names = [*usual_metrics(task), *decision.named_metrics, *settings.named_metrics]
    return {name: fitting[name] for name in names}


def ams_with_threshold(rows: Outcomes, settings: EvaluationSettings) -> tuple[Estimate, float]:
    """A class whose total weight is not in the settings keeps the weight that it has in `rows`."""
    ams = settings.ams
    totals = _class_totals(rows, ams)
    return classification.best_ams(rows, *totals, ams.regularization, ams.min_background_rows)


def _class_totals(rows: Outcomes, ams: AmsSettings) -> tuple[float, float]:
    signal = (rows.weight * rows.label).sum()
    return ams.signal_weight or signal, ams.background_weight or rows.weight.sum() - signal


def _decision_metrics(
    settings: EvaluationSettings, decision: DecisionSettings
) -> dict[str, Metric]:
    def of(function: Callable[..., Any], **options: Any) -> Callable[[Outcomes], Estimate]:
        return partial(thresholds.as_decided, partial(function, **options))

    def ams(rows: Outcomes) -> Estimate:
        if decision.rule is None:
            return ams_with_threshold(rows, settings)[0]
        signal, background = _class_totals(rows, settings.ams)
        totals = {"signal": signal, "background": background}
        return of(thresholds.ams, **totals, regularization=settings.ams.regularization)(rows)

    costs = decision.costs or thresholds.EQUAL_COSTS
    return {
        "ams": Metric(ams, 1),
        "f2": Metric(of(thresholds.f_score, beta=2), 1, "share"),
        "mcc": Metric(of(thresholds.mcc), 1),
        "balanced_accuracy": Metric(of(thresholds.balanced_accuracy), 1, "share"),
        "lift": Metric(of(thresholds.lift), 1, "positive"),
        "cost": Metric(of(thresholds.cost, costs=costs), -1, "positive"),
    }


def _fitting_metrics(
    task: Task, loss_parameters: Mapping[str, float], settings: EvaluationSettings
) -> dict[str, Metric]:
    calibration = Metric(regression.calibration, 0, "positive")
    if task.is_classifier:
        metrics = {
            "auc": Metric(classification.auc, 1, "share"),
            "pr_auc": Metric(classification.pr_auc, 1, "share"),
            "log_loss": Metric(classification.log_loss, -1, "positive"),
            "accuracy": Metric(classification.accuracy, 1, "share"),
            "precision": Metric(classification.precision, 1, "share"),
            "recall": Metric(classification.recall, 1, "share"),
            "f1": Metric(classification.f1, 1, "share"),
            "calibration_error": Metric(classification.calibration_error, -1, "positive"),
        }
        if task.n_classes == 2:
            metrics["calibration"] = calibration
        return metrics
    if task.objective == "lambdarank":
        return {"ndcg": Metric(partial(ranking.ndcg, at=settings.ndcg_at), 1, "share")}
    quantile = loss_parameters.get("quantile", 0.5)
    power = loss_parameters.get("tweedie_power", 1.5)
    return {
        "rmse": Metric(regression.rmse, -1, "positive"),
        "mae": Metric(regression.mae, -1, "positive"),
        "msle": Metric(regression.msle, -1, "positive"),
        "r2": Metric(regression.r2, 1),
        "pinball": Metric(partial(regression.pinball, quantile=quantile), -1, "positive"),
        "poisson_deviance": Metric(regression.poisson_deviance, -1, "positive"),
        "tweedie_deviance": Metric(
            partial(regression.tweedie_deviance, power=power), -1, "positive"
        ),
        "gamma_deviance": Metric(regression.gamma_deviance, -1, "positive"),
        "log_rmse": Metric(regression.log_rmse, -1, "positive"),
        "calibration": calibration,
    }


def interval(
    estimate: Estimate, confidence: float, scale: Scale = "any"
) -> tuple[float, float] | None:
    """A two-sided interval that stays within the metric's range. None for too few rows."""
    from scipy.special import stdtrit

    value, error = estimate.value, estimate.standard_error
    if not (estimate.is_defined and math.isfinite(error)):
        return None
    quantile = float(stdtrit(len(estimate.influence) - 1, (1 + confidence) / 2))
    reach = quantile * error
    if scale == "share":
        variance = value * (1 - value)
        size = variance / error**2 if min(variance, error) > 1e-12 else estimate.support
        low, high = wilson_interval(value, size, quantile)
        return max(float(low), 0.0), min(float(high), 1.0)
    if scale == "any" or value <= 0:
        return value - reach, value + reach
    if reach >= value:
        return 0.0, value + reach
    # Losses are skewed to the right, so the interval is made for their logarithm.
    factor = math.exp(reach / value)
    return value / factor, value * factor
