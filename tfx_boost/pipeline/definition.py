"""The one TFX pipeline that every runner runs."""

from typing import Any

from tfx.orchestration import metadata
from tfx.orchestration.pipeline import Pipeline

from tfx_boost import components
from tfx_boost.config.pipeline import Config


def build_pipeline(config: Config) -> Pipeline:
    nodes = []
    channels: dict[str, Any] = {}

    def add(component: Any, **settings: Any) -> None:
        """Each input is the output of the same name, where an earlier node has one."""
        inputs = {key: channels[key] for key in component.SPEC_CLASS.INPUTS if key in channels}
        nodes.append(component(**inputs, **settings))
        channels.update(nodes[-1].outputs)

    targets = config.model_dump(include={"label", "objective", "weight", "exposure", "group"})
    training = {"trainer": config.trainer, "evaluation": config.evaluation}
    add(components.Baseline, config=config)
    add(
        components.ExampleGen,
        data=config.data,
        label=config.label,
        group=config.group,
        split=config.split,
        ignore=[*config.features.exclude, *filter(None, [config.weight])],
    )
    add(components.StatisticsGen, features=config.features, beam_args=config.beam_args)
    add(components.SchemaGen, validation=config.validation)
    add(components.Gate, **targets, validation=config.validation, features=config.features)
    add(
        components.Transform,
        **targets,
        features=config.features,
        warm_start=config.retraining.warm_start,
        beam_args=config.beam_args,
    )
    if config.tuner:
        add(components.Tuner, **training, tuner=config.tuner)
    add(components.Trainer, **training)
    class_weighted = config.trainer.class_weight is not None
    add(components.Evaluator, evaluation=config.evaluation, class_weighted=class_weighted)
    add(components.Explainer, explain=config.explain)
    add(components.Pusher, config=config)

    database = str(config.work_folder / "metadata.db")
    return Pipeline(
        pipeline_name=config.name,
        pipeline_root=str(config.work_folder / "artifacts"),
        components=nodes,
        metadata_connection_config=metadata.sqlite_metadata_connection_config(database),
        # TFX's cache knows files by size and time. The Baseline node compares their content.
        enable_cache=False,
    )
