"""Turns the estimators' parameters and per-row arguments into what the engine takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pydantic import ValidationError
from sklearn.utils import column_or_1d

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.task import Task


def as_settings(
    parameters: Mapping[str, Any], names: list[str], classes: Sequence[Any]
) -> TrainerSettings:
    """Class weights come out keyed by the class's number. A loss function is left out."""
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in parameters.items()
        if name in TrainerSettings.model_fields and value is not None and not callable(value)
    }
    if "monotone" in given:
        given["monotone"] = _by_name(given["monotone"], names)
    if isinstance(given.get("class_weight"), Mapping):
        given["class_weight"] = _by_class_number(given["class_weight"], list(classes))
    try:
        return TrainerSettings(**given)
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{name}={given[str(name)]!r}: " for name in first["loc"][:1])
        raise ConfigError(where + first["msg"].removeprefix("Value error, ")) from None


def as_vector(values: Any, name: str) -> np.ndarray:
    if values is None:
        raise DataError(f"fit requires {name} to be passed, but the target {name} is None.")
    return column_or_1d(np.asarray(values), warn=True)


def as_numbers(values: Any, name: str) -> NDArray[np.float64]:
    """With NaN for whatever pandas takes as missing."""
    vector = as_vector(values, name)
    if vector.dtype == object:
        vector = np.where(pd.isna(vector), np.nan, vector)
    try:
        return vector.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}.") from None


def as_weights(sample_weight: ArrayLike | None, y: np.ndarray) -> NDArray[np.float64] | None:
    if sample_weight is None:
        return None
    if (shape := np.asarray(sample_weight).shape) != y.shape:
        raise DataError(f"sample_weight has the shape {shape}, but y has {y.shape}.")
    return as_numbers(sample_weight, "sample_weight")


def as_groups(group: ArrayLike | None) -> NDArray[np.intp] | None:
    return None if group is None else pd.factorize(as_vector(group, "group"))[0]


def as_offset(exposure: ArrayLike | None, task: Task) -> NDArray[np.float64] | None:
    if exposure is None:
        return None
    if task.link != "log":
        raise ConfigError(
            "exposure is for 'poisson', 'tweedie', 'gamma' and 'log_squared', "
            f"not {task.objective!r}."
        )
    exposure = as_numbers(exposure, "exposure")
    if not (is_valid := (exposure > 0) & (exposure < np.inf)).all():
        raise DataError(f"Exposures must be above 0, but one is {exposure[~is_valid][0]}.")
    return np.log(exposure)


def _by_name(monotone: Mapping[Any, int] | Sequence[int], names: list[str]) -> dict[str, int]:
    """From a direction for each column, or a mapping from columns' names or numbers."""
    if not isinstance(monotone, Mapping):
        if len(monotone) != len(names):
            raise ConfigError(f"monotone has {len(monotone)} entries for {len(names)} columns.")
        monotone = dict(enumerate(np.asarray(monotone).tolist()))
    name_of: dict[Any, str] = dict(enumerate(names))
    return {str(name_of.get(column, column)): direction for column, direction in monotone.items()}


def _by_class_number(class_weight: Mapping[Any, float], classes: list[Any]) -> dict[str, float]:
    for label in class_weight:
        if label not in classes:
            raise ConfigError(f"class_weight names {label!r}, but the classes are {classes}.")
    return {str(classes.index(label)): weight for label, weight in class_weight.items()}
