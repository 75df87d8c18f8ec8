"""Lets one process at a time change a registry, and outlives a holder that was killed."""

import contextlib
import fcntl
import itertools
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from upath import UPath

from tfx_boost.config.section import is_remote

LEASE_SECONDS = 30.0
_RELEASED = b"released"


@contextlib.contextmanager
def locked(folder: UPath) -> Iterator[None]:
    if is_remote(str(folder)):
        with _lease(folder / "leases"):
            yield
    else:
        folder.mkdir(parents=True, exist_ok=True)
        # For appending, so that a file of that name which is not ours keeps its content.
        with Path(str(folder), "lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield


@contextlib.contextmanager
def _lease(folder: UPath) -> Iterator[None]:
    """Object stores have no locks, but they can create an object only if it is absent.

    The highest-numbered lease holds the lock. Its holder keeps rewriting it, and the next number
    may be taken once it is released or has stood still for `LEASE_SECONDS`.
    """
    lease = _acquire(folder)
    done = threading.Event()

    def renew() -> None:
        for beat in itertools.count(1):
            if done.wait(LEASE_SECONDS / 6):
                return
            lease.write_bytes(str(beat).encode())

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        done.set()
        renewer.join()
        lease.write_bytes(_RELEASED)


def _acquire(folder: UPath) -> UPath:
    last_seen, unchanged_since = None, time.monotonic()
    while True:
        with contextlib.suppress(FileExistsError, FileNotFoundError):  # Another was quicker.
            number = max(_leases(folder), default=0)
            # In one request: a file object makes two, between which a renewal may land.
            content = folder.fs.cat_file((folder / str(number)).path) if number else _RELEASED
            if (number, content) != last_seen:
                last_seen, unchanged_since = (number, content), time.monotonic()
            if content == _RELEASED or time.monotonic() - unchanged_since > LEASE_SECONDS:
                lease = folder / str(number + 1)
                lease.fs.pipe_file(lease.path, b"0", mode="create")
                *older, highest = _leases(folder)
                if highest == number + 1:
                    for old in older:
                        (folder / str(old)).unlink(missing_ok=True)
                    return lease
        time.sleep(LEASE_SECONDS / 100)


def _leases(folder: UPath) -> list[int]:
    """Their numbers. Anything else in the folder is someone else's."""
    found = folder.fs.ls(folder.path, detail=True) if folder.exists() else []
    small = (it for it in found if it["type"] == "file" and it["size"] <= len(_RELEASED))
    names = (it["name"].rpartition("/")[2] for it in small)
    return sorted(int(name) for name in names if name.isdecimal())
