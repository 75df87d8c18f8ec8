"""What earlier runs left, copied to one folder, so that no later step needs the registry."""

import json
import shutil
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from tfx_boost.config.data import ORIGIN
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import Section
from tfx_boost.config.trainer import OF_THE_MACHINE
from tfx_boost.config.validation import read_schema_file
from tfx_boost.errors import DataError
from tfx_boost.examples.spans import DeltaVersion, Selection, select_files
from tfx_boost.registry.entry_files import part_of
from tfx_boost.registry.file_checks import first_malformed
from tfx_boost.registry.output_folder import leave_note, own_folders
from tfx_boost.registry.record import Record, RegistryState
from tfx_boost.registry.recovery import back_to_serving
from tfx_boost.registry.registry import MODEL, STATISTICS, Registry, open_registry
from tfx_boost.registry.user_code import source_files
from tfx_boost.serving.digests import sha256
from tfx_boost.serving.layout import CARD_FILE
from tfx_boost.storage.atomic import copy_folder
from tfx_boost.storage.location import locate
from tfx_boost.storage.partitions import partition_of, root_of

_START_FILE = "start.json"
_NO_BEARING_ON_THE_MODEL: dict[str, Any] = {
    **dict.fromkeys(("name", "output", "serving", "registry", "schedule", "kubeflow"), True),
    **dict.fromkeys(("push", "notify", "revision", "monitor"), True),
    "data": ORIGIN,
    "validation": {"schema_path"},
    "trainer": OF_THE_MACHINE,
    "retraining": {"settle_seconds", "keep_versions", "keep_artifacts"},
    "beam_args": True,
}


class RunStart(BaseModel, frozen=True):
    """Where things stand as a run begins."""

    state: RegistryState
    selection: Selection
    setup: str
    """A hash of the settings, the code and the files' partitions."""
    is_served_intact: bool
    staged: Record | None = None
    """With `push: manual`, the newest entry that waits, if its model is intact."""
    waiting: str | None = None
    """Why the run must wait for another time."""
    damage: str | None = None
    """Why the gates lack some of their baseline, so that a push needs an acceptance."""
    notes: list[str] = []
    run_id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    """By this a Pusher that is run again finds the entry that it has made."""

    @property
    def key(self) -> str:
        files = self.selection.files, self.selection.eval_files
        return digest([self.setup, *(list(side.values()) for side in files)])

    @property
    def nothing_new(self) -> str | None:
        """Why the run need not go on."""
        if self.waiting:
            return self.waiting
        if self.is_served_intact and self.state.has_seen(self.key):
            return "The data, settings and code are those of the last push."
        if self.staged and self.staged.key == self.key:
            return (
                f"The data, settings and code are those of the staged entry {self.staged.number}."
            )
        return None

    def having_read(self, digests: Mapping[str, str]) -> "RunStart":
        """With the digests that only reading a query or a Delta table gives."""
        return self.model_copy(update={"selection": self.selection.with_digests(digests)})


def start_run(config: Config) -> RunStart:
    """Choose the files and see whether anything changed. It imports no heavy library."""
    leave_note(config)
    registry = open_registry(config.project)
    state = registry.state()
    staged = staged_to_wait_for(config, registry, state)
    selection = select_files(config.data, config.retraining, own_folders(config))
    lineage = state.serving.lineage if state.serving else {}
    trained_on = lineage.get("files", {})
    waiting = None
    if selection.unfinished and (not selection.files or trained_on.keys() & selection.unfinished):
        # Going on would train on less than the serving model had.
        waiting = f"{selection.unfinished[0]} is still being written."
        if state.version is None:
            raise DataError(f"{waiting} Run again when it is whole.")
    unchanged = {
        path: earlier.lineage["files"][path]
        for earlier in filter(None, (state.serving, staged))
        for path, version in (earlier.lineage.get("delta") or {}).items()
        if DeltaVersion(**version) == selection.delta.get(path)
    }
    if served := registry.files(state.serving) if state.serving else None:
        served.mend_model()  # While the other copy is whole, even if the run goes no further.
    return RunStart(
        state=state,
        selection=selection.with_digests(unchanged),
        setup=_setup(config, selection),
        is_served_intact=bool(served and served.served_condition() == "intact"),
        staged=staged,
        waiting=waiting,
        notes=state.damaged,
    )


