"""Serves a stored model again: for a person, or because its version is gone or damaged."""

import tempfile
from pathlib import Path
from typing import Any

from tfx_boost.config.project import Project
from tfx_boost.errors import ModelError
from tfx_boost.registry.actor import Actor, current_actor
from tfx_boost.registry.announcements import announce
from tfx_boost.registry.entry_files import MODEL, part_of
from tfx_boost.registry.record import MEASURED, Record, RegistryState
from tfx_boost.registry.registry import Registry, open_registry
from tfx_boost.serving.layout import ROLLBACK_FILE


def back_to_serving(project: Project) -> list[str]:
    """Restores a serving version that is gone or damaged. Returns notes on what that took."""
    registry = open_registry(project)
    if not push_to_restore(registry):
        return []
    with registry.changing():
        record = restore(registry, current_actor(project))
    return [record.reason, *announce(project, record)] if record else []


def push_to_restore(registry: Registry) -> Record | None:
    """The push that should be served and is not, once a killed push has been cleared away.

    Every run begins here, since part of a version keeps a new server from loading the one before.
    """
    registry.settle_if_needed()
    state = registry.state()
    registry.mark_withdrawals(state)
    return _lost_push(registry, state)


def _lost_push(registry: Registry, state: RegistryState) -> Record | None:
    """None, too, if the registry no longer has its model."""
    if state.version is None:
        # A push with a damaged record may have been the rollback that withdrew the one before.
        push = None if state.has_damaged_push else state.last_push
    elif state.serving and registry.files(state.serving).served_condition() == "damaged":
        push = state.serving
    else:
        push = None
    return push if push and registry.files(push).has_intact_model() else None


def restore(registry: Registry, actor: Actor | None = None) -> Record | None:
    """Get back to serving. Returns the entry, if that took one. Call it within `changing()`."""
    state = registry.state()
    if (push := _lost_push(registry, state)) is None:
        return None
    fault = "damaged in" if state.version else "gone from"
    number, version = registry.next_entry()
    reason = (
        f"Version {push.version} was {fault} {registry.serving.path}, and is served again from "
        f"the registry as version {version}."
    )
    fields = push.model_dump(include={"key", "best", "promoted"})
    fields |= {
        "status": "restored",
        "reason": reason,
        "actor": actor,
        "continues_hold": state.is_held,
    }
    return serve_again(registry, push, number=number, version=version, **fields)


def serve_again(registry: Registry, push: Record, **fields: Any) -> Record:
    """Add a checked copy of an entry with a model, with these fields in its record."""
    record = Record(**fields, **push.model_dump(include={*MEASURED, "lineage"}))
    with tempfile.TemporaryDirectory() as scratch:
        damaged = registry.files(push).copy_to(Path(scratch))
        if of_model := [name for name in damaged if part_of(name) == MODEL]:
            name = f"Version {push.version}" if push.version else f"Entry {push.number}"
            raise ModelError(
                f"{name} cannot be served: "
                f"{registry.folder(push.number) / of_model[0]} is damaged or missing. Put the file "
                "back from a backup, or choose another from `tfx-boost history`."
            )
        if damaged:
            lost = registry.folder(push.number) / damaged[0]
            reason = f"{record.reason} {lost} is damaged or missing, and was not copied."
            record = record.model_copy(update={"reason": reason})
        if record.status == "rolled_back":
            Path(scratch, MODEL, ROLLBACK_FILE).write_text(record.reason, "utf-8")
        registry.add(record, Path(scratch))
    return record
