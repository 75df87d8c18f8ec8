"""What earlier runs left, copied to one folder, so that no later step needs the registry."""

import hashlib
import importlib.util
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

import tfx_boost
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import Section
from tfx_boost.config.trainer import OF_THE_MACHINE
from tfx_boost.errors import DataError
from tfx_boost.examples.spans import Selection, select_files
from tfx_boost.registry.record import RegistryState
from tfx_boost.registry.registry import MODEL, Registry
from tfx_boost.serving.layout import CARD_FILE
from tfx_boost.storage.atomic import copy_folder
from tfx_boost.storage.location import locate

_START_FILE = "start.json"
_NO_BEARING_ON_THE_MODEL: dict[str, Any] = {
    **dict.fromkeys(("name", "output", "serving", "registry", "schedule", "kubeflow"), True),
    "data": {"path", "eval_path"},
    "validation": {"schema_path"},
    "trainer": OF_THE_MACHINE,
    "retraining": {"settle_seconds", "keep_versions", "keep_artifacts"},
    "beam_args": True,
}


class RunStart(BaseModel, frozen=True):
    """Where things stand as a run begins."""

    state: RegistryState
    selection: Selection
    key: str
    nothing_new: str | None
    """Why the run need not go on."""


def open_registry(config: Config) -> Registry:
    return Registry(config.registry_folder, config.serving_folder)


def start_run(config: Config) -> RunStart:
    """Choose the files and see whether anything changed. It imports no heavy library."""
    state = open_registry(config).state()
    own_folders = [config.output, config.registry_folder, config.serving_folder]
    selection = select_files(config.data, config.retraining, own_folders)
    key = _run_key(config, selection)

    trained_on = state.serving.lineage.get("files", {}) if state.serving else {}
    nothing_new = None
    if selection.unfinished and (not selection.files or trained_on.keys() & selection.unfinished):
        # Going on would train on less than the serving model had.
        nothing_new = f"{selection.unfinished[0]} is still being written."
        if state.version is None:
            raise DataError(f"{nothing_new} Run again when it is whole.")
    elif state.has_seen(key):
        nothing_new = "The data, settings and code are those of the last push."
    return RunStart(state=state, selection=selection, key=key, nothing_new=nothing_new)


def _run_key(config: Config, selection: Selection) -> str:
    parts = [
        config.model_dump(mode="json", exclude=_NO_BEARING_ON_THE_MODEL),
        list(selection.files.values()),
        list(selection.eval_files.values()),
        code_digests(config),
    ]
    return digest(parts)


def digest(parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def code_digests(settings: Section) -> list[str]:
    """Of this package, and of the user's modules and schema that `settings` name."""
    package = Path(tfx_boost.__file__).parent
    files: list[Any] = [*sorted(package.rglob("*.py")), *map(_source_of, settings.import_paths)]
    if (validation := getattr(settings, "validation", None)) and validation.schema_path:
        files.append(locate(validation.schema_path))
    return [hashlib.sha256(p.read_bytes()).hexdigest() for p in files if p and p.exists()]


def _source_of(import_path: str) -> Path | None:
    """The file of the module that holds a function, found without running any of it."""
    names = import_path.replace(":", ".").split(".")[:-1]
    spec = importlib.util.find_spec(names[0])
    if spec is None or not spec.submodule_search_locations:
        return Path(spec.origin) if spec and spec.origin else None
    stem = Path(next(iter(spec.submodule_search_locations)), *names[1:])
    return stem / "__init__.py" if stem.is_dir() else stem.with_suffix(".py")


def write_baseline(config: Config, folder: Path) -> RunStart:
    start = start_run(config)
    (folder / _START_FILE).write_text(start.model_dump_json(), encoding="utf-8")
    registry, state = open_registry(config), start.state
    if start.nothing_new or state.version is None:
        return start
    if state.serving:
        copy_folder(registry.folder(state.serving.number), folder / "serving")
        if state.serving.best and state.serving.best != state.serving.number:
            copy_folder(registry.folder(state.serving.best) / MODEL, folder / "best" / MODEL)
    else:
        copy_folder(registry.serving[state.version], folder / "serving" / MODEL)
    return start


@dataclass(frozen=True)
class BaselineFolder:
    """A folder that `write_baseline` wrote."""

    path: Path

    @cached_property
    def start(self) -> RunStart:
        return RunStart.model_validate_json((self.path / _START_FILE).read_bytes())

    def serving(self, part: str) -> Path | None:
        """A part of the serving version's entry, such as its `SCHEMA`, if it has one."""
        path = self.path / "serving" / part
        return path if path.exists() else None

    @property
    def rivals(self) -> dict[str, Path]:
        models = {name: self.path / name / MODEL for name in ("serving", "best")}
        return {name: model for name, model in models.items() if (model / CARD_FILE).exists()}
