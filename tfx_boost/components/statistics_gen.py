"""TFDV's statistics, computed on Arrow batches."""

from collections.abc import Sequence

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, artifact_utils, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.parameters import Given
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.features import FeatureSettings
from tfx_boost.config.section import Section
from tfx_boost.examples.info import SPLITS
from tfx_boost.validation.statistics import write_statistics


class StatisticsGenSettings(Section):
    features: FeatureSettings = FeatureSettings()
    beam_args: list[str] = []


class StatisticsGenExecutor(Executor[StatisticsGenSettings]):
    NAME, SETTINGS = "StatisticsGen", StatisticsGenSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: StatisticsGenSettings) -> None:
        write_statistics(
            inputs["examples"],
            outputs["statistics"],
            settings.beam_args,
            settings.features.categories,
        )
        outputs.by_key["statistics"].split_names = artifact_utils.encode_split_names(list(SPLITS))


class StatisticsGen(Step):
    """Statistics of each split, and of each new span on its own.

    Args:
        examples: Rows from our ExampleGen or a stock one, with the splits `train` and `eval`.
        features: Whole numbers that it declares as categories are counted as such.
        beam_args: Apache Beam's options, to compute them on that runner.

    Outputs: `statistics`.
    """

    SPEC_CLASS = make_spec(
        inputs={"examples": standard_artifacts.Examples},
        outputs={"statistics": standard_artifacts.ExampleStatistics},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(StatisticsGenExecutor)

    def __init__(
        self,
        *,
        examples: BaseChannel,
        features: Given[FeatureSettings] | None = None,
        beam_args: Sequence[str] = (),
    ) -> None:
        super().__init__(examples=examples, features=features, beam_args=beam_args)
