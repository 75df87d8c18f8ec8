"""The calls that a step makes to Kubernetes. Every pipeline's service account may make them."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import urllib3
from kubernetes import client, config

from tfx_boost.errors import ConfigError, TfxBoostError
from tfx_boost.kubeflow.host_job import Manifest
from tfx_boost.runtime.processes import WorkerError

_NAMESPACE_FILE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_SECONDS = 30


class KubernetesApi:
    """From within a step's pod."""

    def __init__(self) -> None:
        settings = client.Configuration()
        try:
            config.load_incluster_config(settings)
            self._namespace = _NAMESPACE_FILE.read_text().strip()
            self._pod_name = os.environ["KFP_POD_NAME"]
        except (config.ConfigException, OSError, KeyError):
            raise ConfigError(
                "`kubeflow.hosts` needs the step to run in a pod of open-source Kubeflow, with its "
                "service account's token. On Vertex AI, leave it out."
            ) from None
        connection = client.ApiClient(settings)
        self._core, self._batch = client.CoreV1Api(connection), client.BatchV1Api(connection)

    def own_pod(self) -> Manifest:
        return self._call(self._core.read_namespaced_pod, name=self._pod_name)

    def create_job(self, job: Manifest) -> None:
        self._call(self._batch.create_namespaced_job, body=job)

    def delete_jobs(self, selector: str) -> None:
        """With their pods."""
        delete = self._batch.delete_collection_namespaced_job
        self._call(delete, label_selector=selector, propagation_policy="Background")

    def pods_of(self, job: Manifest) -> list[Manifest]:
        selector = f"job-name={job['metadata']['name']}"
        return self._call(self._core.list_namespaced_pod, label_selector=selector)["items"]

    def objection_to_pods(self, job: Manifest) -> str | None:
        """Why a pod cannot be made, as under a quota. A step may not read the Job's events."""
        template = job["spec"]["template"]
        pod = template | {"metadata": template["metadata"] | {"name": job["metadata"]["name"]}}
        try:
            self._call(self._core.create_namespaced_pod, body=pod, dry_run="All")
        except TfxBoostError as error:
            return str(error)
        return None

    def _call(self, method: Callable[..., Any], **arguments: Any) -> Manifest:
        as_json = {"_preload_content": False, "_request_timeout": _SECONDS}
        try:
            return json.loads(method(namespace=self._namespace, **arguments, **as_json).data)
        except client.ApiException as error:
            kind = ConfigError if error.status in (403, 422) else WorkerError
            raise kind(f"Kubernetes refused a call for `kubeflow.hosts`: {_said(error)}") from None
        except urllib3.exceptions.HTTPError as error:
            raise WorkerError(f"Kubernetes did not answer: {error}") from None


def _said(error: Any) -> str:
    try:
        return json.loads(error.body)["message"]
    except (ValueError, KeyError, TypeError):
        return f"{error.status} {error.reason}"
