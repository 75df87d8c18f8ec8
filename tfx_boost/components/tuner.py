"""Examples and a transform graph to the best trainer settings."""

import json

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import BASELINE_INPUT, read_stored, served
from tfx_boost.components.events import listener
from tfx_boost.components.parameters import Given
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.components.trainer import (
    HYPERPARAMETERS_FILE,
    TRAINING_INPUTS,
    TrainerStepSettings,
    progress_folder,
    training_rows,
    work_on,
)
from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.registry.registry import TUNING
from tfx_boost.storage.atomic import remove_files
from tfx_boost.trainer.distributed.job import Search
from tfx_boost.trainer.distributed.launch import run_search
from tfx_boost.trainer.tuning.result import Tuning

TUNING_FILE = "tuning.json"
_JOURNAL_FILE = "journal.json"


class TunerStepSettings(TrainerStepSettings):
    tuner: TunerSettings = TunerSettings()


class TunerExecutor(Executor[TunerStepSettings]):
    NAME, SETTINGS = "Tuner", TunerStepSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: TunerStepSettings) -> None:
        # Only a run that tunes should pay for importing the Gaussian process.
        from tfx_boost.trainer.tuning.search import reused

        rows, folder = training_rows(inputs, settings, positions=True), outputs["hyperparameters"]
        journal = progress_folder(inputs, folder) / _JOURNAL_FILE
        search = Search(
            **work_on(rows, inputs, positions=True),
            settings=settings.unweighted,
            tuner=settings.tuner,
            by_time=rows.info.recipe.method == "time",
            journal=str(journal),
        )
        previous = read_stored(Tuning, served(inputs, TUNING), TUNING_FILE)
        tuning = reused(
            previous, search.features, search.task, search.settings, search.tuner, search.by_time
        ) or run_search(search, rows, listener().progressed)
        (folder / TUNING_FILE).write_text(tuning.model_dump_json(), "utf-8")
        (folder / HYPERPARAMETERS_FILE).write_text(json.dumps(tuning.hyperparameters()), "utf-8")
        remove_files(journal.parent, [journal.name])


class Tuner(Step):
    """Searches for the Trainer's settings by cross-validation on the training split.

    Args:
        examples: Rows from our ExampleGen or a stock one, with the splits `train` and `eval`.
        transform_graph: From our Transform.
        tuner: The search space and the budget.
        trainer: The settings that the search starts from.
        decision: The Trainer's, to have it checked before the search.
        evaluation: The Evaluator's settings, to have them checked before training.
        baseline: The Baseline's output, in a pipeline with a registry.

    Outputs: `hyperparameters`.
    """

    SPEC_CLASS = make_spec(
        inputs=TRAINING_INPUTS,
        optional=BASELINE_INPUT,
        outputs={"hyperparameters": standard_artifacts.HyperParameters},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(TunerExecutor)

    def __init__(
        self,
        *,
        examples: BaseChannel,
        transform_graph: BaseChannel,
        tuner: Given[TunerSettings] | None = None,
        trainer: Given[TrainerSettings] | None = None,
        decision: Given[DecisionSettings] | None = None,
        evaluation: Given[EvaluationSettings] | None = None,
        baseline: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            examples=examples,
            transform_graph=transform_graph,
            tuner=tuner,
            trainer=trainer,
            decision=decision,
            evaluation=evaluation,
            baseline=baseline,
        )
