"""Child processes that integers are exchanged with, over a socket that only the two ends hold."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from multiprocessing.connection import Connection, wait

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import TfxBoostError

_LOG_TAIL = 1000


class WorkerError(TfxBoostError):
    """Another worker stopped, or never came."""


def send(connection: Connection, values: NDArray[np.int64]) -> None:
    connection.send_bytes(np.ascontiguousarray(values, np.int64).ravel().view(np.uint8).data)


def receive(connection: Connection) -> NDArray[np.int64]:
    return np.frombuffer(connection.recv_bytes(), np.int64)


def parent_connection() -> Connection:
    """In a `Child`, the other end of its socket."""
    return Connection(int(sys.argv[1]))


class Child:
    """Runs a module. The child finds its socket closed if this process dies, and then ends too."""

    def __init__(self, name: str, module: str, *arguments: int, environment: Mapping[str, str]):
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, *map(str, (theirs.fileno(), *arguments))],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
            )
        self._connection = Connection(ours.detach())

    def send(self, values: NDArray[np.int64]) -> None:
        try:
            send(self._connection, values)
        except OSError:
            raise self._failure() from None

    def receive(self) -> NDArray[np.int64]:
        try:
            return receive(self._connection)
        except (EOFError, OSError):
            raise self._failure() from None

    def answers_within(self, seconds: float) -> bool:
        return bool(wait([self._connection], seconds))

    def close(self, grace_seconds: float = 0) -> None:
        self._connection.close()
        try:
            self._process.wait(grace_seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._log.close()

    def _failure(self) -> WorkerError:
        code = self._process.wait()
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").strip()[-_LOG_TAIL:]
        return WorkerError(
            f"Training stopped, because {self._name} ended with code {code}. Run again to resume "
            f"from the last checkpoint. Its last words:\n{said or '(none)'}"
        )
