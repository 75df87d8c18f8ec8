"""Checks settings against their model, and words each problem for the user."""

from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tfx_boost.config.features import KINDS
from tfx_boost.errors import ConfigError

Model = TypeVar("Model", bound=BaseModel)

_MOST_PROBLEMS = 10
_LONGEST_PROBLEM = 1000


def checked(model: type[Model], settings: dict[str, Any], origin: str, **context: Any) -> Model:
    """`settings` as a `model`, or an error with one line for each problem."""
    try:
        return model.model_validate(settings, context=context)
    except ValidationError as error:
        found = error.errors()
        problems = list(dict.fromkeys(_describe(it, settings) for it in found[:_MOST_PROBLEMS]))
        if len(found) > _MOST_PROBLEMS:
            problems.append("There are more problems.")
        lines = (f"{origin}: {shortened(problem, _LONGEST_PROBLEM)}" for problem in problems)
        raise ConfigError("\n".join(lines)) from None


def shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}..."


def _describe(problem: ErrorDetails, settings: Any) -> str:
    # pydantic's path also names the branch of a union, which is no key of the user's.
    keys: list[str] = []
    path = problem["loc"]
    for index, key in enumerate(path):
        if key in KINDS and path[index - 2 : index - 1] == ("columns",):
            continue
        if isinstance(settings, list) and isinstance(key, int):
            keys.append(f"[{key}]")
            settings = settings[key]
        elif isinstance(settings, dict) and (key in settings or problem["type"] == "missing"):
            keys.append(f".{key}")
            settings = settings.get(key, settings)
    where = "".join(keys).lstrip(".")
    if problem["type"] == "missing":
        return f"`{where}` is required."
    if problem["type"] == "value_error":
        message = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "model_type":
        message = f"should be a section of `key: value` lines, not {problem['input']!r}"
    else:
        message = f"{problem['msg'].removeprefix('Input ')}, not {problem['input']!r}"
    message += "" if message.endswith((".", "?")) else "."
    return f"`{where}`: {message}" if where else message
