"""`kubeflow.hosts`: a step starts its other hosts when it needs them, and clears them away."""

import contextlib
import hashlib
import sys
import time
from collections.abc import Iterator

from tfx_boost.errors import TfxBoostError
from tfx_boost.kubeflow.host import Invitation
from tfx_boost.kubeflow.host_job import (
    STEP_LABEL,
    Manifest,
    host_job,
    why_failed,
    why_killed,
    why_waiting,
)
from tfx_boost.kubeflow.kubernetes_api import KubernetesApi
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.distributed.connections import Address
from tfx_boost.trainer.distributed.joining import meeting_folder
from tfx_boost.trainer.distributed.launch import Hosts, leading
from tfx_boost.trainer.distributed.link import Link, Place

START_SECONDS = 1800
"""A cluster may have to add nodes, which then pull the image."""
_LOOK_SECONDS = 3


@contextlib.contextmanager
def other_hosts(size: int, step: str, run_folder: str) -> Iterator[None]:
    """The jobs within the block run on `size` pods, of which this is the first."""
    with contextlib.ExitStack() as stack:
        started: list[Cluster] = []

        def join() -> Cluster:
            if not started:
                started.append(stack.enter_context(_started(size, step, run_folder)))
            return started[0]

        with leading(Hosts(join, share_disk=False)):
            yield


@contextlib.contextmanager
def _started(size: int, step: str, run_folder: str) -> Iterator[Cluster]:
    api = KubernetesApi()
    pod = _own_pod(api)
    step_id = hashlib.sha256(f"{run_folder} {step}".encode()).hexdigest()[:32]
    selector, own = f"{STEP_LABEL}={step_id}", Address(pod["status"]["podIP"], 0)
    folder = meeting_folder(run_folder, pod["metadata"]["uid"])
    api.delete_jobs(selector)  # Those of a killed attempt may hold the nodes, or wait for some.
    try:
        with Link(Place(0, size, own, own), folder, START_SECONDS) as link:
            invitation = Invitation(first=link.address, size=size, folder=str(folder))
            job = host_job(pod, size - 1, [invitation.encoded()], step_id)
            api.create_job(job)
            _log(f"Starting {size - 1} more hosts, as the Job {job['metadata']['name']}.")
            _wait(link, api, job)
            try:
                yield link.cluster
            except WorkerError as error:
                raise WorkerError("\n".join([str(error), *_kills(api, job)])) from None
    finally:
        try:
            api.delete_jobs(selector)
        except TfxBoostError as error:
            _log(f"The other hosts will end by themselves. {error}")


def _own_pod(api: KubernetesApi) -> Manifest:
    """A node reports a pod's address a little after it has started the pod."""
    for _ in range(20):
        if (pod := api.own_pod())["status"].get("podIP"):
            return pod
        time.sleep(_LOOK_SECONDS)
    raise WorkerError("Kubernetes does not know this pod's address, which its other hosts need.")


def _wait(link: Link, api: KubernetesApi, job: Manifest) -> None:
    waits: list[str] = []
    while link.is_joining(_LOOK_SECONDS):
        told, (failures, waits) = waits, _troubles(api, job)
        if failures:
            raise WorkerError("\n".join(["Training could not start.", *failures]))
        for line in waits:
            if line not in told:
                _log(line)
    try:
        link.cluster.check()
    except WorkerError as error:
        raise WorkerError("\n".join([str(error), *waits])) from None


def _troubles(api: KubernetesApi, job: Manifest) -> tuple[list[str], list[str]]:
    """Why pods have failed, and why others have not started."""
    try:
        pods = api.pods_of(job)
    except WorkerError as error:
        return [], [str(error)]
    waits = [why_waiting(pod) for pod in pods]
    if len(pods) < job["spec"]["completions"]:
        waits.append(api.objection_to_pods(job))
    return sorted(filter(None, map(why_failed, pods))), sorted(filter(None, waits))


def _kills(api: KubernetesApi, job: Manifest) -> list[str]:
    time.sleep(_LOOK_SECONDS)  # For the nodes to report.
    with contextlib.suppress(TfxBoostError):
        return sorted(filter(None, map(why_killed, api.pods_of(job))))
    return []


def _log(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
