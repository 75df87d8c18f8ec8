"""Examples and a transform graph to a checked SavedModel."""

import json
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, standard_artifacts
from upath import UPath

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import BASELINE_INPUT, read_stored, served
from tfx_boost.components.events import listener
from tfx_boost.components.parameters import Given
from tfx_boost.components.scratch import run_folder
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.decision import DecisionSettings
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.section import Section
from tfx_boost.config.trainer import OF_THE_MACHINE, TrainerSettings
from tfx_boost.contract.interface import keep_interface
from tfx_boost.evaluation.decider import Decider
from tfx_boost.evaluation.evaluator import check_settings
from tfx_boost.evaluation.positive_class import check_decision
from tfx_boost.evaluation.wording import cell
from tfx_boost.examples.info import SPLITS, TableInfo
from tfx_boost.examples.reading import read_as_written, read_split
from tfx_boost.export.constant import constant_margins
from tfx_boost.export.saved_model import export_model
from tfx_boost.export.training_rows import TrainingRows, open_shard
from tfx_boost.export.verification import verify_export
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.storage import load_ensemble, save_ensemble
from tfx_boost.registry.baseline import digest
from tfx_boost.registry.registry import MODEL
from tfx_boost.registry.user_code import source_files
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.digests import write_digests
from tfx_boost.serving.layout import (
    ARTIFACT_FOLDER,
    CARD_FILE,
    ENSEMBLE_FILE,
    MEASURED_FILE,
    TABLE_FILE,
    USUAL_FILE,
)
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.distributed.job import Job
from tfx_boost.trainer.distributed.launch import run_job
from tfx_boost.trainer.training import Training
from tfx_boost.trainer.tuning.result import apply_overrides
from tfx_boost.transform.plan import FeaturePlan
from tfx_boost.validation.usual import USUAL_NAME, Usual

CHECKPOINT_FOLDER = "checkpoints"
CURVE_FILE = "curve.json"
SETTINGS_FILE = "settings.json"
NOTES_FILE = "notes.json"
HYPERPARAMETERS_FILE = "best_hyperparameters.txt"
TRAINING_INPUTS = {
    "examples": standard_artifacts.Examples,
    "transform_graph": standard_artifacts.TransformGraph,
}


class TrainerStepSettings(Section):
    trainer: TrainerSettings = TrainerSettings()
    decision: DecisionSettings = DecisionSettings()
    evaluation: EvaluationSettings = EvaluationSettings()

    @property
    def unweighted(self) -> TrainerSettings:
        """What grows the trees. Class weights move the decision, and would bend probabilities."""
        return self.trainer.model_copy(update={"class_weight": None})


class TrainerExecutor(Executor[TrainerStepSettings]):
    NAME, SETTINGS = "Trainer", TrainerStepSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: TrainerStepSettings) -> None:
        trainer, values = settings.unweighted, {}
        if tuned := inputs.get("hyperparameters"):
            values = json.loads((tuned / HYPERPARAMETERS_FILE).read_bytes())["values"]
            trainer = apply_overrides(trainer, values)
        positions = trainer.may_hold_out
        rows = training_rows(inputs, settings, positions)
        before = read_stored(ModelCard, served(inputs, MODEL), CARD_FILE)
        serving = served(inputs, MODEL) if rows.plan.extends_serving else None
        continued = read_stored(TableInfo, serving, TABLE_FILE)
        decider = Decider(rows, settings.decision, settings.trainer, before, continued)
        serving = serving if decider.may_continue else None
        bases = [serving / it for it in (MEASURED_FILE, ENSEMBLE_FILE)] if serving else []
        checkpoints = progress_folder(inputs, outputs["model"]) / CHECKPOINT_FOLDER
        job = Job(
            **work_on(rows, inputs, positions),
            settings=trainer,
            base=next((base for base in bases if base.exists()), None),
            checkpoints=str(checkpoints),
        )
        training = run_job(job, rows, listener().progressed)

        def train_without(fold: int, fitted: TrainingRows) -> Ensemble:
            on_fold = {
                "arguments": {"positions": False, "splits": ["train"], "fold": fold},
                "settings": _settled(training, trainer),
            }
            return run_job(job.model_copy(update=on_fold), fitted, listener().progressed).ensemble

        def finished(grown: Ensemble) -> Ensemble:
            return replace(decider.calibrated(grown), offset_name=rows.card.exposure)

        card = decider.decide(training.ensemble, trainer, train_without, settings.evaluation.ams)
        measured = ensemble = finished(training.ensemble)
        if rows.info.recipe.refits:
            on_all_rows = {
                "arguments": {"positions": False, "splits": list(SPLITS)},
                "settings": _settled(training, trainer),
                "base": bases[-1] if bases else None,
            }
            job = job.model_copy(update=on_all_rows)
            refit = run_job(job, rows.with_held_out(), listener().progressed)
            ensemble = finished(refit.ensemble)
        learnt = {
            "constant": constant_margins(rows.targets(), ensemble),
            "trained_with": _digest(settings, rows.plan, values),
            "has_digests": True,
        }
        card = card.model_copy(update=learnt)
        if before:
            card = keep_interface(card, before)

        folder = outputs["model"] / ARTIFACT_FOLDER
        notes = export_model(ensemble, card, rows.plan, rows.graph, folder)
        if job.base and load_ensemble(job.base).n_trees == ensemble.n_trees:
            notes.append("The warm start added no tree, as none lowered the held-out loss.")
        if measured is not ensemble:
            save_ensemble(measured, folder / MEASURED_FILE)
        (folder / TABLE_FILE).write_text(rows.info.model_dump_json(), "utf-8")
        if (gate := inputs.get("anomalies")) and (gate / USUAL_NAME).exists():
            usual = Usual.from_json((gate / USUAL_NAME).read_bytes())
            (folder / USUAL_FILE).write_text(
                usual.only({*card.inputs, card.label}).to_json(), "utf-8"
            )
        (outputs["model"] / CURVE_FILE).write_text(training.curve.model_dump_json(), "utf-8")
        chosen = training.settings.model_dump_json(exclude_defaults=True)
        (outputs["model"] / SETTINGS_FILE).write_text(chosen, "utf-8")
        (outputs["model"] / NOTES_FILE).write_text(json.dumps([*decider.notes, *notes]), "utf-8")
        write_digests(folder)
        real_rows = next(read_split(inputs["examples"], "eval"))
        as_written = read_as_written(inputs["examples"])
        verify_export(folder, ServedModel(ensemble, card, rows.transform), real_rows, as_written)
        Checkpoints(checkpoints).clear()


