"""From a YAML file and `--set` overrides to a checked Config."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from tfx_boost.config.pipeline import Config, pipeline_name
from tfx_boost.errors import ConfigError

Model = TypeVar("Model", bound=BaseModel)


class _Loader(yaml.SafeLoader):
    """Keeps `no`, `on`, `007`, `12:30` and dates as text, and refuses a key given twice."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def check_printable(self, data: str) -> None:
        # Text copied from a web page has these, and YAML would take them as part of a word.
        if found := re.search(r"^ *([a-z0-9_]+:|-)?\xa0", data, re.MULTILINE):
            mark = yaml.Mark(self.name, 0, data.count("\n", 0, found.start()), 0, None, 0)
            problem = "a non-breaking space stands where a plain one is needed"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        super().check_printable(data)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"the key {key.value!r} is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": r"|~|null",
    "bool": r"true|True|false|False",
    "int": r"-?(0|[1-9]\d*)",
    "float": r"-?(0|[1-9]\d*)?(\.\d+([eE][-+]?\d+)?|(?<=\d)[eE][-+]?\d+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config file. The user's modules beside it become importable."""
    path = Path(path)
    try:
        settings = _parse(path.read_bytes(), str(path))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from error
    if not isinstance(settings, dict):
        raise ConfigError(
            f"{path} is not a config, which is YAML with `data: {{path: ...}}` and `label: ...`. "
            "To train on a table, use --data FILE --label COLUMN."
        )
    if settings.get("name") is None:
        settings["name"] = pipeline_name(path.stem)
    return build_config(settings, overrides, path.resolve().parent, origin=str(path))


def build_config(
    settings: dict[str, Any], overrides: Sequence[str], folder: Path, origin: str
) -> Config:
    """Apply `overrides` such as `trainer.n_trees=200` to `settings`, and check the result."""
    # A section whose lines are all commented out reads as null.
    settings = {key: value for key, value in settings.items() if value is not None}
    if isinstance(settings.get("data"), str):
        settings["data"] = {"path": settings["data"]}
    settings, typed = overridden(settings, overrides)
    settings.setdefault("output", f"runs/{settings.get('name')}")
    config = checked(Config, settings, origin, folder=folder, typed=typed)
    if config.import_paths and str(folder) not in sys.path:
        sys.path.append(str(folder))
    return config


def overridden(
    settings: dict[str, Any], overrides: Sequence[str]
) -> tuple[dict[str, Any], list[Any]]:
    """A copy of `settings` with the overrides applied, and the values that they gave."""
    changed = dict(settings)
    return changed, [_override(changed, override) for override in overrides]


def checked(model: type[Model], settings: dict[str, Any], origin: str, **context: Any) -> Model:
    """`settings` as a `model`, or an error with one line for each problem."""
    try:
        return model.model_validate(settings, context=context)
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem, settings) for problem in error.errors())
        raise ConfigError("\n".join(f"{origin}: {problem}" for problem in problems)) from None


def _parse(text: bytes | str, origin: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"{origin}{line}: not valid YAML: {error.problem}.") from None
    except yaml.YAMLError as error:
        raise ConfigError(f"{origin} is not UTF-8 text: {str(error).splitlines()[0]}.") from None


def _override(settings: dict[str, Any], override: str) -> Any:
    key, equals, text = override.partition("=")
    if not equals:
        raise ConfigError(f"--set {override}: write KEY=VALUE, as in trainer.n_trees=200.")
    *sections, name = key.strip().split(".")
    for section in sections:
        inner = settings.get(section) or {}
        if not isinstance(inner, dict):
            raise ConfigError(f"--set {override}: {section!r} is not a section.")
        settings[section] = dict(inner)
        settings = settings[section]
    # Anything but a list, a mapping or one word is taken as typed: a path may hold ": " or "#".
    is_yaml = re.fullmatch(r"""\[.*\]|\{.*\}|".*"|'.*'|[\w.~+-]*""", text)
    settings[name] = _parse(text, f"--set {override}") if is_yaml else text
    return settings[name]


def _describe(problem: ErrorDetails, settings: Any) -> str:
    # pydantic's path also names the branch of a union, which is no key of the user's.
    keys = []
    for key in problem["loc"]:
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
