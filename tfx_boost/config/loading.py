"""From a YAML file and `--set` overrides to a checked Config."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfx_boost.config.checking import checked, shortened
from tfx_boost.config.pipeline import Config, pipeline_name
from tfx_boost.config.revision import revision_of
from tfx_boost.config.yaml_reader import MAX_BYTES, MAX_DEPTH, parse_yaml
from tfx_boost.errors import ConfigError


def load_config(path: str | Path, overrides: Sequence[str] = ()) -> Config:
    """Read a config file. The user's modules beside it become importable."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            settings = parse_yaml(file.read(MAX_BYTES + 1), str(path))
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from error
    if not isinstance(settings, dict):
        raise ConfigError(
            f"{path} is not a config, which is YAML with `data: {{path: ...}}` and `label: ...`. "
            "To train on a table, use --data FILE --label COLUMN."
        )
    if settings.get("name") is None:
        settings["name"] = pipeline_name(path.stem)
    config = build_config(settings, overrides, path.resolve().parent, origin=str(path))
    if config.revision:
        raise ConfigError(f"{path}: `revision` is not a setting. It is read from git.")
    revision = revision_of(path)
    return config.model_copy(update={"revision": revision}) if revision else config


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


def _override(settings: dict[str, Any], override: str) -> Any:
    key, equals, text = override.partition("=")
    is_secret = override.lstrip().startswith("notify")
    origin = f"--set {'notify' if is_secret else shortened(override, 200)}"
    if not equals:
        raise ConfigError(f"{origin}: write KEY=VALUE, as in trainer.n_trees=200.")
    *sections, name = key.strip().split(".")
    if len(sections) >= MAX_DEPTH:
        raise ConfigError(f"{origin}: the key is deeper than the limit of {MAX_DEPTH} levels.")
    for section in sections:
        inner = settings.get(section) or {}
        if not isinstance(inner, dict):
            raise ConfigError(f"{origin}: {section!r} is not a section.")
        settings[section] = dict(inner)
        settings = settings[section]
    # Anything but a list, a mapping or one word is taken as typed: a path may hold ": " or "#".
    is_yaml = re.fullmatch(r"""\[.*\]|\{.*\}|".*"|'.*'|[\w.~+-]*""", text)
    settings[name] = parse_yaml(text, origin) if is_yaml else text
    return settings[name]
