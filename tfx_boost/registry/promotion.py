"""Serves a staged model. It takes the path of a push, and so has a push's guarantees."""

from dataclasses import dataclass

from tfx_boost.errors import ModelError
from tfx_boost.registry.actor import Actor
from tfx_boost.registry.client_changes import changes_for_clients
from tfx_boost.registry.record import Record, RegistryState
from tfx_boost.registry.recovery import serve_again
from tfx_boost.registry.registry import Damaged, Registry


@dataclass(frozen=True)
class Promotion:
    record: Record
    is_new: bool
    """False if the entry had been promoted and is still being served."""


def promote(
    registry: Registry,
    entry: int,
    actor: Actor | None = None,
    comment: str | None = None,
    keep_versions: int | None = None,
) -> Promotion:
    with registry.changing():
        state = registry.state()
        if state.serving and state.serving.promoted == entry:
            return Promotion(state.serving, is_new=False)
        staged = next((it for it in state.staged if it.number == entry), None)
        if staged is None:
            raise ModelError(_why_not(registry, state, entry))

        number, version = registry.next_entry()
        sentences = [f"Entry {entry} is served as version {version}."]
        sentences += changes_for_clients(registry, staged)
        if others := [it.number for it in state.staged if it is not staged]:
            sentences.append(f"Also staged, and now out of date: {_entries(others)}.")
        record = serve_again(
            registry,
            staged,
            number=number,
            status="promoted",
            reason=" ".join(sentences),
            version=version,
            promoted=entry,
            best=number if staged.best == entry else staged.best,
            key=staged.key,
            actor=actor,
            comment=comment,
        )
        if keep_versions:
            registry.prune(keep_versions)
        return Promotion(record, is_new=True)


def _why_not(registry: Registry, state: RegistryState, entry: int) -> str:
    found = next((it for it in registry.entries() if it.number == entry), None)
    if isinstance(found, Damaged):
        return found.message
    waiting = [it.number for it in state.staged]
    choice = f"You can promote {_entries(waiting)}." if waiting else "No entry is waiting."
    if found is None:
        return f"The registry has no entry {entry}. {choice}"
    if found.status != "staged":
        return f"Entry {entry} is {found.status}, not staged. {choice}"
    if earlier := next((it for it in registry.newest_first() if it.promoted == entry), None):
        return (
            f"Entry {entry} was served as version {earlier.version}, which has been replaced. "
            f"`tfx-boost rollback` serves that version again."
        )
    if not registry.has_model(found):
        return f"The model of entry {entry} is gone, as under `retraining.keep_versions`. {choice}"
    if state.version is None:
        return (
            f"{registry.serving.path} holds no version, but did when entry {entry} was staged. "
            "Promote where that folder is mounted. If it is lost, a run restores it."
        )
    if state.is_held:
        choice = "Pushes are held since the rollback: `tfx-boost accept`, and run again."
    elif not waiting:
        choice = "Run again, to compare a model with that one."
    return (
        f"The serving version has changed since entry {entry} was staged, and is now "
        f"{state.version}. {choice}"
    )


def _entries(numbers: list[int]) -> str:
    more = f" and {len(numbers) - 5} earlier" if len(numbers) > 5 else ""
    return f"{'entries' if numbers[1:] else 'entry'} {', '.join(map(str, numbers[:5]))}{more}"
