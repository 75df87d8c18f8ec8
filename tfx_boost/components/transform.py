"""Feature columns to a TensorFlow Transform graph."""

import functools

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts

from tfx_boost.components.baseline import BASELINE_INPUT, read_stored, served
from tfx_boost.components.step import Artifacts, Executor, Step, make_spec
from tfx_boost.config.features import FeatureSettings
from tfx_boost.registry.registry import MODEL
from tfx_boost.serving.layout import PLAN_FILE, TABLE_FILE
from tfx_boost.tables.examples import labelled, read_info, read_split
from tfx_boost.tables.held_out import keeps_held_out
from tfx_boost.tables.info import TableInfo, lost_columns
from tfx_boost.tables.parts import list_parts, read_lists
from tfx_boost.transform.artifact import write_transform
from tfx_boost.transform.plan import FeaturePlan, Targets
from tfx_boost.transform.planning import plan_features
from tfx_boost.transform.warm_start import extend_plan


class TransformSettings(Targets):
    features: FeatureSettings = FeatureSettings()
    warm_start: bool = False
    beam_args: list[str] = []


class TransformExecutor(Executor[TransformSettings]):
    NAME, SETTINGS = "Transform", TransformSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: TransformSettings) -> None:
        examples = labelled(inputs["examples"], settings.label)
        info = read_info(examples)
        previous = read_stored(FeaturePlan, served(inputs, MODEL), PLAN_FILE)
        plan = plan_features(
            functools.partial(read_split, examples, "train"),
            info.types,
            info.data.markers if info.data else lambda _: [],
            Targets(**settings.model_dump(include=set(Targets.model_fields))),
            settings.features,
            previous,
            lost_columns(info.files),
        )
        if settings.warm_start and previous:
            earlier = read_stored(TableInfo, served(inputs, MODEL), TABLE_FILE)
            same_split = earlier is not None and keeps_held_out(earlier, info)
            plan = extend_plan(previous, plan, same_split)
        parts = list(list_parts(examples, "train").values())
        write_transform(plan, outputs["transform_graph"], parts, read_lists, settings.beam_args)


class Transform(Step):
    """Infers and fits the feature columns, and decides the objective.

    Settings: `label`, and optionally `objective`, `weight`, `exposure`, `group`, `features`,
    `warm_start` and `beam_args`. Inputs: `examples`, and optionally `anomalies`, to wait for the
    gate, and `baseline`. Output: `transform_graph`.
    """

    SPEC_CLASS = make_spec(
        inputs={"examples": standard_artifacts.Examples},
        optional={"anomalies": standard_artifacts.ExampleAnomalies, **BASELINE_INPUT},
        outputs={"transform_graph": standard_artifacts.TransformGraph},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(TransformExecutor)
