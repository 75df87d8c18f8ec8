"""Runs a job alone, on local worker processes, or on several hosts."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError
from tfx_boost.runtime.processes import Child, WorkerError
from tfx_boost.runtime.threads import thread_count
from tfx_boost.storage.location import locate
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.distributed.job import Job, Search, Shard, announce, serve
from tfx_boost.trainer.distributed.link import Link
from tfx_boost.trainer.distributed.summing import sum_over_tree
from tfx_boost.trainer.distributed.tf_config import place_in_tf_config
from tfx_boost.trainer.distributed.watch import Ending
from tfx_boost.trainer.gpu.availability import own_gpu, require_gpus
from tfx_boost.trainer.training import Training
from tfx_boost.trainer.tuning.result import Tuning

JOIN_SECONDS = 600
_LATE_SECONDS = 20
"""How long a first host that has failed waits for the others, to tell them."""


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


@dataclass
class Role:
    leads: bool = True
    exit_code: int = 0
    """The leader sets it and the others get it. An operator would restart one that failed alone."""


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


def follow(link: Link) -> int:
    """Do this host's part of the first one's jobs, and return that host's exit code."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # Its errors about absent GPUs mean nothing.
    try:
        serve(link.cluster)
    except WorkerError:
        if not link.ending or link.ending.error:
            raise
    assert link.ending
    print(f"Host {link.cluster.rank} is done. The first host has the outcome.", file=sys.stderr)
    return link.ending.exit_code


def meeting_folder(output: str, job: str) -> UPath:
    """Where the hosts of a job leave their certificates."""
    return locate(output) / f".hosts-{hashlib.sha256(job.encode()).hexdigest()[:16]}"


@contextlib.contextmanager
def joining_hosts(output: str) -> Iterator[Role]:
    """Join the hosts of TF_CONFIG, if it names any. All must have the same `output` folder.

    The leader's jobs within the block run on all hosts. Any other host does its part of them before
    the block, which it enters once the leader has left its own.
    """
    place = place_in_tf_config()
    if place is None:
        yield Role()
        return
    with Link(place, meeting_folder(output, str(place.first)), JOIN_SECONDS) as link:
        if place.rank:
            yield Role(leads=False, exit_code=follow(link))
            return
        try:
            with leading(Hosts(lambda: link.cluster, share_disk=not is_remote(output))):
                yield (role := Role())
        except Exception:
            link.is_joining(_LATE_SECONDS)
            raise
        link.is_joining(None)
        link.end(Ending(exit_code=role.exit_code))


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
