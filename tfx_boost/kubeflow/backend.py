"""What a Kubeflow Pipelines server says of itself, and what that means for a deployment."""

import json
import re
from collections.abc import Iterator
from typing import Any

import urllib3

from tfx_boost.config.kubeflow import KubeflowSettings
from tfx_boost.errors import TfxBoostError


def backend_release(host: str, token: str | None) -> tuple[int, ...] | None:
    """None for a build that names no release.

    kfp's client hides the release, and answers a login page or a wrong path with tracebacks.
    """
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    address = f"{host.rstrip('/')}/apis/v2beta1/healthz"
    with urllib3.PoolManager(retries=False, timeout=30) as pool:
        reply: Any = pool.request("GET", address, headers=headers, redirect=False)
    if reply.status in (302, 303, 401, 403):
        raise TfxBoostError(f"{host} asks for a login. Give a valid --token, or set KFP_TOKEN.")
    try:
        health = json.loads(reply.data) if reply.status == 200 else None
    except ValueError:
        health = None
    if not isinstance(health, dict):
        raise TfxBoostError(
            f"{host} answered {reply.status}, but not as Kubeflow Pipelines 2 does. Behind "
            "Kubeflow's dashboard, the URL ends in /pipeline."
        )
    release = re.fullmatch(r"v?(\d+)\.(\d+)\.(\d+)", str(health.get("tag_name")))
    return tuple(map(int, release.groups())) if release else None


def release_notes(release: tuple[int, ...] | None, settings: KubeflowSettings) -> Iterator[str]:
    """What is likely to fail a run there, but cannot be seen from outside the cluster."""
    if release is None:
        return
    if release < (2, 0, 2):
        yield "Before Kubeflow Pipelines 2.0.2 a step must run as root: `make image RUN_AS=0`."
    if release >= (2, 16) and any("minio-service" in value for value in settings.env.values()):
        yield (
            "`kubeflow.env` names minio-service, which Kubeflow Pipelines has not had since 2.16. "
            "Its store is http://seaweedfs.kubeflow:8333."
        )
