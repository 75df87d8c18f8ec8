"""TFDV's schema."""

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.parameters import Given
from tfx_boost.components.step import Executor, Step, make_spec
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

    Args:
        statistics: From our StatisticsGen or the stock one.
        validation: Its `schema_path` names your own schema.

    Outputs: `schema`.
    """

    SPEC_CLASS = make_spec(
        inputs={"statistics": standard_artifacts.ExampleStatistics},
        outputs={"schema": standard_artifacts.Schema},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(SchemaGenExecutor)

    def __init__(
        self, *, statistics: BaseChannel, validation: Given[ValidationSettings] | None = None
    ) -> None:
        super().__init__(statistics=statistics, validation=validation)
