"""Makes Beam's local runner safe to leave alone and quick to start, in a process of its own."""

import os
import signal
import subprocess
import sys
import threading
import traceback
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any, NoReturn

from apache_beam.runners.portability import local_job_service
from apache_beam.runners.worker import sdk_worker_main
from grpc._server import _Server


def is_local(runner: str | None) -> bool:
    name = (runner or "direct").rpartition(".")[2].lower()
    return name in ("direct", "directrunner", "fnapirunner")


def prepare(private: Connection) -> None:
    """Before any thread starts. No worker gets the `private` connection."""
    threading.excepthook = _end_on_lost_worker
    # Its servers ask for every interface, and let anyone in.
    add_port = _Server.add_insecure_port
    _Server.add_insecure_port = lambda server, address: add_port(
        server, address.replace("[::]", "localhost")
    )
    if sys.platform == "linux":
        _fork_workers(private)


def _end_on_lost_worker(failure: threading.ExceptHookArgs) -> None:
    """All that the runner does about a dead worker is to raise in the thread that waits for it."""
    if failure.thread and failure.thread.name == "run_worker":
        sys.stderr.write(f"{failure.exc_value}\n")
        sys.stderr.flush()
        os.killpg(0, signal.SIGKILL)


def _fork_workers(private: Connection) -> None:
    """Each pipeline's workers would import Beam for seconds. They fork from a process that has."""
    ours, theirs = Pipe()
    if not (server := os.fork()):
        private.close()
        ours.close()
        _serve(theirs)
    theirs.close()

    def start(command: str, **options: Any) -> Any:
        if not command.endswith(sdk_worker_main.__name__):
            return subprocess.Popen(command, **options)
        to_worker, of_worker = Pipe()
        with of_worker:
            reduction.send_handle(ours, of_worker.fileno(), server)
        to_worker.send(options["env"])
        return _Forked(to_worker)

    vars(local_job_service)["subprocess"] = SimpleNamespace(**vars(subprocess) | {"Popen": start})


class _Forked:
    """What the runner uses of a `Popen`."""

    returncode: int | str | None = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def wait(self) -> None:
        with self._connection:
            try:
                self.returncode = self._connection.recv()
            except (EOFError, OSError):
                self.returncode = "none: it was killed"

    def poll(self) -> int | str | None:
        return self.returncode


def _serve(requests: Connection) -> NoReturn:
    """gRPC does not survive a fork, so this process never uses it."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        while True:
            with Connection(reduction.recv_handle(requests)) as connection:
                if not os.fork():
                    requests.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _work(connection)
                    break
    finally:
        os._exit(0)


def _work(connection: Connection) -> None:
    try:
        os.environ.update(connection.recv())
        sdk_worker_main.main([])
    except BaseException:
        traceback.print_exc()
        connection.send(1)
    else:
        connection.send(0)
