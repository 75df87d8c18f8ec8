"""TFDV's schema."""

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import standard_artifacts

from tfx_boost.components.step import Artifacts, Executor, Step, make_spec
from tfx_boost.config.section import Section
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.validation.schema import write_schema


class SchemaGenSettings(Section):
    validation: ValidationSettings = ValidationSettings()


class SchemaGenExecutor(Executor[SchemaGenSettings]):
    NAME, SETTINGS = "SchemaGen", SchemaGenSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: SchemaGenSettings) -> None:
        write_schema(inputs["statistics"], outputs["schema"], settings.validation)


class SchemaGen(Step):
    """The user's edited schema, or else one inferred from the statistics.

    Settings: optionally `validation`. Input: `statistics`. Output: `schema`.
    """

    SPEC_CLASS = make_spec(
        inputs={"statistics": standard_artifacts.ExampleStatistics},
        outputs={"schema": standard_artifacts.Schema},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(SchemaGenExecutor)
