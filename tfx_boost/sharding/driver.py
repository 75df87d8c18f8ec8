"""The process that submits Beam pipelines and waits for them. It leads a process group."""

import argparse
import contextlib
import io
import os
import shutil
import signal
import threading
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, StandardOptions

from tfx_boost.config.section import nearest
from tfx_boost.errors import describe
from tfx_boost.runtime.processes import parent_connection
from tfx_boost.sharding import local_runner
from tfx_boost.sharding.job import run_shard
from tfx_boost.sharding.workers import LOCAL_RUNNER


def main() -> None:
    connection = parent_connection()
    beam_args, scratch = connection.recv()
    # Beam's own parser would end the process over any other option that is wrong.
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--runner", nargs="?")
    runner = parser.parse_known_args(beam_args)[0].runner
    if local_runner.is_local(runner):
        runner = LOCAL_RUNNER
        local_runner.prepare(connection)
    connection.send(_fault_in(beam_args, runner))
    requests: SimpleQueue[tuple[str, list[int]]] = SimpleQueue()
    running: list[Any] = []
    threading.Thread(
        target=_listen, args=(connection, requests, running, scratch), daemon=True
    ).start()
    while True:
        connection.send(_run(runner, beam_args, *requests.get(), running))


def _run(
    runner: str, beam_args: list[str], location: str, indices: list[int], running: list[Any]
) -> str | None:
    """What went wrong, if anything."""
    try:
        options = PipelineOptions(beam_args)
        options.view_as(StandardOptions).runner = None  # Dask's runner would hand it to Dask.
        pipeline = beam.Pipeline(runner, options)
        _ = pipeline | beam.Create(indices) | beam.Map(run_shard, location)
        running.append(pipeline.run())
        state = running[0].wait_until_finish()
    except Exception as error:
        return describe(error)
    finally:
        running.clear()
    return f"It ended as {state}." if state in ("CANCELLED", "FAILED") else None


def _fault_in(beam_args: list[str], runner: str) -> str | None:
    """Beam drops an option that it does not know. Other runners may have some of their own."""
    for before, word in zip(["", *beam_args], beam_args, strict=False):
        if not word.startswith("-") and ("=" in before or not before.startswith("-")):
            return f"{word!r} is no option, which would start with --."
    options = PipelineOptions(beam_args)
    try:
        with contextlib.redirect_stderr(io.StringIO()) as complaint:
            known = options.get_all_options()
    except SystemExit:
        return complaint.getvalue().rpartition("error: ")[2].strip()
    if runner != LOCAL_RUNNER:
        return None
    for name in options.get_all_options(retain_unknown_options=True).keys() - known.keys():
        return f"The local runner has no option --{name}. {nearest(name, list(known))}"
    return "--direct_num_workers must be 0 or more." if known["direct_num_workers"] < 0 else None


def _listen(
    connection: Connection, requests: SimpleQueue[Any], running: list[Any], scratch: str
) -> None:
    """Until the parent hangs up or dies. No job and no worker may outlive it."""
    with contextlib.suppress(EOFError, OSError):
        while True:
            requests.put(connection.recv())
    with contextlib.suppress(Exception):
        running[0].cancel()
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main()
