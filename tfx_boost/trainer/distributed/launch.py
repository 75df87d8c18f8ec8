"""Runs a job alone, on local worker processes, or on several hosts."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from tfx_boost.errors import ConfigError
from tfx_boost.runtime.processes import Child, WorkerError
from tfx_boost.runtime.threads import thread_count
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.distributed.job import Job, Search, Shard, announce
from tfx_boost.trainer.distributed.summing import sum_over_tree
from tfx_boost.trainer.gpu.availability import own_gpu, require_gpus
from tfx_boost.trainer.training import Training
from tfx_boost.trainer.tuning.result import Tuning


class _Worker(Child):
    def failure(self, code: int, output: str) -> WorkerError:
        return WorkerError(
            f"Training stopped, because {self._name} ended with code {code}. Run again to resume "
            f"from the last checkpoint. Its last words:\n{output}"
        )


@dataclass(frozen=True)
class Hosts:
    """The first host's way to the others."""

    join: Callable[[], Cluster]
    """Called before each job, so hosts need not be started until there is one."""
    share_disk: bool


_hosts: ContextVar[Hosts | None] = ContextVar("hosts", default=None)
"""TFX's runner lies between `leading` and `run_job`, and passes no objects."""


@contextlib.contextmanager
def leading(hosts: Hosts) -> Iterator[None]:
    """The jobs within the block run on these hosts."""
    token = _hosts.set(hosts)
    try:
        yield
    finally:
        _hosts.reset(token)


def run_job(job: Job, all_rows: Shard | None = None, on_round: Progress | None = None) -> Training:
    """Train on all the workers there are. A lone one takes `all_rows`, if they are given."""
    n_workers, hosts = job.settings.workers, _hosts.get()
    if not hosts and n_workers == 1:
        return job.run(ALONE, all_rows, on_round)
    if job.settings.engine != "native":
        raise ConfigError(f"Engine {job.settings.engine!r} cannot train on several workers.")
    if hosts:
        return job.run(_announced(hosts, job), on_round=on_round)

    n_threads = job.settings.n_threads or max(thread_count() // n_workers, 1)
    settings = job.settings.model_copy(update={"n_threads": n_threads})
    job = job.model_copy(update={"settings": settings})
    on_gpus = settings.device == "cuda"
    if on_gpus:
        require_gpus(n_workers)
    with local_workers(n_workers, on_gpus) as cluster:
        announce(cluster, job)
        return job.run(cluster, on_round=on_round)


def run_search(
    search: Search, all_rows: Shard | None = None, on_trial: Progress | None = None
) -> Tuning:
    """On the hosts, unless it tries other engines. On one machine, folds share the threads."""
    engines = {search.settings.engine, *(it.engine for it in search.tuner.learners if it.engine)}
    if (hosts := _hosts.get()) and engines == {"native"}:
        return search.lead(_announced(hosts, search), on_trial=on_trial)
    return search.lead(ALONE, all_rows, on_trial)


def _announced(hosts: Hosts, work: Job | Search) -> Cluster:
    if work.settings.workers > 1:
        raise ConfigError("trainer.workers starts local processes, but there are several hosts.")
    cluster = hosts.join()
    announce(cluster, work, sends_files=not hosts.share_disk)
    return cluster


@contextlib.contextmanager
def local_workers(size: int, on_gpus: bool = False) -> Iterator[Cluster]:
    """This process and `size - 1` children, which need no port."""
    module = "tfx_boost.trainer.distributed.helper"
    with contextlib.ExitStack() as stack:
        children = []
        for rank in range(1, size):
            environment = own_gpu(rank) if on_gpus else {}
            child = _Worker(f"worker {rank}", module, rank, size, environment=environment)
            children.append(stack.enter_context(contextlib.closing(child)))
        yield Cluster(partial(sum_over_tree, parent=None, children=children), 0, size)
