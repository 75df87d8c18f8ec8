"""Pushes to a serving folder that has no registry, and so keeps the lock and the count itself."""

from pathlib import Path

from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.storage.atomic import files_below, read_if_there, write_whole
from tfx_boost.storage.lock import locked

_OURS = ".pusher"


def push(serving: ServingFolder, model: Path, *, unless_served: bool = False) -> int:
    """Returns the version that serves the model."""
    with locked(serving.path / _OURS):
        serving.settle()
        if unless_served and (version := serving.newest()) and _is_served(model, serving, version):
            return version
        # A server does not try a number again, though its folder was removed meanwhile.
        count = serving.path / _OURS / "last-version"
        last = (read_if_there(count) or b"").strip()
        version = max(serving.next_version(), int(last) + 1 if last.isdigit() else 1)
        write_whole(count, str(version).encode())
        serving.publish(model, version)
        return version


def settle_if_needed(serving: ServingFolder) -> None:
    if not serving.is_settled():
        with locked(serving.path / _OURS):
            serving.settle()


def _is_served(model: Path, serving: ServingFolder, version: int) -> bool:
    names = files_below(model)
    return all(read_if_there(model / it) == read_if_there(serving[version] / it) for it in names)
