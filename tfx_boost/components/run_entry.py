"""A run's entry in the registry. Call all of this under the registry's lock."""

import shutil
import tempfile
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.config.pipeline import Config
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.examples.info import ROW_HASHES
from tfx_boost.registry import registry as entry
from tfx_boost.registry.actor import current_actor
from tfx_boost.registry.baseline import BaselineFolder, RunStart, staged_to_wait_for
from tfx_boost.registry.outcome import how_to_promote
from tfx_boost.registry.push_rules import best_so_far, refusal_of
from tfx_boost.registry.record import Record, RegistryState
from tfx_boost.report import ReportContent, write_report
from tfx_boost.serving.layout import ARTIFACT_FOLDER


def own_entry(registry: entry.Registry, start: RunStart) -> Record | None:
    """That of an earlier attempt at this step. Later entries may have copied its lineage."""
    before = start.state.latest.number if start.state.latest else 0
    since = takewhile(lambda record: record.number > before, registry.newest_first())
    own = [record for record in since if record.lineage.get("run_id") == start.run_id]
    return own[-1] if own else None


def done_by_another(
    config: Config, registry: entry.Registry, state: RegistryState, start: RunStart
) -> str | None:
    """Why this run has nothing to add, if another with the same data and settings was quicker."""
    if state.has_seen(start.key) and state.version != start.state.version:
        return "Another run has just pushed the same."
    if (staged := staged_to_wait_for(config, registry, state)) and staged.key == start.key:
        return f"Another run has just staged the same, as entry {staged.number}."
    return None


def add_entry(
    config: Config,
    registry: entry.Registry,
    state: RegistryState,
    inputs: Artifacts,
    start: RunStart,
    content: ReportContent,
    report_folder: Path,
) -> Record:
    """Gives the verdict, writes the report, records both and, if all is well, pushes."""
    baseline, evaluation = BaselineFolder(inputs["baseline"]), content.evaluation
    assert content.table is not None
    assert content.validation is not None
    number, version = registry.next_entry()
    verdict: dict[str, Any]
    if evaluation is None:
        verdict = {"status": "invalid_data", "reason": content.validation.reason}
    elif refusal := refusal_of(evaluation, baseline, state):
        verdict = {"status": "not_blessed", "reason": refusal.reason, "gates": refusal.gates}
    else:
        best = number if evaluation.clearly_better else best_so_far(baseline, state) or number
        verdict = {"status": "pushed", "reason": evaluation.reason, "best": best}
        if config.push == "manual":
            verdict |= {"status": "staged", "compared_with": registry.serving.fingerprint()}
            verdict["reason"] += f" {how_to_promote(number)}"
        else:
            verdict["version"] = version
    record = Record(
        number=number,
        key=start.key,
        rows=content.table.rows,
        actor=current_actor(config),
        seconds=_seconds(inputs),
        findings=[(it.column, it.kind) for it in content.validation.findings if it.stops],
        lineage=dict(content.lineage),
        **_measured(evaluation),
        **verdict,
    )
    write_report(_with_verdict(content, record), report_folder / entry.REPORT)
    with tempfile.TemporaryDirectory() as scratch:
        _gather_entry(inputs, report_folder, record, Path(scratch))
        registry.add(record, Path(scratch))
    if config.retraining.keep_versions:
        registry.prune(config.retraining.keep_versions)
    return record


def _measured(evaluation: Evaluation | None) -> dict[str, Any]:
    if evaluation is None:
        return {}
    fields = evaluation.model_dump(include={"metrics", "confidence", "positive", "threshold"})
    intervals = {name: (score.low, score.high) for name, score in evaluation.scores.items()}
    return fields | {"intervals": {name: it for name, it in intervals.items() if None not in it}}


def _with_verdict(content: ReportContent, record: Record) -> ReportContent:
    return replace(
        content,
        status=record.status,
        reason=record.reason,
        version=record.version,
        finished=f"{record.time:%Y-%m-%d %H:%M} UTC",
        lineage={"entry": record.number, "run_by": str(record.actor), **content.lineage},
    )


def _seconds(inputs: Artifacts) -> dict[str, float]:
    artifacts = sorted(inputs.by_key.values(), key=lambda artifact: artifact.id)
    return {
        artifact.get_string_custom_property("step"): artifact.get_float_custom_property("seconds")
        for artifact in artifacts
        if artifact.has_custom_property("step")
    }


def _gather_entry(inputs: Artifacts, report_folder: Path, record: Record, folder: Path) -> None:
    """What the registry keeps: of a refused run the reasons, and of any other the model too."""
    parts = {
        entry.REPORT: report_folder / entry.REPORT,
        entry.SCHEMA: inputs["schema"],
        entry.VALIDATION: inputs["anomalies"] / entry.VALIDATION,
        entry.EVALUATION: inputs["evaluation"] / entry.EVALUATION,
    }
    if record.status in ("pushed", "staged"):
        parts[entry.MODEL] = inputs["model"] / ARTIFACT_FOLDER
        parts[entry.STATISTICS] = inputs["statistics"]
        parts[entry.ROW_HASHES] = inputs["examples"] / ROW_HASHES
        parts[entry.EXPLANATIONS] = inputs["explanations"]
        if tuning := inputs.get("hyperparameters"):
            parts[entry.TUNING] = tuning
    for name, source in parts.items():
        if source.exists():
            (shutil.copytree if source.is_dir() else shutil.copyfile)(source, folder / name)
