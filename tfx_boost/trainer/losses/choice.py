"""Picks the loss for a task, and checks that the rows suit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.section import import_function, nearest
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.task import Task
from tfx_boost.runtime.threads import run_ranges, thread_count
from tfx_boost.trainer.losses import regression
from tfx_boost.trainer.losses.classification import Logistic, Softmax
from tfx_boost.trainer.losses.custom import Custom, Derivatives, as_derivatives
from tfx_boost.trainer.losses.loss import Loss, LossTargets
from tfx_boost.trainer.losses.quantiles import typical_weight
from tfx_boost.trainer.losses.ranking import LambdaRank

_HIGHEST_RELEVANCE = 31
_PART_ROWS = 2**17


@dataclass(frozen=True)
class ObjectiveFunction:
    """A task with the parameters of its loss. It makes that loss over any rows."""

    task: Task
    parameters: dict[str, float]
    n_threads: int = 1
    custom: Derivatives | None = None

    def over(self, targets: LossTargets) -> Loss:
        loss = self._built_in(targets)
        if self.custom is None:
            return loss
        return Custom(self.custom, targets, loss, self.task.n_outputs)

    def penalty_unit(self, targets: LossTargets) -> float:
        """A typical row's weight. Where Hessians shrink with the labels, it does too."""
        unit, label = typical_weight(targets), targets.label
        if self.task.objective not in ("poisson", "tweedie") or self.custom:
            return unit
        counted = label if targets.weight is None else label * (targets.weight > 0)
        typical_label = min(typical_weight(replace(targets, weight=counted)), 1.0)
        return unit * typical_label ** (2 - self.parameters.get("tweedie_power", 1.0))

    def _built_in(self, targets: LossTargets) -> Loss:
        match self.task.objective:
            case "squared":
                return regression.Squared(targets)
            case "absolute":
                return regression.Absolute(targets)
            case "huber":
                return regression.Huber(targets, self.parameters["huber_delta"])
            case "quantile":
                return regression.Pinball(targets, self.parameters["quantile"])
            case "logistic":
                return Logistic(targets)
            case "softmax":
                return Softmax(targets, self.task.n_classes)
            case "poisson" | "tweedie":
                return regression.Tweedie(targets, self.parameters.get("tweedie_power", 1.0))
            case "gamma":
                return regression.Gamma(targets)
            case "log_squared":
                return regression.LogSquared(targets)
            case "lambdarank":
                return LambdaRank(targets, self.n_threads)


def choose_objective(
    task: Task,
    settings: TrainerSettings,
    targets: LossTargets,
    loss: Callable[..., Any] | None = None,
) -> ObjectiveFunction:
    """`loss`, if given, takes the place of `settings.loss`."""
    n_threads = thread_count(settings.n_threads)
    _check(task, targets, n_threads)
    parameters = {}
    if task.objective == "huber":
        parameters["huber_delta"] = settings.huber_delta or regression.typical_deviation(targets)
    elif task.objective == "quantile":
        parameters["quantile"] = settings.quantile
    elif task.objective == "tweedie":
        parameters["tweedie_power"] = settings.tweedie_power
    loss = loss or (import_function(settings.loss) if settings.loss else None)
    if loss and settings.multiclass == "full":
        raise ConfigError("A custom loss gives no full Hessian. Use multiclass 'diagonal'.")
    custom = as_derivatives(loss, task.n_outputs) if loss else None
    return ObjectiveFunction(task, parameters, n_threads, custom)


def with_class_weights(
    task: Task, settings: TrainerSettings, targets: LossTargets, classes: Sequence[str]
) -> NDArray[np.float64] | None:
    """The rows' weights times those of their classes."""
    if settings.class_weight is None:
        return targets.weight
    if not task.is_classifier:
        raise ConfigError(f"class_weight is for classifiers, not for {task.objective!r}.")
    names = list(classes) or [str(index) for index in range(task.n_classes)]
    if settings.class_weight == "balanced":
        totals = np.array([targets.total(targets.label == index) for index in range(len(names))])
        factors = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    else:
        factors = np.ones(len(names))
        for name, factor in settings.class_weight.items():
            if name not in names:
                raise ConfigError(f"class_weight names {name!r}, no class. {nearest(name, names)}")
            factors[names.index(name)] = factor
    weight = factors[targets.label.astype(np.intp)]
    weight = weight if targets.weight is None else weight * targets.weight
    if not targets.cluster.count(np.count_nonzero(weight)):
        raise ConfigError("class_weight gives every row a weight of zero.")
    return weight


def _check(task: Task, targets: LossTargets, n_threads: int) -> None:
    label, weight = targets.label, targets.weight

    def require(
        is_right: Callable[[np.ndarray], np.ndarray], values: np.ndarray, rule: str
    ) -> None:
        counts = [0]

        def count(start: int, stop: int) -> None:
            counts.append(stop - start - np.count_nonzero(is_right(values[start:stop])))

        run_ranges(count, len(values), _PART_ROWS, n_threads)
        # All workers count together, so that all of them fail together.
        if n_wrong := targets.cluster.count(sum(counts)):
            examples = "".join(f", such as {value:g}" for value in values[~is_right(values)][:1])
            raise DataError(f"{rule}, but {n_wrong:,} of the training rows differ{examples}.")

    require(np.isfinite, label, "Labels must be finite numbers")
    if task.is_classifier:
        last = task.n_classes - 1
        rule = f"Labels must be class numbers from 0 to {last}"
        require(lambda some: some == np.floor(some.clip(0, last)), label, rule)
    elif task.link == "log":
        least = "above 0 ('tweedie' takes zeros)" if task.needs_positive_labels else "of 0 or more"
        rule = f"Objective {task.objective!r} needs labels {least}"
        require(lambda some: ~task.has_no_loss_for(some), label, rule)
    elif task.objective == "lambdarank":
        if targets.group is None:
            raise ConfigError("Objective 'lambdarank' needs a group: the query of each row.")
        rule = f"Relevance must be from 0 to {_HIGHEST_RELEVANCE}"
        require(lambda some: (some >= 0) & (some <= _HIGHEST_RELEVANCE), label, rule)
    elif task.objective in ("absolute", "huber", "quantile"):  # Quantiles are found in float32.
        require(lambda some: np.abs(some) < 1e38, label, "Labels must be below 1e38 in size")
    if targets.offset is not None:
        rule = "Exposures must be above 0"
        require(lambda some: (some > 0) & (some < np.inf), np.exp(targets.offset), rule)
    if weight is not None:
        require(lambda some: (some >= 0) & (some < np.inf), weight, "Weights must be 0 or more")
        if not targets.cluster.count(np.count_nonzero(weight)):
            raise DataError("Every training row has a weight of zero.")
