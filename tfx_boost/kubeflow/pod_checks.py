"""Settings that Kubeflow takes at upload, and that would then fail every run."""

import re
from collections import Counter
from pathlib import PurePosixPath

from tfx_boost.config.kubeflow import KubeflowSettings
from tfx_boost.errors import ConfigError

_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_FORMS = {
    "label": (rf"(?=.{{1,63}}$){_LABEL}", "up to 63 lower-case letters, digits and inner dashes"),
    "name": (
        rf"(?=.{{1,253}}$){_LABEL}(\.{_LABEL})*",
        "up to 253 lower-case letters, digits, and inner dashes and dots",
    ),
    "key": (r"[-.\w]{1,253}", "letters, digits, dots, - and _"),
    "variable": (r"[-.A-Za-z_][-.\w]*", "letters, digits, dots, - and _, with no digit first"),
    "gpu": (
        rf"{_LABEL}(\.{_LABEL})*/[A-Za-z0-9]([-.\w]*[A-Za-z0-9])?|NVIDIA_[A-Z0-9_]+",
        "a resource such as nvidia.com/gpu, or for Vertex AI a name such as NVIDIA_L4",
    ),
    "image": (r"\S+", "an image's name, without spaces"),
    "root": (r"(minio|s3|gs)://[^/?]+.*", "a minio://, s3:// or gs:// address"),
}
_CREDENTIAL = re.compile(r"(PASSWORD|SECRET|SECRET_ACCESS_KEY|SECRET_KEY|_TOKEN)$")
# What Kubeflow and Argo put in each step's pod.
_TAKEN_NAMES = [
    *("kfp-launcher", "kfp-workspace", "ca-bundle", "var-run-argo", "tmp-dir-argo"),
    *(f"{it}-scratch" for it in ("gcs", "s3", "minio", "dot-local", "dot-cache", "dot-config")),
]
_TAKEN_FOLDERS = ["/kfp-launcher", "/var/run/argo", "/gcs", "/s3", "/minio"]


def check_pod_settings(settings: KubeflowSettings) -> None:
    _check_form("image", settings.image, "image")
    _check_form("pipeline_root", settings.pipeline_root, "root")
    _check_form("namespace", settings.namespace, "label")
    _check_form("service_account", settings.service_account, "name")
    for variable in settings.env:
        _check_form("env", variable, "variable")
        if _CREDENTIAL.search(variable):
            raise ConfigError(
                f"`kubeflow.env` has {variable}, which all who can see the pipeline could read. "
                "Put it in a Kubernetes secret, and name that in `kubeflow.secrets`."
            )
    for secret in settings.secrets:
        _check_form("secrets", secret.name, "name")
        for variable, key in secret.env.items():
            _check_form("secrets", variable, "variable")
            _check_form("secrets", key, "key")
    _check_mounts(settings)
    for step, resources in settings.resources.items():
        _check_form(f"resources.{step}.gpu_type", resources.gpu_type, "gpu")


def _check_mounts(settings: KubeflowSettings) -> None:
    mounts = [("volumes", volume.claim, volume.mount) for volume in settings.volumes]
    mounts += [("secrets", it.name, it.mount) for it in settings.secrets if it.mount]
    names = Counter([*_TAKEN_NAMES, *(name for _, name, _ in mounts)])
    folders = Counter(map(PurePosixPath, [*_TAKEN_FOLDERS, *(mount for *_, mount in mounts)]))
    why = " Kubeflow names the pod's volume after it."
    for setting, name, mount in mounts:
        _check_form(setting, name, "label", why)
        if names[name] > 1:
            raise ConfigError(
                f"`kubeflow.{setting}` mounts {name!r}, and another volume of the pod has that "
                f"name.{why} Mount each claim and secret once, under a name of its own."
            )
        if folders[PurePosixPath(mount)] > 1:
            raise ConfigError(
                f"`kubeflow.{setting}` mounts {name!r} at {mount}, where the pod has another "
                "volume. Choose another folder."
            )


def _check_form(setting: str, value: str | None, form: str, why: str = "") -> None:
    pattern, wanted = _FORMS[form]
    if value is not None and not re.fullmatch(pattern, value, re.ASCII):
        raise ConfigError(f"`kubeflow.{setting}` has {value!r}, which must be {wanted}.{why}")
