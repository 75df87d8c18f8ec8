"""Runs a job alone, on local worker processes, or on the hosts of TF_CONFIG."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import ConfigError
from tfx_boost.runtime.processes import Child
from tfx_boost.runtime.threads import thread_count
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.distributed.hosts import Hosts
from tfx_boost.trainer.distributed.job import Job, Shard, announce, serve
from tfx_boost.trainer.gpu.availability import own_gpu, require_gpus
from tfx_boost.trainer.training import Training

_hosts: ContextVar[Cluster | None] = ContextVar("hosts", default=None)
"""Set within `joining_hosts`. TFX's runner lies between it and `run_job`, and passes no objects."""
_exit_code: ContextVar[int] = ContextVar("exit_code", default=0)


def end_hosts_with(exit_code: int) -> None:
    """For the leader. An operator would restart a host that failed alone, to wait for the rest."""
    _exit_code.set(exit_code)


@contextlib.contextmanager
def joining_hosts() -> Iterator[bool]:
    """Join the hosts of TF_CONFIG, if it names any, and yield whether this one leads.

    The leader's jobs within the block run on all hosts. Any other host does its part of them before
    the block, which it enters once the leader has left its own, unless the leader called
    `end_hosts_with` a code other than 0: it then exits with that.
    """
    hosts = Hosts.from_environment()
    if hosts is None:
        yield True
        return
    cluster = Cluster(hosts.reduce, hosts.rank, hosts.size)
    with contextlib.closing(hosts):
        if hosts.rank:
            serve(cluster)
            if exit_code := hosts.leave():
                raise SystemExit(exit_code)
            yield False
            return
        token = _hosts.set(cluster)
        _exit_code.set(0)
        try:
            yield True
        finally:
            _hosts.reset(token)
        announce(cluster, None)
        hosts.leave(_exit_code.get())


def run_job(job: Job, all_rows: Shard | None = None, on_round: Progress | None = None) -> Training:
    """Train on all the workers there are. A lone one takes `all_rows`, if they are given."""
    n_workers, hosts = job.settings.workers, _hosts.get()
    if not hosts and n_workers == 1:
        return job.run(ALONE, all_rows, on_round)
    if job.settings.engine != "native":
        raise ConfigError(f"Engine {job.settings.engine!r} cannot train on several workers.")
    if job.task.objective == "lambdarank":
        raise ConfigError("'lambdarank' cannot train on several workers: they would split queries.")
    if hosts:
        if n_workers > 1:
            raise ConfigError("trainer.workers starts local processes, but TF_CONFIG names hosts.")
        announce(hosts, job)
        return job.run(hosts, on_round=on_round)

    n_threads = job.settings.n_threads or max(thread_count() // n_workers, 1)
    settings = job.settings.model_copy(update={"n_threads": n_threads})
    job = job.model_copy(update={"settings": settings})
    on_gpus = settings.device == "cuda"
    if on_gpus:
        require_gpus(n_workers)
    with local_workers(n_workers, on_gpus) as cluster:
        announce(cluster, job)
        return job.run(cluster, on_round=on_round)


@contextlib.contextmanager
def local_workers(size: int, on_gpus: bool) -> Iterator[Cluster]:
    """This process and `size - 1` children.

    They do not use tf.distribute, whose servers take requests from anyone who can reach them.
    """
    module = "tfx_boost.trainer.distributed.helper"
    with contextlib.ExitStack() as stack:
        children = []
        for rank in range(1, size):
            environment = own_gpu(rank) if on_gpus else {}
            child = Child(f"worker {rank}", module, rank, size, environment=environment)
            children.append(stack.enter_context(contextlib.closing(child)))

        def reduce(values: NDArray[np.int64]) -> NDArray[np.int64]:
            total = values.astype(np.int64)
            for child in children:
                total += child.receive().reshape(values.shape)
            for child in children:
                child.send(total)
            return total

        yield Cluster(reduce, 0, size)
