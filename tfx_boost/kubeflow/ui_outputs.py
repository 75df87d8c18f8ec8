"""What Kubeflow's UI shows of the step that has the report: a log, a page, metrics, a verdict."""

import html
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tfx_boost.kubeflow.contract import METRICS_OUTPUT, PAGE_OUTPUT, VERDICT_OUTPUT
from tfx_boost.kubeflow.verdict import write_verdict
from tfx_boost.pipeline.display import plain_console, show_outcome
from tfx_boost.registry.outcome import Outcome
from tfx_boost.registry.registry import REPORT
from tfx_boost.storage.atomic import read_if_there

if TYPE_CHECKING:
    from tfx_boost.registry.monitoring_log import MonitorRecord

Metadata = dict[str, dict[str, Any]]
"""By output, the fields that Kubeflow keeps with it."""


def show_run(outcome: Outcome, paths: dict[str, str]) -> Metadata:
    show_outcome(outcome, plain_console())
    flags = {status: int(outcome.status == status) for status in ("pushed", "staged")}
    flags["refused"] = int(outcome.exit_code != 0)
    return _write_outputs("Pusher", outcome, outcome.metrics | flags, paths)


def show_monitoring(paths: dict[str, str]) -> Metadata:
    # No other step needs what these import.
    from tfx_boost.pipeline.monitor_display import show_check
    from tfx_boost.registry.monitoring_log import RECORD_FILE, MonitorRecord

    record = MonitorRecord.model_validate_json(Path(paths["report"], RECORD_FILE).read_bytes())
    show_check(record, plain_console())
    metrics = {name: score.value for name, score in record.scores.items()}
    metrics |= {"alarm": int(record.exit_code != 0), "rows": record.rows}
    return _write_outputs("Monitor", record, metrics, paths)


def _write_outputs(
    step: str, result: "Outcome | MonitorRecord", metrics: dict[str, float], paths: dict[str, str]
) -> Metadata:
    page, report = Path(paths[PAGE_OUTPUT]), read_if_there(Path(paths["report"], REPORT))
    page.parent.mkdir(parents=True, exist_ok=True)
    page.write_bytes(report or f"<p>No new data. {html.escape(result.reason)}</p>".encode())
    message = f"{result.status}: {result.reason}\nThe report is in the {step}'s {PAGE_OUTPUT}."
    write_verdict(Path(paths[VERDICT_OUTPUT]), result.exit_code, message)
    return {METRICS_OUTPUT: metrics, PAGE_OUTPUT: result.model_dump(include={"status", "reason"})}
