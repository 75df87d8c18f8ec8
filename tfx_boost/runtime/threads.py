"""Runs kernels that release the GIL on several threads.

Numba's own thread pools either kill a forked child or abort when two threads call them. This one
may be called from any thread, from within a task, and after a fork.
"""

import functools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

_MAX_THREADS = 256
_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
"""The quota and its period: in one file under cgroup v2, and in two under v1."""


def thread_count(n_threads: int | None = None) -> int:
    """`n_threads` if it is given, or else the cores that this process may use."""
    if n_threads:
        return min(n_threads, _MAX_THREADS)
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min(cores, _container_cores())


def run_tasks(task: Callable[[int], object], n_tasks: int, n_threads: int | None = None) -> None:
    """Call `task(index)` for each index below `n_tasks`, on whichever thread is free."""
    indices = iter(range(n_tasks))

    def drain() -> None:
        for index in indices:
            task(index)

    n_helpers = min(thread_count(n_threads), n_tasks) - 1 if n_tasks > 1 else 0
    if not n_helpers:
        return drain()
    helpers = [_pool().submit(drain) for _ in range(n_helpers)]
    try:
        drain()
    finally:
        for _ in indices:  # After an error or an interrupt, leave the helpers nothing to start.
            pass
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return None


def run_ranges(
    task: Callable[[int, int], object], n_rows: int, step: int, n_threads: int | None = None
) -> None:
    """Call `task(start, stop)` for each run of `step` rows."""

    def run(index: int) -> None:
        task(index * step, min((index + 1) * step, n_rows))

    run_tasks(run, math.ceil(n_rows / step), n_threads)


@functools.cache
def _container_cores() -> int:
    """A pod sees all the cores of its node, but is throttled beyond its quota.

    `joblib.cpu_count` knows this too, but importing it would slow every command.
    """
    paths = (_CGROUP / name for name in _QUOTA_FILES)
    limit = " ".join(path.read_text() for path in paths if path.exists()).split()
    if not limit or limit[0] in ("max", "-1"):
        return _MAX_THREADS
    return math.ceil(int(limit[0]) / int(limit[1]))


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="tfx-boost")


# A forked child inherits the pool but none of its threads.
os.register_at_fork(after_in_child=_pool.cache_clear)
