"""Child processes that are spoken to over a socket that only the two ends hold."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import DeviceError, TfxBoostError

_LOG_TAIL = 1500


class WorkerError(TfxBoostError):
    """Another worker stopped, or never came."""


def is_lasting(error: BaseException) -> bool:
    """Whether another attempt is sure to meet it too."""
    return isinstance(error, TfxBoostError) and not isinstance(error, WorkerError | DeviceError)


def send(connection: Connection, values: NDArray[np.int64]) -> None:
    connection.send_bytes(np.ascontiguousarray(values, np.int64).ravel().view(np.uint8).data)


def receive(connection: Connection) -> NDArray[np.int64]:
    return np.frombuffer(connection.recv_bytes(), np.int64)


def parent_connection() -> Connection:
    """In a `Child`, the other end of its socket."""
    return Connection(int(sys.argv[1]))


class Child:
    """Runs a module. The child finds its socket closed if this process dies, and then ends too."""

    def __init__(
        self,
        name: str,
        module: str,
        *arguments: int,
        environment: Mapping[str, str],
        cwd: Path | None = None,
        is_detached: bool = False,
    ):
        """A child that `is_detached` gets none of the terminal's signals, such as Ctrl-C."""
        search_path = os.pathsep.join(str(Path(it).absolute()) for it in sys.path)
        self._name = name
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, *map(str, (theirs.fileno(), *arguments))],
                pass_fds=[theirs.fileno()],
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                env={**os.environ, "PYTHONPATH": search_path, **environment},
                start_new_session=is_detached,
            )
        self._connection = Connection(ours.detach())

    def send(self, values: NDArray[np.int64]) -> None:
        with self.talking() as connection:
            send(connection, values)

    def receive(self) -> NDArray[np.int64]:
        with self.talking() as connection:
            return receive(connection)

    @contextlib.contextmanager
    def talking(self) -> Iterator[Connection]:
        """Yields the socket. If the child has ended, the error says how."""
        try:
            yield self._connection
        except (EOFError, OSError):
            code = self._process.wait()
            self._log.seek(0)
            output = self._log.read().decode(errors="replace").strip()[-_LOG_TAIL:]
            raise self.failure(code, output or "(none)") from None

    def close(self, grace_seconds: float = 0) -> None:
        self._connection.close()
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(grace_seconds)
        finally:  # Also on a second Ctrl-C.
            self._process.kill()
            self._process.wait()
            self._log.close()

    def failure(self, code: int, output: str) -> TfxBoostError:
        return WorkerError(f"{self._name} ended with code {code}. Its last words:\n{output}")
