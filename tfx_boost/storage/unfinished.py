"""Tells which files are still being written."""

import fcntl
import signal
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import psutil


def unfinished_files(paths: Sequence[str], settle_seconds: float) -> set[str]:
    """Those that change within `settle_seconds` of their last change, or are open for writing."""
    before = {path: _stamp(path) for path in paths}
    newest = max((modified for modified, _ in before.values()), default=0) / 1e9
    time.sleep(min(max(newest + settle_seconds - time.time(), 0), settle_seconds))
    return {path for path in paths if _stamp(path) != before[path] or _has_writer(path)}


def _stamp(path: str) -> tuple[int, int]:
    status = Path(path).stat()
    return status.st_mtime_ns, status.st_size


def _has_writer(path: str) -> bool:
    """Linux refuses a read lease on a file that any process has open for writing."""
    if sys.platform != "linux":
        return False
    with Path(path).open("rb") as file:
        try:
            # A writer that arrives during the lease signals us, by default fatally.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return _has_local_leases(path)
        except OSError:  # Not our file, or a file system without leases.
            return False
    return False


def _has_local_leases(path: str) -> bool:
    """NFS and SMB also refuse a lease whenever their server has not delegated the file."""
    mounts = psutil.disk_partitions(all=True)
    holding = [mount for mount in mounts if Path(path).resolve().is_relative_to(mount.mountpoint)]
    nearest = max(holding, key=lambda mount: len(mount.mountpoint), default=None)
    return nearest is None or not nearest.fstype.startswith(("nfs", "cifs", "smb"))
