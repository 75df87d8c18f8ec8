"""The one TFX pipeline that every runner runs, and the one that monitors its model."""

from typing import Any

from tfx.orchestration import metadata
from tfx.orchestration.pipeline import Pipeline

from tfx_boost import components
from tfx_boost.config.pipeline import Config
from tfx_boost.pipeline.early_reading import reading_settings


def node_settings(config: Config, in_pods: bool = False) -> dict[str, dict[str, Any]]:
    """The names of the components that `config` calls for, in order, with the settings of each."""
    targets = config.model_dump(include={"label", "objective", "weight", "exposure", "group"})
    training = {name: getattr(config, name) for name in ("trainer", "decision", "evaluation")}
    return {
        "Baseline": {"config": config, "in_pods": in_pods},
        "ExampleGen": {**reading_settings(config), "beam_args": config.beam_args},
        "StatisticsGen": {"features": config.features, "beam_args": config.beam_args},
        "SchemaGen": {"validation": config.validation},
        "Gate": {
            **targets,
            "validation": config.validation,
            "features": config.features,
            "beam_args": config.beam_args,
        },
        "Transform": {
            **targets,
            "features": config.features,
            "warm_start": config.retraining.warm_start,
            "beam_args": config.beam_args,
        },
        **({"Tuner": {**training, "tuner": config.tuner}} if config.tuner else {}),
        "Trainer": training,
        "Evaluator": {"evaluation": config.evaluation, "beam_args": config.beam_args},
        "Explainer": {"explain": config.explain},
        "Pusher": {"config": config},
    }


def monitoring_settings(config: Config) -> dict[str, dict[str, Any]]:
    return {"Monitor": {"config": config}}


def build_pipeline(config: Config) -> Pipeline:
    return _build(config, config.name, node_settings(config))


def build_monitoring_pipeline(config: Config) -> Pipeline:
    """It checks the rows of the `monitor` section against the serving version."""
    return _build(config, config.monitor.pipeline_name(config.name), monitoring_settings(config))


def _build(config: Config, pipeline_name: str, steps: dict[str, dict[str, Any]]) -> Pipeline:
    nodes = []
    channels: dict[str, Any] = {}
    for name, settings in steps.items():
        component = getattr(components, name)
        # Each input is the output of the same name, where an earlier node has one.
        inputs = {key: channels[key] for key in component.SPEC_CLASS.INPUTS if key in channels}
        nodes.append(component(**inputs, **settings))
        channels.update(nodes[-1].outputs)

    database = str(config.work_folder / "metadata.db")
    return Pipeline(
        pipeline_name=pipeline_name,
        pipeline_root=str(config.work_folder / "artifacts"),
        components=nodes,
        metadata_connection_config=metadata.sqlite_metadata_connection_config(database),
        # The Baseline node knows whether anything is new.
        enable_cache=False,
    )
