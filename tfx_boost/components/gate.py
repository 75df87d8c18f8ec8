"""The validation that stops a run."""

from collections.abc import Sequence

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, artifact_utils, standard_artifacts

from tfx_boost.analysis.explanation_files import SUMMARY_FILE, ExplanationSummary
from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import BASELINE_INPUT, baseline_of, read_stored, served
from tfx_boost.components.parameters import Given, Text
from tfx_boost.components.scratch import step_workers
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.features import FeatureSettings
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.errors import GateError
from tfx_boost.evaluation.label_meaning import changed_labels
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.examples.info import SPLITS, TableInfo
from tfx_boost.examples.reading import labelled, read_info
from tfx_boost.registry.registry import EVALUATION, EXPLANATIONS, MODEL, STATISTICS, VALIDATION
from tfx_boost.serving.layout import PLAN_FILE, TABLE_FILE
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.sharding.workers import Workers
from tfx_boost.transform.plan import FeaturePlan, Targets
from tfx_boost.transform.planning import candidate_columns, unused_columns
from tfx_boost.transform.schema import treatments
from tfx_boost.validation.findings import Validation
from tfx_boost.validation.gate import ServingData, validate
from tfx_boost.validation.schema import read_schema


class GateSettings(Targets):
    validation: ValidationSettings = ValidationSettings()
    features: FeatureSettings = FeatureSettings()
    beam_args: list[str] = []


class GateExecutor(Executor[GateSettings]):
    NAME, SETTINGS = "Gate", GateSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: GateSettings) -> None:
        with step_workers(inputs, outputs, settings.beam_args) as workers:
            self._check(inputs, outputs, settings, workers)

    def _check(
        self, inputs: Artifacts, outputs: Artifacts, settings: GateSettings, workers: Workers
    ) -> None:
        baseline, model = baseline_of(inputs), served(inputs, MODEL)
        info, statistics = read_stored(TableInfo, model, TABLE_FILE), served(inputs, STATISTICS)
        examples = labelled(inputs["examples"], settings.label)
        now, plan = read_info(examples), read_stored(FeaturePlan, model, PLAN_FILE)
        names = list(now.types | (info.types if info else {}))
        unused = unused_columns(names, settings, settings.features, plan)
        by_schema = treatments(read_schema(inputs["schema"]), now.types)
        dropped = {name for name in by_schema if by_schema[name] == "dropped"}
        unused |= dropped.difference(settings.columns.values())
        # Of the serving model's inputs, the Evaluator must know which were dropped as leaks.
        screened = {*candidate_columns(names, settings, settings.features, plan)}
        screened.update(plan.inputs if plan else ())
        serving, changed = None, []
        if model and plan and plan.targets.columns == settings.columns:
            then = read_stored(Evaluation, served(inputs, EVALUATION))
            changed = list(changed_labels(ServedModel.load(model), then, examples, now))
        if info and statistics:
            passed = read_stored(Validation, served(inputs, VALIDATION))
            is_same_label = plan and plan.targets.label == settings.label
            scores = passed.leak_scores if passed and is_same_label else {}
            explained = read_stored(ExplanationSummary, served(inputs, EXPLANATIONS), SUMMARY_FILE)
            serving = ServingData(
                info, statistics, scores, explained.importance if explained else {}
            )
        validation = validate(
            inputs["examples"],
            inputs["statistics"],
            inputs["schema"],
            outputs["anomalies"],
            settings.validation,
            label=settings.label,
            baseline=serving,
            ignore=unused,
            accepted=baseline.start.state.accepted_findings if baseline else (),
            screened=[it for it in now.types if it in screened and it != settings.label],
            free_text={*settings.features.texts, *(plan.texts if plan else ())},
            found=changed,
            workers=workers,
        )
        (outputs["anomalies"] / VALIDATION).write_text(validation.model_dump_json(), "utf-8")
        outputs.by_key["anomalies"].split_names = artifact_utils.encode_split_names(list(SPLITS))
        if validation.stop:
            if baseline is None:
                raise GateError(validation.reason)
            outputs.mark_stopped()


class Gate(Step):
    """Stops broken data. Without a `baseline` there is nowhere to record that, so it raises.

    Args:
        examples: Rows from our ExampleGen or a stock one, with the splits `train` and `eval`.
        statistics: From our StatisticsGen or the stock one.
        schema: An edited one is enforced.
        label: The column to predict.
        objective: The loss. By default the label decides.
        weight: The column of each row's weight.
        exposure: The column that a count or an amount is proportional to.
        group: The column that holds the query, for ranking.
        validation: The checks' limits, and the path of your own schema.
        features: Columns that it leaves out are not checked.
        beam_args: The runner for the few checks that go over all rows of a column.
        baseline: The Baseline's output, in a pipeline with a registry.

    Outputs: `anomalies`.
    """

    SPEC_CLASS = make_spec(
        inputs={
            "examples": standard_artifacts.Examples,
            "statistics": standard_artifacts.ExampleStatistics,
            "schema": standard_artifacts.Schema,
        },
        optional=BASELINE_INPUT,
        outputs={"anomalies": standard_artifacts.ExampleAnomalies},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(GateExecutor)

    def __init__(
        self,
        *,
        examples: BaseChannel,
        statistics: BaseChannel,
        schema: BaseChannel,
        label: Text,
        objective: Text | None = None,
        weight: Text | None = None,
        exposure: Text | None = None,
        group: Text | None = None,
        validation: Given[ValidationSettings] | None = None,
        features: Given[FeatureSettings] | None = None,
        beam_args: Sequence[str] = (),
        baseline: BaseChannel | None = None,
    ) -> None:
        super().__init__(
            examples=examples,
            statistics=statistics,
            schema=schema,
            label=label,
            objective=objective,
            weight=weight,
            exposure=exposure,
            group=group,
            validation=validation,
            features=features,
            beam_args=beam_args,
            baseline=baseline,
        )
