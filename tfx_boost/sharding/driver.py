"""The process that submits Beam pipelines and waits for them. It leads a process group."""

import contextlib
import functools
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions
from grpc._server import _Server

from tfx_boost.errors import describe
from tfx_boost.runtime.processes import parent_connection
from tfx_boost.sharding.job import run_shard

_LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
_LOCAL_NAMES = {"direct", "directrunner", "fnapirunner"}


def main() -> None:
    connection = parent_connection()
    requests: SimpleQueue[tuple[str, list[int], list[str]]] = SimpleQueue()
    running: list[Any] = []
    threading.Thread(target=_listen, args=(connection, requests, running), daemon=True).start()
    while True:
        connection.send(_run(*requests.get(), running))


def _run(location: str, indices: list[int], beam_args: list[str], running: list[Any]) -> str | None:
    """What went wrong, if anything."""
    try:
        pipeline = beam.Pipeline(options=_options(beam_args))
        _ = pipeline | beam.Create(indices) | beam.Map(run_shard, location)
        running.append(pipeline.run())
        running[0].wait_until_finish()
    except SystemExit:  # From argparse.
        return "An option has a value that Beam does not take."
    except Exception as error:
        return describe(error)
    finally:
        running.clear()
    return None


def _options(beam_args: list[str]) -> PipelineOptions:
    options = PipelineOptions(beam_args)
    standard = options.view_as(StandardOptions)
    if (standard.runner or "direct").rpartition(".")[2].lower() in _LOCAL_NAMES:
        standard.runner = _LOCAL_RUNNER  # Newer Beams' DirectRunner would download a binary.
        threading.excepthook = _end_on_lost_worker
        _bind_to_loopback()
    return options


@functools.cache
def _bind_to_loopback() -> None:
    """The local runner's servers ask for every interface, and let anyone in."""
    add_port = _Server.add_insecure_port
    _Server.add_insecure_port = lambda server, address: add_port(
        server, address.replace("[::]", "localhost")
    )


def _end_on_lost_worker(failure: threading.ExceptHookArgs) -> None:
    """All that the local runner does about a dead worker is to raise in the thread that waits."""
    if failure.thread and failure.thread.name == "run_worker":
        sys.stderr.write(f"{failure.exc_value}\n")
        sys.stderr.flush()
        os.killpg(0, signal.SIGKILL)


def _listen(connection: Connection, requests: SimpleQueue[Any], running: list[Any]) -> None:
    """Until the parent hangs up or dies. No job and no worker may outlive it."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(connection.recv())
    with contextlib.suppress(Exception):
        running[0].cancel()
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
