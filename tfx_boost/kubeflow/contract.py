"""What the compiler and the entry point agree on."""

import base64
import json
import re
from collections.abc import Mapping
from operator import attrgetter
from pathlib import Path, PurePosixPath
from typing import Any

from tfx_boost.config.database import SQLITE
from tfx_boost.config.loading import build_config
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError

METRICS_OUTPUT = "metrics"
PAGE_OUTPUT = "report_page"
VERDICT_OUTPUT = "verdict"
TRAINING_STEPS = ("Tuner", "Trainer")
"""They may have several hosts, and resume when they are retried."""

# Run parameters, and the settings that they stand for.
_TYPED_PARAMETERS: dict[str, tuple[type, str]] = {
    "data_path": (str, "data.path"),
    "live_path": (str, "monitor.path"),
    "n_trees": (int, "trainer.n_trees"),
    "max_depth": (int, "trainer.max_depth"),
    "learning_rate": (float, "trainer.learning_rate"),
}


def kubernetes_name(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-") or "pipeline"


def run_parameters(config: Config, monitors: bool = False) -> dict[str, Any]:
    """Each parameter's default. Kubeflow has no null, so 0 or "" stands for one that is not set."""
    defaults: dict[str, Any] = {
        name: kind(attrgetter(setting)(config) or kind())
        for name, (kind, setting) in _TYPED_PARAMETERS.items()
        if setting.startswith("monitor.") == monitors
    }
    return defaults | {"settings": []}


def encode_config(config: Config) -> str:
    """In Base64, because Argo and Kubernetes expand `{{...}}` and `$(...)` in arguments."""
    times: Any = {"schedule": True, "monitor": {"schedule"}}
    settings = config.model_dump_json(exclude_unset=True, exclude=times)
    return base64.b64encode(settings.encode()).decode()


def decode_config(encoded: str, parameters: Mapping[str, Any]) -> Config:
    """The config with the run's parameters applied. Their numbers all arrive as doubles."""
    overrides = [
        f"{setting}={json.dumps(kind(parameters[name]), ensure_ascii=False)}"
        for name, (kind, setting) in _TYPED_PARAMETERS.items()
        if parameters.get(name)
    ]
    overrides += parameters.get("settings") or []
    settings = json.loads(base64.b64decode(encoded))
    config = build_config(settings, overrides, Path.cwd(), origin="The run's parameters")
    if (config.tuner is None) != (settings.get("tuner") is None):
        raise ConfigError(
            "The run's `settings` add or remove the Tuner. Compile the change instead."
        )
    check_paths_outlive_pods(config)
    check_hosts(config)
    return config


def check_hosts(config: Config) -> None:
    if config.kubeflow.hosts == 1:
        return
    if config.trainer.workers > 1:
        raise ConfigError("Set `kubeflow.hosts` or `trainer.workers`, not both.")
    learners = config.tuner.learners if config.tuner else []
    for engine in (config.trainer.engine, *(learner.engine for learner in learners)):
        if engine not in (None, "native"):
            raise ConfigError(f"Engine {engine!r} cannot train on several `kubeflow.hosts`.")


def check_paths_outlive_pods(config: Config) -> None:
    mounts = [volume.mount for volume in config.kubeflow.volumes]
    paths = {
        "data.path": config.data.path,
        "data.database": _sqlite_file(config.data.database),
        "monitor.path": config.monitor.path,
        "monitor.database": _sqlite_file(config.monitor.database),
        "data.eval_path": config.data.eval_path,
        "validation.schema_path": config.validation.schema_path,
        "serving" if config.serving else "output": config.serving_folder,
        "registry" if config.registry else "output": config.registry_folder,
    }
    for setting, path in paths.items():
        is_local = path and not is_remote(path)
        if is_local and not any(PurePosixPath(str(path)).is_relative_to(it) for it in mounts):
            raise ConfigError(
                f"`{setting}` leads to {path}, which would be on each pod's own disk and vanish "
                "with it. Use s3:// or gs://, or a path under one of `kubeflow.volumes`."
            )


def _sqlite_file(address: str | None) -> str | None:
    return address.removeprefix(SQLITE) if address and address.startswith(SQLITE) else None
