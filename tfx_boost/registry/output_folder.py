"""Lets an output folder stand in for its config. Each run leaves a note there of what it needs."""

import contextlib
import json
import posixpath
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from upath import UPath

from tfx_boost.config.checking import checked
from tfx_boost.config.loading import load_config, overridden
from tfx_boost.config.pipeline import Config, pipeline_name
from tfx_boost.config.project import Project
from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError
from tfx_boost.registry.registry import Registry
from tfx_boost.storage.atomic import read_if_there, write_whole
from tfx_boost.storage.location import locate

_NOTES = ".tfx-boost"
_PLACES = ("registry", "serving")


def own_folders(config: Config) -> list[str]:
    """Where runs write. Files there are never data, even if the data's folder holds them."""
    return [config.output, config.registry_folder, config.serving_folder]


def leave_note(config: Config) -> None:
    """Places within the folder are relative to it, so that it can be moved or mounted elsewhere."""
    settings = config.project.model_dump(exclude={"revision"})
    settings |= {it: settings[it].removeprefix(f"{config.output.rstrip('/')}/") for it in _PLACES}
    content = json.dumps(settings, indent=1).encode()
    # With both places elsewhere, a run may have no access to the folder, and needs none.
    with contextlib.suppress(Exception):
        path = locate(config.output) / _NOTES / f"{config.name}.json"
        if read_if_there(path) != content:
            write_whole(path, content)


def load_project(location: str, overrides: Sequence[str] = ()) -> Project:
    """From a config file or an output folder."""
    if not is_remote(location) and not Path(location).is_dir():
        return load_config(location, overrides).project
    folder = locate(location if is_remote(location) else str(Path(location).absolute()))
    given, typed = overridden({}, overrides)
    notes = [_read_note(path, folder) for path in sorted((folder / _NOTES).glob("*.json"))]
    settings = _choose(notes, given, folder) if notes else _usual_layout(folder, given)
    return checked(Project, settings | given, str(folder), typed=typed)


def _read_note(path: UPath, folder: UPath) -> dict[str, Any]:
    try:
        note = json.loads(path.read_bytes())
        for key in _PLACES:
            if not is_remote(note[key]):
                note[key] = posixpath.join(str(folder), note[key])
        return Project(**note).model_dump(exclude={"revision"})
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ConfigError(
            f"{path} is damaged. Give the config in place of the folder. A run writes it again."
        ) from None


def _choose(notes: list[dict[str, Any]], given: dict[str, Any], folder: UPath) -> dict[str, Any]:
    """Pipelines may share a folder, and a renamed one has left two notes."""
    first, *others = [note for note in notes if note["name"] == given.get("name")] or notes
    if any(other | {"name": first["name"]} != first for other in others):
        names = ", ".join(note["name"] for note in notes)
        raise ConfigError(
            f"Several pipelines have run in {folder}: {names}. Give a config, or choose one with "
            "--set name=NAME."
        )
    return first


def _usual_layout(folder: UPath, given: dict[str, Any]) -> dict[str, Any]:
    """For a folder without a note, as those of 0.2.0 are."""
    places = {key: str(folder / key) for key in _PLACES}
    registry = Registry(*(str(given.get(key, places[key])) for key in _PLACES))
    if not registry.folder(0).parent.exists():
        raise ConfigError(f"{folder} is not the output folder of a run. Give one, or a config.")
    state = registry.state()
    if "serving" not in given and state.last_push and not state.serving:
        raise ConfigError(
            f"{folder} does not say where its versions are served. Give the config, or "
            "--set serving=FOLDER."
        )
    return {"name": pipeline_name(folder.name), **places}
