"""A component's settings as TFX's execution properties, and back.

They travel as one JSON text, and each RuntimeParameter among them beside it, under its dotted path.
"""

import json
import os
from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np
from pydantic import BaseModel
from pydantic_core import to_json
from tfx.orchestration.data_types import RuntimeParameter

from tfx_boost.config.checking import checked
from tfx_boost.config.section import Section
from tfx_boost.errors import ConfigError

Settings = TypeVar("Settings", bound=Section)
Text: TypeAlias = str | RuntimeParameter
Given: TypeAlias = Settings | Mapping[str, Any] | RuntimeParameter
"""A section of the config: itself, a dictionary, or a parameter that holds it as JSON."""

_SETTINGS = "settings"
_RUNTIME = "runtime."


def to_properties(model: type[BaseModel], given: dict[str, Any], origin: str) -> dict[str, Any]:
    """Checks the settings now, unless some are known only in a run."""
    properties: dict[str, Any] = {}

    def fixed(value: Any, path: str) -> Any:
        """As JSON, with null where a parameter stands."""
        if isinstance(value, RuntimeParameter):
            properties[path] = value
            return None
        if isinstance(value, Mapping):
            return {key: fixed(it, f"{path}.{key}") for key, it in value.items()}
        if isinstance(value, list | tuple):
            return [fixed(it, f"{path}.{index}") for index, it in enumerate(value)]
        if isinstance(value, np.generic):
            return value.item()
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    settings = {key: fixed(it, _RUNTIME + key) for key, it in given.items() if it is not None}
    if not properties:
        return {_SETTINGS: _as_set(checked(model, settings, origin))}
    sections = {key: json.loads(_as_set(value)) for key, value in settings.items()}
    return properties | {_SETTINGS: json.dumps(sections)}


def from_properties(model: type[Settings], properties: Mapping[str, Any], origin: str) -> Settings:
    settings = json.loads(properties[_SETTINGS])
    for path, value in properties.items():
        if path.startswith(_RUNTIME):
            *sections, name = path.removeprefix(_RUNTIME).split(".")
            inner = settings
            for section in sections:
                inner = inner[_key(inner, section)]
            kind = None if sections else model.model_fields[name].annotation
            is_section = isinstance(kind, type) and issubclass(kind, BaseModel)
            inner[_key(inner, name)] = _parsed(value, name, origin) if is_section else value
    return checked(model, settings, origin)


def _key(within: list | dict, name: str) -> Any:
    return int(name) if isinstance(within, list) else name


def _as_set(value: Any) -> str:
    """Only what was set: a section may tell a default from the same value given on purpose."""
    if isinstance(value, BaseModel):
        return value.model_dump_json(exclude_unset=True)
    return to_json(value).decode()


def _parsed(text: str, name: str, origin: str) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError):
        raise ConfigError(f"{origin}: the parameter for `{name}` is not JSON: {text!r}") from None