def staged_to_wait_for(config: Config, registry: Registry, state: RegistryState) -> Record | None:
    """Back on `push: auto`, a run does not wait for anyone."""
    newest = state.staged[0] if state.staged and config.push == "manual" else None
    return newest if newest and registry.files(newest).has_intact_model() else None


def _setup(config: Config, selection: Selection) -> str:
    root = root_of(config.data.origin)
    return digest(
        [
            config.model_dump(mode="json", exclude=_NO_BEARING_ON_THE_MODEL),
            [partition_of(file, root) for file in selection.files],
            code_digests(config),
        ]
    )


def digest(parts: Any) -> str:
    return sha256(json.dumps(parts).encode())


def code_digests(settings: Section) -> list[str]:
    """Of this package, and of the user's modules and schema that `settings` name."""
    package = Path(__file__).parents[1]
    files = [*sorted(package.rglob("*.py")), *source_files(settings.import_paths)]
    contents = [path.read_bytes() for path in files]
    if (validation := getattr(settings, "validation", None)) and validation.schema_path:
        contents.append(read_schema_file(locate(validation.schema_path)))
    return [sha256(content) for content in contents]


def write_baseline(config: Config, folder: Path) -> RunStart:
    """First gets back to serving, if the serving version is gone or damaged."""
    registry, notes = open_registry(config.project), back_to_serving(config.project)
    start = start_run(config)
    damage = None if start.nothing_new else _copy_baseline(registry, start.state, folder, notes)
    start = start.model_copy(update={"damage": damage, "notes": [*notes, *start.notes]})
    (folder / _START_FILE).write_text(start.model_dump_json(), encoding="utf-8")
    return start


def _copy_baseline(
    registry: Registry, state: RegistryState, folder: Path, notes: list[str]
) -> str | None:
    """Copies what is intact. Returns the damage that weakens a gate, and notes any other."""
    damage = None
    if push := (state.last_push if state.version is None else state.serving):
        damage = _copy_entry(registry, push, folder / "serving", notes)
        if state.serving and registry.files(push).served_condition() == "foreign":
            damage = f"{registry.serving[state.version or 0]} is not the model that was pushed."
        if push.best and push.best != push.number:
            best = next((it for it in registry.newest_first() if it.number == push.best), None)
            if best is None or registry.files(best).copy_to(folder / "best", only=MODEL):
                notes.append(
                    f"The last clearly better model, in {registry.folder(push.best)}, is damaged "
                    "and was not compared with. The next model to be pushed takes its place."
                )
    elif state.version is not None:
        damage = _copy_unrecorded(registry, state.version, folder / "serving" / MODEL, notes)
    if state.has_damaged_push and state.serving is None:
        damage = damage or "The record of the last push is damaged."
    return damage


def _copy_entry(registry: Registry, push: Record, target: Path, notes: list[str]) -> str | None:
    source = registry.folder(push.number)
    damaged = {part_of(name): name for name in registry.files(push).copy_to(target)}
    notes += [
        f"{source / name} is damaged or missing, and this run does without it."
        for part, name in damaged.items()
        if part not in (MODEL, STATISTICS)
    ]
    for part in (MODEL, STATISTICS):
        if not (target / part).exists():
            return f"{source / damaged.get(part, part)} is damaged or missing."
    return None


def _copy_unrecorded(
    registry: Registry, version: int, target: Path, notes: list[str]
) -> str | None:
    source = registry.serving[version]
    copy_folder(source, target)
    if not (target / CARD_FILE).exists():
        return None
    if name := first_malformed(target):
        shutil.rmtree(target)
        return f"{source / name} is damaged or missing."
    notes.append(
        f"The registry has no record of version {version}, so the data was not compared with that "
        "model's."
    )
    return None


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
    def models(self) -> dict[str, Path]:
        models = {name: self.path / name / MODEL for name in ("serving", "best")}
        return {name: model for name, model in models.items() if (model / CARD_FILE).exists()}