def _digest(settings: TrainerStepSettings, plan: FeaturePlan, tuned: Iterable[str]) -> str:
    """Of what the owner chose. The values that the Tuner finds are its own."""
    chosen = plan.model_dump(mode="json", include={"settings", "targets"}, exclude_defaults=True)
    trainer = settings.trainer.model_dump(
        mode="json", exclude=OF_THE_MACHINE, exclude_defaults=True
    )
    trainer |= settings.decision.model_dump(mode="json", exclude_defaults=True)
    sources = source_files([*plan.settings.import_paths, *settings.trainer.import_paths])
    columns = [[column.kind, *column.sources] for column in plan.columns]
    return digest(
        [chosen, trainer, sorted(tuned), columns, [it.read_bytes().hex() for it in sources]]
    )


def _settled(training: Training, given: TrainerSettings) -> TrainerSettings:
    """Settings that train as many trees of the same kind, and hold nothing out."""
    # Other engines refuse some of the values that were filled in for them.
    settings = training.settings if given.engine == "native" else given
    was_stopped = training.settings.early_stopping
    n_trees = max(training.curve.best_round, 1) if was_stopped else training.settings.n_trees
    return settings.model_copy(update={"n_trees": n_trees, "early_stopping": False})


def progress_folder(inputs: Artifacts, output: Path) -> UPath:
    """Where all hosts, and the next attempt after a kill, find what a step has done so far."""
    if run := run_folder(inputs):
        return run.path if run.may_retry else run.path.parent
    return UPath(output.parent)  # Beside the numbered artifacts of the node's runs.


def work_on(rows: TrainingRows, inputs: Artifacts, positions: bool) -> dict[str, Any]:
    """What tells each worker how to open its share of the training split."""
    return {
        "open_shard": f"{open_shard.__module__}:{open_shard.__name__}",
        "arguments": {"positions": positions, "splits": ["train"]},
        "folders": {key: inputs[key] for key in TRAINING_INPUTS},
        "features": list(rows.plan.features),
        "task": rows.plan.task,
        "classes": [cell(label) for label in rows.plan.classes],
    }


def training_rows(
    inputs: Artifacts, settings: TrainerStepSettings, positions: bool
) -> TrainingRows:
    rows = TrainingRows(inputs["examples"], inputs["transform_graph"], positions)
    # Better now than after the training.
    check_settings(settings.evaluation, rows.plan.task, list(rows.info.types))
    check_decision(settings.decision, rows.card)
    return rows


class Trainer(Step):
    """Trains the trees, exports them with the transform, and checks the export in a new process.

    Args:
        examples: Rows from our ExampleGen or a stock one, with the splits `train` and `eval`.
        transform_graph: From our Transform.
        hyperparameters: From our Tuner. They override `trainer`.
        anomalies: The Gate's output. The model keeps its statistics, to check rows against.
        trainer: The engine and its settings.
        decision: A classifier's positive class and threshold.
        evaluation: The Evaluator's settings, to have them checked before training.
        baseline: The Baseline's output, in a pipeline with a registry.

    Outputs: `model`.
    """

    SPEC_CLASS = make_spec(
        inputs=TRAINING_INPUTS,
        optional={
            "hyperparameters": standard_artifacts.HyperParameters,
            "anomalies": standard_artifacts.ExampleAnomalies,
            **BASELINE_INPUT,
        },
        outputs={"model": standard_artifacts.Model},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(TrainerExecutor)

    def __init__(
        self,
        *,
        examples: BaseChannel,
        transform_graph: BaseChannel,
        hyperparameters: BaseChannel | None = None,
        anomalies: BaseChannel | None = None,
        trainer: Given[TrainerSettings] | None = None,
        decision: Given[DecisionSettings] | None = None,
        evaluation: Given[EvaluationSettings] | None = None,
        baseline: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            examples=examples,
            transform_graph=transform_graph,
            hyperparameters=hyperparameters,
            anomalies=anomalies,
            trainer=trainer,
            decision=decision,
            evaluation=evaluation,
            baseline=baseline,
        )
