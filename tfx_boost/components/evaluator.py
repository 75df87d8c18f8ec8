"""Metrics and the blessing."""

from collections.abc import Sequence

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import BASELINE_INPUT, baseline_of, read_stored, served
from tfx_boost.components.parameters import Given
from tfx_boost.components.scratch import step_workers
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.section import Section
from tfx_boost.contract.interface import breaking_changes
from tfx_boost.evaluation.baselines import before_refit, open_baselines
from tfx_boost.evaluation.evaluator import evaluate
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.evaluation.tfma_layout import write_tfma_layout
from tfx_boost.examples.reading import labelled, read_info, read_split
from tfx_boost.examples.shards import StoredRows
from tfx_boost.registry.registry import EVALUATION, MODEL, VALIDATION
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import CARD_FILE, find_model
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.sharding.workers import Workers
from tfx_boost.validation.findings import Validation

BLESSED_FILE = "BLESSED"
MODEL_INPUTS = {"examples": standard_artifacts.Examples, "model": standard_artifacts.Model}


class EvaluatorSettings(Section):
    evaluation: EvaluationSettings = EvaluationSettings()
    class_weighted: bool = False
    beam_args: list[str] = []


class EvaluatorExecutor(Executor[EvaluatorSettings]):
    NAME, SETTINGS = "Evaluator", EvaluatorSettings

    def _evaluate(
        self, inputs: Artifacts, settings: EvaluatorSettings, workers: Workers
    ) -> Evaluation:
        candidate, baseline = ServedModel.load(inputs["model"]), baseline_of(inputs)
        examples = labelled(inputs["examples"], candidate.card.label)
        folders = baseline.models if baseline else {}
        if resolved := inputs.get("baseline_model"):
            folders["serving"] = find_model(resolved)
        validation = read_stored(Validation, inputs.get("anomalies"), VALIDATION)
        scores = validation.leak_scores if validation else {}
        dropped_leaks = [it for it in scores if scores[it] == 0 and it not in candidate.card.inputs]
        measured = before_refit(candidate, inputs["model"])
        before = read_stored(ModelCard, served(inputs, MODEL), CARD_FILE)
        card = candidate.card
        targets = filter(None, [card.label, card.weight, card.exposure, card.group])
        return evaluate(
            measured or candidate,
            open_baselines(folders, examples, candidate.card, dropped_leaks),
            StoredRows.open(examples, ["eval"], workers=workers),
            settings.evaluation,
            waived_gates=baseline.start.state.waived_gates if baseline else (),
            refit=candidate if measured else None,
            units=read_info(examples).recipe.units,
            class_weighted=settings.class_weighted,
            training_rows=read_split(examples, "train", list(targets)),
            interface_changes=breaking_changes(candidate.card, before) if before else (),
        )

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: EvaluatorSettings) -> None:
        with step_workers(inputs, outputs, settings.beam_args) as workers:
            evaluation = self._evaluate(inputs, settings, workers)
        folder = outputs["evaluation"]
        write_tfma_layout(
            evaluation,
            folder,
            model_location=inputs.by_key["model"].uri,
            data_location=inputs.by_key["examples"].uri,
        )
        (folder / EVALUATION).write_text(evaluation.model_dump_json(), "utf-8")

        # What the stock Pusher and the stock resolver of the latest blessed model read.
        verdict = BLESSED_FILE if evaluation.blessed else f"NOT_{BLESSED_FILE}"
        (outputs["blessing"] / verdict).write_text(evaluation.reason, "utf-8")
        blessing, model = outputs.by_key["blessing"], inputs.by_key["model"]
        blessing.set_int_custom_property("blessed", int(evaluation.blessed))
        blessing.set_int_custom_property("current_model_id", model.id)


class Evaluator(Step):
    """Measures the model, compares it with earlier ones, and always gives a verdict.

    Args:
        examples: Rows from our ExampleGen or a stock one, with the splits `train` and `eval`.
        model: From our Trainer.
        baseline_model: The model to beat, such as a resolver's latest blessed one.
        anomalies: The Gate's output. Earlier models are scored without the leaks that it found.
        evaluation: Metrics, slices and gates.
        class_weighted: Judge a classifier by `auc` and not by `log_loss`.
        beam_args: The runner that scores the rows. By default, this process does.
        baseline: The Baseline's output, in a pipeline with a registry.

    Outputs: `evaluation`, which TFMA can load, and `blessing`.
    """

    SPEC_CLASS = make_spec(
        inputs=MODEL_INPUTS,
        optional={
            "baseline_model": standard_artifacts.Model,
            "anomalies": standard_artifacts.ExampleAnomalies,
            **BASELINE_INPUT,
        },
        outputs={
            "evaluation": standard_artifacts.ModelEvaluation,
            "blessing": standard_artifacts.ModelBlessing,
        },
    )
    EXECUTOR_SPEC = ExecutorClassSpec(EvaluatorExecutor)

    def __init__(
        self,
        *,
        examples: BaseChannel,
        model: BaseChannel,
        baseline_model: BaseChannel | None = None,
        anomalies: BaseChannel | None = None,
        evaluation: Given[EvaluationSettings] | None = None,
        class_weighted: bool = False,
        beam_args: Sequence[str] = (),
        baseline: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            examples=examples,
            model=model,
            baseline_model=baseline_model,
            anomalies=anomalies,
            evaluation=evaluation,
            class_weighted=class_weighted,
            beam_args=beam_args,
            baseline=baseline,
        )
