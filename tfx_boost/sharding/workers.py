"""Maps a function over shards, in this process or as a Beam pipeline."""

import atexit
import contextlib
import os
import shutil
import signal
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from upath import UPath

from tfx_boost.errors import ConfigError, TfxBoostError, printable
from tfx_boost.runtime.processes import Child, WorkerError
from tfx_boost.runtime.threads import thread_count
from tfx_boost.sharding.job import Job
from tfx_boost.storage.location import locate
from tfx_boost.storage.run_folder import TEMPORARY, temporary_folder

Shard = TypeVar("Shard")
Result = TypeVar("Result")

LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"
"""Newer Beams' DirectRunner would download a binary."""

_MOST_THREADS = 4
_ATTEMPTS = 3
"""So many pipelines in a row may lose a worker without finishing a shard."""


@dataclass(frozen=True)
class Workers:
    """Where shards run: on the runner that `beam_args` name, or without them in this process."""

    beam_args: Sequence[str] = ()
    shared: str | None = None
    """A folder, on a disk or in a bucket, that all workers reach. By default, a temporary one."""

    def map(self, function: Callable[[Shard], Result], shards: Iterable[Shard]) -> Iterator[Result]:
        """Yields the results in the order of the shards, and raises the first error in that order.

        On Beam this is one pipeline, which takes seconds to start. The function, the shards and the
        results are pickled, so the function is a module's own, or a `functools.partial` of one.
        A shard may be killed, or run twice at once: it must write each file whole
        (`storage.atomic`), under a name that depends only on the shard.
        """
        if not self.beam_args:
            yield from map(function, shards)
        elif shards := list(shards):
            with self.scratch() as folder:
                job = Job.create(folder, function, shards)
                _finish(job, self.beam_args)
                yield from job.results()

    def map_light(
        self, function: Callable[[Shard], Result], shards: Sequence[Shard]
    ) -> Iterator[Result]:
        """Like `map`, for work that on a single shard is done before Beam would have started."""
        return self.map(function, shards) if len(shards) > 1 else map(function, shards)

    def map_threaded(
        self, function: Callable[[Shard], Result], shards: Iterable[Shard]
    ) -> Iterator[Result]:
        """Like `map`, but this process runs a few shards at a time."""
        if self.beam_args:
            yield from self.map(function, shards)
            return
        n_threads = min(thread_count(), _MOST_THREADS)
        with ThreadPoolExecutor(n_threads) as pool:
            running: deque[Future[Result]] = deque()
            for shard in shards:
                if len(running) == n_threads:
                    yield running.popleft().result()
                running.append(pool.submit(function, shard))
            yield from (future.result() for future in running)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[UPath]:
        """Yields a new folder that all workers reach, and removes it."""
        if self.shared:
            with temporary_folder(locate(self.shared).absolute()) as folder:
                yield folder
        else:  # Other users may not read it.
            with tempfile.TemporaryDirectory(prefix=TEMPORARY, ignore_cleanup_errors=True) as name:
                yield locate(name)


IN_PROCESS = Workers()


def in_runs(items: Iterable[Shard], size: Callable[[Shard], int], enough: int) -> list[list[Shard]]:
    """Gathers neighbours into shards, each until its size is `enough`."""
    runs: list[list[Shard]] = []
    total = enough
    for item in items:
        if total >= enough:
            runs.append([])
            total = 0
        runs[-1].append(item)
        total += size(item)
    return runs


class _LostWorkerError(WorkerError):
    pass


class _Driver(Child):
    """Beam's local runner waits for ever for a dead worker, so it runs where it can be killed."""

    def __init__(self, beam_args: Sequence[str]) -> None:
        self.surroundings = _surroundings(beam_args)
        self._scratch = tempfile.mkdtemp()  # For what a killed worker has downloaded.
        environment = {"TMPDIR": self._scratch}
        super().__init__("Beam", f"{__package__}.driver", environment=environment, is_detached=True)
        try:
            with self.talking() as connection:
                connection.send((list(beam_args), self._scratch))
                if fault := connection.recv():
                    raise ConfigError(f"Check Beam's options. {printable(fault)}")
        except BaseException:
            self.close()
            raise

    def run(self, job: Job, indices: list[int]) -> None:
        with self.talking() as connection:
            connection.send((str(job.folder), indices))
            fault = connection.recv()
        if fault:
            raise WorkerError(f"The Beam pipeline failed. Check `beam_args`. {printable(fault)}")

    def close(self, grace_seconds: float = 30) -> None:
        """The grace is for cancelling a job on a cluster."""
        try:
            super().close(grace_seconds)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            shutil.rmtree(self._scratch, ignore_errors=True)

    def failure(self, code: int, output: str) -> TfxBoostError:
        return _LostWorkerError(
            f"Beam lost a worker {_ATTEMPTS} times without finishing a shard. If memory ran out, "
            f"use fewer workers. Its last words:\n{printable(output)}"
        )


_idle: list[_Driver] = []
"""Importing Beam takes seconds, so the driver waits for this process's next pipeline."""
os.register_at_fork(after_in_child=_idle.clear)


@atexit.register
def _close_idle() -> None:
    while _idle:
        _idle.pop().close()


def _surroundings(beam_args: Sequence[str]) -> object:
    return list(beam_args), dict(os.environ), list(sys.path), Path.cwd()


@contextlib.contextmanager
def _driver(beam_args: Sequence[str]) -> Iterator[_Driver]:
    if _idle and _idle[-1].surroundings != _surroundings(beam_args):
        _close_idle()
    driver = _idle.pop() if _idle else _Driver(beam_args)
    try:
        yield driver
    except BaseException:
        driver.close()
        raise
    _idle.append(driver)


def check_options(beam_args: Sequence[str]) -> None:
    """Before any work, and also where there is too little of it for a pipeline."""
    if beam_args:
        with _driver(beam_args):
            pass


def _finish(job: Job, beam_args: Sequence[str]) -> None:
    left, n_in_vain = job.unfinished(), 0
    while left:
        try:
            with _driver(beam_args) as driver:
                driver.run(job, left)
        except _LostWorkerError:
            n_in_vain = n_in_vain + 1 if job.unfinished() == left else 0
            if n_in_vain == _ATTEMPTS:
                raise
            left = job.unfinished()
        else:
            if left := job.unfinished():
                raise WorkerError(
                    f"The Beam pipeline ended, but the results of {len(left)} shards are not in "
                    f"{job.folder}. All workers must reach that folder: put `output` in a bucket."
                )
