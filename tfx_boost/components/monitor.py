"""Live rows against a model. It trains nothing."""

import tempfile
import uuid
from pathlib import Path

from tfx.dsl.components.base.executor_spec import ExecutorClassSpec
from tfx.types import BaseChannel, standard_artifacts

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.artifacts import Explanations, RunReport
from tfx_boost.components.monitor_run import monitor, users_schema, write_check_report
from tfx_boost.components.parameters import Given, Text
from tfx_boost.components.step import Executor, Step, make_spec
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.monitor import MonitorSettings
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import Section
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.errors import ConfigError
from tfx_boost.monitoring.check import check_rows
from tfx_boost.monitoring.pushed_model import PushedModel
from tfx_boost.registry.monitoring_log import RECORD_FILE, MonitorRecord
from tfx_boost.registry.registry import EVALUATION, REPORT
from tfx_boost.serving.user_rows import open_rows
from tfx_boost.storage.location import locate


class MonitorStepSettings(Section):
    rows: str | None = None
    query: str | None = None
    config: Config | None = None
    validation: ValidationSettings = ValidationSettings()
    metrics: EvaluationSettings = EvaluationSettings()
    tolerance: float = MonitorSettings().tolerance


class MonitorExecutor(Executor[MonitorStepSettings]):
    NAME, SETTINGS = "Monitor", MonitorStepSettings

    def run(self, inputs: Artifacts, outputs: Artifacts, settings: MonitorStepSettings) -> None:
        report = outputs["report"] / REPORT
        if settings.config and not inputs.get("model"):
            record = monitor(settings.config, settings.rows, query=settings.query)
            report.write_bytes(locate(str(record.report)).read_bytes())
        elif settings.rows and inputs.get("model") and not settings.config:
            record = _check_artifacts(inputs, settings, settings.rows, report)
        else:
            raise ConfigError("Monitor: give a `config`, or else a `model` and its live `rows`.")
        (outputs["report"] / RECORD_FILE).write_text(record.model_dump_json(), "utf-8")
        outputs.by_key["report"].set_string_custom_property("status", record.status)
        outputs.by_key["report"].set_int_custom_property("alarm", int(record.exit_code != 0))

    def fingerprint(self, settings: MonitorStepSettings) -> list[str]:
        return [uuid.uuid4().hex]  # Live rows change under the same name.


def _check_artifacts(
    inputs: Artifacts, settings: MonitorStepSettings, rows: str, report: Path
) -> MonitorRecord:
    evaluation = inputs.get("evaluation")
    pushed = PushedModel.load(
        "the model",
        inputs["model"],
        settings.validation,
        statistics=inputs.get("statistics"),
        evaluation=evaluation / EVALUATION if evaluation else None,
        explanations=inputs.get("explanations"),
    )
    baseline, other = inputs.get("baseline_model"), None
    if baseline:
        other = PushedModel.load("the baseline", baseline, settings.validation)
    given = {"query": settings.query} if settings.query else {}
    with tempfile.TemporaryDirectory() as scratch:
        files, data = open_rows(pushed.model.card, rows, given, Path(scratch))
        result = check_rows(
            pushed,
            files,
            data,
            Path(scratch),
            settings=settings.metrics,
            tolerance=settings.tolerance,
            other=other,
            schema=users_schema(settings.validation),
        )
    record = MonitorRecord.of(result, source=data.origin)
    write_check_report("Monitor", result, [], record, report)
    return record


class Monitor(Step):
    """Checks live rows. An alarm does not fail the node: its output's property `alarm` is then 1.

    Args:
        config: The whole config. Its serving version is checked, and the check is recorded.
        model: In place of `config`, from our Trainer.
        rows: The live rows: anything that `predict` takes. By default, those of `config.monitor`.
        query: The `SELECT`, if `rows` is a database.
        statistics: Of the model's training data. By default, those that the model holds.
        evaluation: From our Evaluator. Without it, decay cannot be judged.
        explanations: From our Explainer, to rank drift and to compare the predictions.
        baseline_model: Another model, to compare with on the same rows.
        validation: The checks' limits, without a `config`.
        metrics: The settings of the `evaluation` section, without a `config`.
        tolerance: As `monitor.tolerance`, without a `config`.

    Outputs: `report`, with `report.html` and `record.json`.
    """

    SPEC_CLASS = make_spec(
        inputs={},
        optional={
            "model": standard_artifacts.Model,
            "statistics": standard_artifacts.ExampleStatistics,
            "evaluation": standard_artifacts.ModelEvaluation,
            "explanations": Explanations,
            "baseline_model": standard_artifacts.Model,
        },
        outputs={"report": RunReport},
    )
    EXECUTOR_SPEC = ExecutorClassSpec(MonitorExecutor)

    def __init__(
        self,
        *,
        config: Given[Config] | None = None,
        model: BaseChannel | None = None,
        rows: Text | None = None,
        query: Text | None = None,
        statistics: BaseChannel | None = None,
        evaluation: BaseChannel | None = None,
        explanations: BaseChannel | None = None,
        baseline_model: BaseChannel | None = None,
        validation: Given[ValidationSettings] | None = None,
        metrics: Given[EvaluationSettings] | None = None,
        tolerance: float | None = None,
    ) -> None:
        super().__init__(
            config=config,
            model=model,
            rows=rows,
            query=query,
            statistics=statistics,
            evaluation=evaluation,
            explanations=explanations,
            baseline_model=baseline_model,
            validation=validation,
            metrics=metrics,
            tolerance=tolerance,
        )
