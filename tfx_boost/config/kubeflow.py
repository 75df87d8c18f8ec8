"""The `kubeflow` section."""

from typing import Literal

from pydantic import Field, model_validator

from tfx_boost.config.section import Section

StepName = Literal[
    "default",
    "Baseline",
    "ExampleGen",
    "StatisticsGen",
    "SchemaGen",
    "Gate",
    "Transform",
    "Tuner",
    "Trainer",
    "Evaluator",
    "Explainer",
    "Pusher",
    "Monitor",
    "Verdict",
]


class Resources(Section):
    """What a step's pod both requests and is limited to."""

    cpu: str | None = Field(None, pattern=r"^(\d+(\.\d+)?|\d+m)$")
    """Cores, such as `4` or `500m`."""
    memory: str | None = Field(None, pattern=r"^\d+(Mi?|Gi?|Ti?)$")
    """Such as `8Gi`."""
    gpus: int | None = Field(None, ge=0, le=1024)
    """The number of GPUs. Null: with `trainer.device: cuda`, one for the Tuner and one for each
    Trainer worker."""
    gpu_type: str | None = None
    """Null: `nvidia.com/gpu`. Vertex AI takes a name such as `NVIDIA_H100_80GB`."""


class Volume(Section):
    """A persistent volume that every step mounts."""

    claim: str
    """The PersistentVolumeClaim's name, which may have no dot."""
    mount: str = Field(pattern=r"^/.")
    """Where the steps see it."""


class Secret(Section):
    """A Kubernetes secret that every step is given."""

    name: str
    """The secret's name. With `mount`, it may have no dot."""
    env: dict[str, str] = {}
    """From an environment variable to the key in the secret that fills it."""
    mount: str | None = Field(None, pattern=r"^/.")
    """A folder in which each key appears as a file."""

    @model_validator(mode="after")
    def _has_a_use(self) -> "Secret":
        if not (self.env or self.mount):
            raise ValueError("give `env` or `mount`, to say how the steps get the secret")
        return self


class KubeflowSettings(Section):
    """How the pipeline runs on Kubeflow Pipelines or Vertex AI."""

    image: str | None = None
    """The image that `make image` builds. Name it by digest, so that a new image makes a new
    pipeline version."""
    hosts: int = Field(1, ge=1, le=256)
    """The pods that share the rows in the Tuner and in the Trainer, each with that step's
    resources. The model does not depend on it. Open-source Kubeflow only."""
    resources: dict[StepName, Resources] = {}
    """By step, such as `Trainer`, or `default` for the others."""
    volumes: list[Volume] = []
    """Persistent volumes to mount. Open-source Kubeflow only."""
    secrets: list[Secret] = []
    """Kubernetes secrets to give to the steps. Open-source Kubeflow only."""
    env: dict[str, str] = {}
    """Environment variables for every step, such as `AWS_ENDPOINT_URL` for MinIO."""
    pipeline_root: str | None = None
    """The bucket for the steps' artifacts. By default, the cluster's own."""
    namespace: str | None = None
    """Your profile's namespace, on a multi-user Kubeflow."""
    service_account: str | None = None
    """The Kubernetes service account that runs the steps."""
