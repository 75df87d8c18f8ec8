"""The process that carries out a `tfx_boost.run`, and tells its caller how that goes."""

import contextlib
import json
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from tfx_boost.components.events import Listener
from tfx_boost.config.loading import build_config, load_config
from tfx_boost.config.pipeline import Config, pipeline_name
from tfx_boost.errors import ConfigError, TfxBoostError, describe
from tfx_boost.pipeline.local import outcome_without_running
from tfx_boost.pipeline.session import run_on_display
from tfx_boost.pipeline.work_folder import FRAME_FILE, holding_frame
from tfx_boost.registry.failures import recording_errors
from tfx_boost.registry.outcome import Outcome
from tfx_boost.runtime.processes import parent_connection

GRACE_SECONDS = 10
"""How long an interrupted run may take to clean up."""


class Request(NamedTuple):
    config: str | dict[str, Any]
    data_path: str | None
    has_frame: bool
    folder: Path
    """The caller's working folder."""
    search_path: list[str]


class _Caller(Listener):
    """The other end of the socket. It gets a listener's calls, and answers a request for rows."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._lock = connection, threading.Lock()
        self.answers: queue.Queue[Exception | None] = queue.Queue()
        self.frame_file: Path | None = None

    def started(self, step: str) -> None:
        self.tell("started", step)

    def progressed(self, done: int, total: int) -> None:
        self.tell("progressed", int(done), int(total))

    def compiling(self) -> None:
        self.tell("compiling")

    def finished(self, step: str, seconds: float, passed: bool) -> None:
        self.tell("finished", step, seconds, passed)

    def noted(self, note: str) -> None:
        self.tell("noted", note)

    def tell(self, *message: object) -> None:
        # A caller that has left is no error of the run's: an interrupt is on its way.
        with self._lock, contextlib.suppress(OSError):
            self._connection.send(message)

    def watch(self) -> None:
        """Interrupts the run when the caller hangs up, as it does on Ctrl-C or if it is killed."""
        with contextlib.suppress(EOFError, OSError):
            while True:
                self.answers.put(self._connection.recv())
        # First, as a library that is being imported may swallow the interrupt, or crash on it.
        if path := self.frame_file:
            path.unlink(missing_ok=True)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        time.sleep(GRACE_SECONDS)
        os._exit(1)


def not_importable(function: str) -> ConfigError:
    return ConfigError(
        f"A run cannot import {function!r}. Define it at the top of a module of its own, such as "
        "my_functions.py. In a notebook, %%writefile makes one."
    )


def main() -> None:
    connection = parent_connection()
    os.set_inheritable(connection.fileno(), False)
    request, caller = connection.recv(), _Caller(connection)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # The caller may be ignoring it.
    threading.Thread(target=caller.watch, daemon=True).start()
    message: tuple[str, object]
    try:
        os.chdir(request.folder)
        sys.path[:] = request.search_path
        message = "outcome", _run(request, caller).model_dump()
    except (TfxBoostError, OSError) as error:
        message = "error", _portable(error)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    caller.tell(*message)
    os._exit(0)  # Freeing its modules takes TensorFlow a second.


def _run(request: Request, caller: _Caller) -> Outcome:
    config = _config(request)
    with contextlib.ExitStack() as stack:
        if request.has_frame:
            config = stack.enter_context(_with_frame(config, caller))
        outcome = outcome_without_running(config, caller.noted) or run_on_display(
            config, owns_process=True, listener=caller
        )
    assert outcome is not None
    return outcome


def _config(request: Request) -> Config:
    path = FRAME_FILE if request.has_frame else request.data_path
    origin = {"path": path, "database": None, "query": None} if path else {}
    overrides = [f"data.{key}={json.dumps(it, ensure_ascii=False)}" for key, it in origin.items()]
    if isinstance(request.config, str):
        config = load_config(request.config, overrides)
    else:
        name = request.config.get("name") or pipeline_name(str(request.config.get("label")))
        settings = request.config | {"name": name}
        config = build_config(settings, overrides, request.folder, origin="The config")
    for function in config.import_paths:
        if function.startswith(("__main__.", "__main__:")):
            raise not_importable(function)
    return config


@contextlib.contextmanager
def _with_frame(config: Config, caller: _Caller) -> Iterator[Config]:
    """The config, with the file that the caller writes its frame to."""
    caller.started("Waiting for another run")
    with holding_frame(config.work_folder) as path, contextlib.ExitStack() as stack:
        caller.frame_file = path
        stack.callback(setattr, caller, "frame_file", None)
        caller.started("Reading the frame")
        caller.tell("frame", path, config.data)
        with recording_errors(config, caller.noted):
            if failure := caller.answers.get():
                raise failure
        origin = {"path": str(path)} | ({"format": None} if config.data.format else {})
        try:
            yield config.model_copy(update={"data": config.data.model_copy(update=origin)})
        except TfxBoostError as error:
            error.args = (str(error).replace(str(path), "The table"),)
            raise


def _portable(error: Exception) -> Exception:
    """As its nearest general kind, which the caller can rebuild without importing a library."""
    if isinstance(error, OSError):
        return (
            OSError(error.errno, error.strerror, error.filename)
            if error.errno
            else OSError(str(error))
        )
    kind = next(it for it in type(error).__mro__ if it.__module__ == TfxBoostError.__module__)
    return kind(describe(error))


if __name__ == "__main__":
    main()
