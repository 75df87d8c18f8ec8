"""Lets one process at a time change a registry, and outlives a holder that was killed."""

import contextlib
import fcntl
import itertools
import random
import time
import uuid
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.storage.renewal import renewing

LEASE_SECONDS = 30.0
# Up to 0.2.0 a holder left its claim behind, with this in it. A live claim is shorter.
_RELEASED_SIZE = len(b"released")
_KEEP = ".keep"

_held: ContextVar[tuple["_Lease", ...]] = ContextVar("leases", default=())


class LeaseLostError(OSError):
    """Another process may hold the lock by now."""


@contextlib.contextmanager
def locked(folder: UPath) -> Iterator[None]:
    """Within it, write through `storage.atomic`, which stops once the lock may be another's."""
    if is_remote(str(folder)):
        with _acquire(folder / "leases").kept():
            yield
    else:
        folder.mkdir(parents=True, exist_ok=True)
        # For appending, so that a file of that name which is not ours keeps its content.
        with Path(str(folder), "lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


def check_leases() -> None:
    """Raises if this thread has lost a lock that it took."""
    for lease in _held.get():
        if not lease.is_valid():
            raise LeaseLostError(
                f"The lock in {lease.claim.parent} could not be renewed in time, so nothing more "
                "was written. The store was out of reach, or this process was paused. Try again."
            )


class _Lease:
    """A claim that its holder keeps rewriting. Others remove it after `LEASE_SECONDS` at rest."""

    def __init__(self, folder: UPath) -> None:
        self.claim = folder / str(uuid.uuid4().int)
        self._renewed = _clocks()
        self._is_lost = False

    def is_valid(self) -> bool:
        """It ends early, so that a write which has begun can land before another's turn."""
        age = max(now - then for now, then in zip(_clocks(), self._renewed, strict=True))
        if age > LEASE_SECONDS * 2 / 3:
            self._is_lost = True
        return not self._is_lost

    def write(self, beat: int) -> None:
        began = _clocks()
        self.claim.fs.pipe_file(self.claim.path, str(beat).encode())
        # A late write may have brought back a claim that another had removed.
        if self.is_valid():
            self._renewed = began

    def withdraw(self) -> None:
        with contextlib.suppress(Exception):  # It then runs out.
            self.claim.fs.rm_file(self.claim.path)

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        beats = itertools.count(1)

        def renew() -> None:
            if self.is_valid():
                self.write(next(beats))

        token = _held.set((*_held.get(), self))
        try:
            with renewing(renew, LEASE_SECONDS / 15):
                yield
        finally:
            _held.reset(token)
            self.withdraw()


def _clocks() -> tuple[float, float]:
    """The first stands still while the machine sleeps, and the second can be set back."""
    return time.monotonic(), time.time()


def _acquire(folder: UPath) -> _Lease:
    """Write a claim, list the claims, and go on only if alone.

    Of two that try at once, the later to list sees the other. That takes only consistent listing,
    whereas "create if absent" lets both in on some stores.
    """
    first_seen: dict[str, float] = {}
    while True:
        if not _has_live_claims(folder, first_seen):
            lease = _Lease(folder)
            try:
                lease.write(0)
                if list(_claims(folder)) == [lease.claim.name] and lease.is_valid():
                    return lease
            except BaseException:
                lease.withdraw()
                raise
            lease.withdraw()
        # Not the shared generator, which other processes may have seeded alike.
        time.sleep(random.SystemRandom().uniform(0, LEASE_SECONDS / 50))


def _has_live_claims(folder: UPath, first_seen: dict[str, float]) -> bool:
    """Removes the others. Only our own clock is used, so machines need not agree on the time."""
    asked, has_live = time.monotonic(), False
    for name, details in _claims(folder).items():
        at_rest = asked - first_seen.setdefault(repr(details), time.monotonic())
        if details["size"] == _RELEASED_SIZE or at_rest > LEASE_SECONDS:
            with contextlib.suppress(FileNotFoundError):
                folder.fs.rm_file((folder / name).path)
        else:
            has_live = True
    return has_live


def _claims(folder: UPath) -> dict[str, dict[str, Any]]:
    """By name, with a checksum among the details. Anything else in the folder is someone else's."""
    found = []
    with contextlib.suppress(FileNotFoundError):
        found = folder.fs.ls(folder.path, detail=True)
    small = (it for it in found if it["type"] == "file" and it["size"] <= _RELEASED_SIZE)
    files = {it["name"].rpartition("/")[2]: it for it in small}
    if _KEEP not in files:
        # SeaweedFS sweeps empty folders away in the background, and a claim must not go with one.
        folder.fs.pipe_file((folder / _KEEP).path, b"keep")
    return {name: details for name, details in files.items() if name.isdecimal()}
