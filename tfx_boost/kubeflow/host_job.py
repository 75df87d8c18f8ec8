"""The Indexed Job of a step's other hosts, made from the step's own pod, and what its pods say."""

from typing import Any

from tfx_boost.errors import printable

Manifest = dict[str, Any]

COMMAND = ["python", "-m", "tfx_boost.kubeflow.host"]
ADDRESS_VARIABLE = "TFX_BOOST_POD_IP"
LABELS = {"app.kubernetes.io/name": "tfx-boost-host"}
STEP_LABEL = "tfx-boost/step"
"""It is the same for all attempts at one step of one run."""
_INDEX = "batch.kubernetes.io/job-completion-index"
_KEPT_SECONDS = 300

_OF_THE_POD = (
    *("serviceAccountName", "imagePullSecrets", "securityContext", "runtimeClassName"),
    *("nodeSelector", "affinity", "tolerations", "priorityClassName", "dnsConfig", "hostAliases"),
)
_OF_THE_CONTAINER = (
    *("image", "imagePullPolicy", "workingDir", "envFrom", "resources", "securityContext"),
)
# What the launcher and Argo need, and the token for the API, which the other hosts never call.
_STEP_VARIABLES = ("ARGO_", "KFP_")
_STEP_FOLDERS = ("/kfp-launcher", "/var/run/argo", "/argo/", "/var/run/secrets/kubernetes.io/")


def host_job(pod: Manifest, n_others: int, arguments: list[str], step_id: str) -> Manifest:
    """Kubernetes deletes it with `pod`, or soon after its own pods have ended."""
    spec = pod["spec"]
    main = next(it for it in spec["containers"] if it["name"] == "main")
    mounts = main.get("volumeMounts", [])
    mounts = [it for it in mounts if not it["mountPath"].startswith(_STEP_FOLDERS)]
    mounted = {mount["name"] for mount in mounts}
    env = [it for it in main.get("env", []) if not it["name"].startswith(_STEP_VARIABLES)]
    env.append({"name": ADDRESS_VARIABLE, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}})
    container = _picked(main, _OF_THE_CONTAINER) | {
        "name": "main",
        "command": COMMAND,
        "args": arguments,
        "env": env,
        "volumeMounts": mounts,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    no_sidecar = {"sidecar.istio.io/inject": "false"}  # Older Istios read the annotation.
    template = {
        "metadata": {"labels": LABELS | no_sidecar, "annotations": no_sidecar},
        "spec": _picked(spec, _OF_THE_POD)
        | {
            "containers": [container],
            "volumes": [it for it in spec.get("volumes", []) if it["name"] in mounted],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
        },
    }
    owner = {"apiVersion": "v1", "kind": "Pod", **_picked(pod["metadata"], ("name", "uid"))}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": f"tfx-boost-hosts-{owner['uid'].replace('-', '')[:16]}",
            "labels": LABELS | {STEP_LABEL: step_id},
            "ownerReferences": [owner],
        },
        "spec": {
            "completionMode": "Indexed",
            "completions": n_others,
            "parallelism": n_others,
            "backoffLimit": 0,  # A new pod could not join a job that is under way.
            "ttlSecondsAfterFinished": _KEPT_SECONDS,
            "template": template,
        },
    }


def why_waiting(pod: Manifest) -> str | None:
    status = pod["status"]
    if waiting := _state(pod).get("waiting"):
        return _sentence(pod, "waits", waiting)
    for condition in status.get("conditions", []):
        if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
            return _sentence(pod, "has no node", condition)
    return None


def why_failed(pod: Manifest) -> str | None:
    has_failed = pod["status"].get("phase") == "Failed"
    return _sentence(pod, "has failed", _cause_of_end(pod)) if has_failed else None


def why_killed(pod: Manifest) -> str | None:
    """What a host cannot tell the others itself, such as that it ran out of memory."""
    return None if _cause_of_end(pod).get("reason") == "Error" else why_failed(pod)


def _cause_of_end(pod: Manifest) -> Manifest:
    return pod["status"] if pod["status"].get("reason") else _state(pod).get("terminated", {})


def _state(pod: Manifest) -> Manifest:
    statuses = pod["status"].get("containerStatuses")
    return statuses[0].get("state", {}) if statuses else {}


def _sentence(pod: Manifest, verb: str, cause: Manifest) -> str:
    rank = int(pod["metadata"]["annotations"][_INDEX]) + 1
    said = [cause[key].strip() for key in ("reason", "message") if cause.get(key)]
    return printable(": ".join([f"Host {rank} {verb}", *said]))


def _picked(source: Manifest, keys: tuple[str, ...]) -> Manifest:
    return {key: source[key] for key in keys if key in source}
