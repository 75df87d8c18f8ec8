"""The TFX pipeline as a Kubeflow Pipelines v2 spec, with one container step for each node.

TFX's own KubeflowV2DagRunner emits steps that open-source Kubeflow cannot run.
"""

import inspect
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kfp import compiler, dsl

from tfx_boost.config.kubeflow import Resources
from tfx_boost.config.pipeline import Config
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.kubeflow.contract import (
    METRICS_OUTPUT,
    PAGE_OUTPUT,
    TRAINING_STEPS,
    VERDICT_OUTPUT,
    check_hosts,
    encode_config,
    kubernetes_name,
    run_parameters,
)
from tfx_boost.kubeflow.pod_checks import check_pod_settings
from tfx_boost.pipeline.definition import build_monitoring_pipeline, build_pipeline

COMMAND = ["python", "-m", "tfx_boost.kubeflow.step"]
_VERDICT_COMMAND = ["python", "-m", "tfx_boost.kubeflow.verdict"]
_TRAINS = "Validates the data, then trains, explains and pushes boosted trees."
_MONITORS = "Checks live rows against the serving model."
_RETRIES, _RETRY_WITHIN_SECONDS = 2, 7 * 24 * 3600
_UI_TYPES = {"examples": dsl.Dataset, "model": dsl.Model, "pushed_model": dsl.Model}


def compile_pipeline(config: Config, out: Path, monitors: bool = False) -> None:
    """The pipeline that trains or, if it `monitors`, the one that checks live rows."""
    check_pod_settings(config.kubeflow)
    check_hosts(config)
    defaults = run_parameters(config, monitors)
    built = (build_monitoring_pipeline if monitors else build_pipeline)(config)
    nodes = built.components

    def assemble(*values: Any) -> None:
        parameters = dict(zip(defaults, values, strict=True))
        tasks: dict[str, Any] = {}
        for node in nodes:
            inputs = {
                key: tasks[channel.producer_component_id].outputs[channel.output_key]
                for key, channel in node.inputs.items()
            }
            tasks[node.id] = _component(node, config, defaults)(**inputs, **parameters)
            _configure(tasks[node.id], node.id, config)
        (reporter,) = (task for task in tasks.values() if VERDICT_OUTPUT in task.outputs)
        _configure(_verdict(config)(verdict=reporter.outputs[VERDICT_OUTPUT]), "Verdict", config)

    name = kubernetes_name(built.pipeline_info.pipeline_name)
    types = {name: type(default) for name, default in defaults.items()}
    pipeline = dsl.pipeline(
        _declared(assemble, "pipeline", types, defaults),
        # Vertex AI makes a job's id from it, which must start with a letter.
        name=name if name[0].isalpha() else f"pipeline-{name}",
        description=_MONITORS if monitors else _TRAINS,
    )
    for task in pipeline.pipeline_spec.root.dag.tasks.values():
        if task.HasField("retry_policy"):
            # Argo counts this from the first attempt's start, and ends a retry that passes it.
            # kfp's `set_retry` allows only an hour.
            task.retry_policy.backoff_max_duration.FromSeconds(_RETRY_WITHIN_SECONDS)
    out.parent.mkdir(parents=True, exist_ok=True)
    compiler.Compiler().compile(pipeline, str(out))


def _component(node: Any, config: Config, defaults: dict[str, Any]) -> Any:
    inputs = {key: dsl.Input[_UI_TYPES.get(key, dsl.Artifact)] for key in node.inputs}
    outputs = {key: dsl.Output[_UI_TYPES.get(key, dsl.Artifact)] for key in node.outputs}
    if "report" in outputs:
        outputs |= {METRICS_OUTPUT: dsl.Output[dsl.Metrics], PAGE_OUTPUT: dsl.Output[dsl.HTML]}
        outputs[VERDICT_OUTPUT] = dsl.Output[dsl.Artifact]
    annotations = inputs | outputs | {name: type(value) for name, value in defaults.items()}

    def container(*placeholders: Any) -> dsl.ContainerSpec:
        given = dict(zip(annotations, placeholders, strict=True))
        # The launcher downloads each input to its `path`, and uploads each output from there.
        paths = [argument for key in inputs | outputs for argument in (key, given[key].path)]
        arguments = [node.id, encode_config(config), "{{$}}", *paths]
        return dsl.ContainerSpec(str(config.kubeflow.image), COMMAND, arguments)

    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node.id).lower()
    return dsl.container_component(_declared(container, name, annotations, {}))


def _verdict(config: Config) -> Any:
    def verdict(verdict: dsl.Input[dsl.Artifact]) -> dsl.ContainerSpec:
        return dsl.ContainerSpec(str(config.kubeflow.image), _VERDICT_COMMAND, [verdict.path])

    inputs = {VERDICT_OUTPUT: dsl.Input[dsl.Artifact]}
    return dsl.container_component(_declared(verdict, "verdict", inputs, {}))


def _declared(
    function: Callable[..., Any], name: str, annotations: dict[str, Any], defaults: dict[str, Any]
) -> Callable[..., Any]:
    """kfp learns a component's name and interface from the signature of a function."""
    kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
    parameters = [
        inspect.Parameter(key, kind, annotation=annotation, default=defaults.get(key, empty))
        for key, annotation in annotations.items()
    ]
    function.__name__ = name
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return function


def _count_gpus(step: str, asked: int | None, trainer: TrainerSettings) -> int:
    needed = {"Trainer": trainer.workers, "Tuner": 1}.get(step, 0) * (trainer.device == "cuda")
    if asked is not None and asked < needed:
        raise ConfigError(
            f"`kubeflow.resources` gives the {step} {asked} GPUs, but with `trainer.device: cuda` "
            f"it needs {needed}. Raise `gpus`, or leave it out."
        )
    return needed if asked is None else asked


def _configure(task: dsl.PipelineTask, step: str, config: Config) -> None:
    """No display name: backends before 2.14 file a task under it, and then cannot find the task."""
    settings = config.kubeflow
    # Kubeflow's cache does not look into files, so a cached step would serve old data for ever.
    task.set_caching_options(False)
    if step in TRAINING_STEPS:
        task.set_retry(_RETRIES, backoff_duration="30s", backoff_factor=2)
    by_step: dict[Any, Resources] = settings.resources
    own, default = (by_step.get(name, Resources()) for name in (step, "default"))
    if cpu := own.cpu or default.cpu:
        task.set_cpu_request(cpu).set_cpu_limit(cpu)
    if memory := own.memory or default.memory:
        task.set_memory_request(memory).set_memory_limit(memory)
    if gpus := _count_gpus(step, default.gpus if own.gpus is None else own.gpus, config.trainer):
        task.set_accelerator_type(own.gpu_type or default.gpu_type or "nvidia.com/gpu")
        task.set_accelerator_limit(gpus)
    for variable, value in settings.env.items():
        task.set_env_variable(variable, value)

    # Only fields that every backend since 2.0 reads: the oldest refuse kfp-kubernetes's new ones.
    kubernetes = {
        "pvcMount": [{"constant": v.claim, "mountPath": v.mount} for v in settings.volumes],
        "secretAsEnv": [
            {
                "secretName": secret.name,
                "keyToEnv": [
                    {"secretKey": key, "envVar": name} for name, key in secret.env.items()
                ],
            }
            for secret in settings.secrets
            if secret.env
        ],
        "secretAsVolume": [
            {"secretName": secret.name, "mountPath": secret.mount}
            for secret in settings.secrets
            if secret.mount
        ],
    }
    if used := {field: entries for field, entries in kubernetes.items() if entries}:
        task.platform_config["kubernetes"] = used
