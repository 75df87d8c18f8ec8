"""Users' files to Parquet Examples."""

from collections.abc import Sequence

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, artifact_utils, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import BASELINE_INPUT, baseline_of, read_stored, served
from tfx_boost.components.parameters import Given, Text
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.config.section import Section
from tfx_boost.errors import DataError
from tfx_boost.examples.info import SPLITS, TableInfo
from tfx_boost.examples.spans import fetched, select_files
from tfx_boost.examples.writing import write_examples
from tfx_boost.registry.registry import MODEL
from tfx_boost.serving.layout import TABLE_FILE


class ExampleGenSettings(Section):
    data: DataSettings
    label: str
    group: str | None = None
    split: SplitSettings = SplitSettings()
    ignore: list[str] = []


class ExampleGenExecutor(Executor[ExampleGenSettings]):
    NAME, SETTINGS = "ExampleGen", ExampleGenSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: ExampleGenSettings) -> None:
        if baseline := baseline_of(inputs):
            selection = baseline.start.selection
        else:
            selection = select_files(settings.data, RetrainingSettings())
            if not selection.files:
                raise DataError(f"{selection.unfinished[0]} is still being written.")
        with fetched(selection) as (files, eval_files):
            write_examples(
                outputs["examples"],
                settings.data,
                settings.split,
                label=settings.label,
                group=settings.group,
                previous=read_stored(TableInfo, served(inputs, MODEL), TABLE_FILE),
                ignore=settings.ignore,
                files=files,
                eval_files=eval_files,
            )
        examples = outputs.by_key["examples"]
        examples.split_names = artifact_utils.encode_split_names(list(SPLITS))
        examples.set_string_custom_property("payload_format", "FORMAT_PARQUET")
        examples.set_string_custom_property("file_format", "FILE_FORMAT_PARQUET")

    def fingerprint(self, settings: ExampleGenSettings) -> list[str]:
        selection = select_files(settings.data, RetrainingSettings())
        return [*super().fingerprint(settings), selection.model_dump_json()]


class ExampleGen(Step):
    """Reads CSV, Parquet or JSON Lines by column, and splits the rows by a stable rule.

    Args:
        data: The files, and how to read them.
        label: The column to predict.
        group: The column that holds the query, for ranking.
        split: Which rows are held out.
        ignore: Columns that must not decide a row's split.
        baseline: The Baseline's output, in a pipeline with a registry.

    Outputs: `examples`.
    """

    SPEC_CLASS = make_spec(
        inputs={}, optional=BASELINE_INPUT, outputs={"examples": standard_artifacts.Examples}
    )
    EXECUTOR_SPEC = ExecutorClassSpec(ExampleGenExecutor)

    def __init__(
        self,
        *,
        data: Given[DataSettings],
        label: Text,
        group: Text | None = None,
        split: Given[SplitSettings] | None = None,
        ignore: Sequence[str] = (),
        baseline: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            data=data, label=label, group=group, split=split, ignore=ignore, baseline=baseline
        )
