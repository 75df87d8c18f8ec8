"""Joins several hosts, of which the first leads and the others follow."""

import contextlib
import hashlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.storage.location import locate
from tfx_boost.trainer.distributed.job import serve
from tfx_boost.trainer.distributed.launch import Hosts, leading
from tfx_boost.trainer.distributed.link import Link
from tfx_boost.trainer.distributed.tf_config import place_in_tf_config
from tfx_boost.trainer.distributed.watch import Ending

JOIN_SECONDS = 600
_LATE_SECONDS = 20
"""How long a first host that has failed waits for the others, to tell them."""


@dataclass
class Role:
    leads: bool = True
    exit_code: int = 0
    """The leader sets it and the others get it. An operator would restart one that failed alone."""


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
