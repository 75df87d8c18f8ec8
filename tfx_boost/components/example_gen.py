"""Users' tables to Parquet Examples."""

import json
import uuid
from collections.abc import Sequence

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, artifact_utils, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import BASELINE_INPUT, baseline_of, served
from tfx_boost.components.parameters import Given, Text
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.config.section import Section
from tfx_boost.errors import DataError
from tfx_boost.examples.fetching import fetched
from tfx_boost.examples.head_start import ExamplesTask, take_written
from tfx_boost.examples.info import SPLITS
from tfx_boost.examples.spans import select_files
from tfx_boost.examples.writing import workers_for
from tfx_boost.registry.registry import MODEL, ROW_HASHES
from tfx_boost.serving.layout import TABLE_FILE
from tfx_boost.sharding.workers import check_options
from tfx_boost.storage.atomic import read_if_there

DIGESTS_FILE = "snapshots.json"


class ExampleGenSettings(Section):
    data: DataSettings
    label: str
    group: str | None = None
    split: SplitSettings = SplitSettings()
    ignore: list[str] = []
    beam_args: list[str] = []


class ExampleGenExecutor(Executor[ExampleGenSettings]):
    NAME, SETTINGS = "ExampleGen", ExampleGenSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: ExampleGenSettings) -> None:
        if baseline := baseline_of(inputs):
            selection = baseline.start.selection
        else:
            selection = select_files(settings.data, RetrainingSettings())
            if not selection.files:
                raise DataError(f"{selection.unfinished[0]} is still being written.")
        check_options(settings.beam_args)
        model = served(inputs, MODEL)
        previous = read_if_there(model / TABLE_FILE) if model else None
        task = ExamplesTask(selection=selection, previous=previous, **dict(settings))
        workers = workers_for(outputs["examples"], settings.beam_args)
        with fetched(selection, settings.data, outputs["examples"], workers=workers) as rows:
            (outputs["examples"] / DIGESTS_FILE).write_text(json.dumps(rows.digests), "utf-8")
            if baseline and baseline.start.having_read(rows.digests).nothing_new:
                outputs.mark_stopped()
                return
            if not take_written(task, outputs["examples"]):
                task.write(
                    outputs["examples"], rows, served(inputs, ROW_HASHES), settings.beam_args
                )
        examples = outputs.by_key["examples"]
        examples.split_names = artifact_utils.encode_split_names(list(SPLITS))
        examples.set_string_custom_property("payload_format", "FORMAT_PARQUET")
        examples.set_string_custom_property("file_format", "FILE_FORMAT_PARQUET")

    def fingerprint(self, settings: ExampleGenSettings) -> list[str]:
        if settings.data.database:  # Only running the query tells what it holds.
            return [uuid.uuid4().hex]
        selection = select_files(settings.data, RetrainingSettings())
        return [*super().fingerprint(settings), selection.model_dump_json()]


class ExampleGen(Step):
    """Reads files, a Delta Lake table or a query, and splits the rows by a stable rule.

    Args:
        data: The table, and how to read it.
        label: The column to predict.
        group: The column that holds the query, for ranking.
        split: Which rows are held out.
        ignore: Columns that must not decide a row's split.
        beam_args: Apache Beam's options, to read and split the rows on that runner.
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
        beam_args: Sequence[str] = (),
    ) -> None:
        super().__init__(
            data=data,
            label=label,
            group=group,
            split=split,
            ignore=ignore,
            baseline=baseline,
            beam_args=beam_args,
        )
