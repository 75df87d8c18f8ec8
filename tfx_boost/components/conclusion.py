"""How a run ends: the verdict, the report, the record and, if all is well, the push."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import read_stored
from tfx_boost.components.example_gen import DIGESTS_FILE
from tfx_boost.components.scratch import run_folder
from tfx_boost.components.trainer import CURVE_FILE, NOTES_FILE, SETTINGS_FILE
from tfx_boost.components.tuner import TUNING_FILE
from tfx_boost.config.pipeline import Config
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.evaluation.wording import apart
from tfx_boost.examples.info import ROW_HASHES
from tfx_boost.examples.reading import read_info
from tfx_boost.registry import registry as entry
from tfx_boost.registry.actor import current_actor
from tfx_boost.registry.announcements import announce
from tfx_boost.registry.baseline import (
    BaselineFolder,
    RunStart,
    back_to_serving,
    staged_to_wait_for,
)
from tfx_boost.registry.client_changes import decision_change, decision_of
from tfx_boost.registry.outcome import Outcome, how_to_promote, nothing_new_outcome
from tfx_boost.registry.record import MEASURED, Record, RegistryState
from tfx_boost.registry.registry import open_registry
from tfx_boost.report import ReportContent, write_report
from tfx_boost.runtime.libraries import library_versions
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.layout import ARTIFACT_FOLDER, CARD_FILE
from tfx_boost.trainer.curve import Curve
from tfx_boost.trainer.tuning.result import Tuning
from tfx_boost.transform.plan import PLAN_NAME, FeaturePlan
from tfx_boost.validation.findings import Validation


def conclude(
    config: Config, inputs: Artifacts, report_folder: Path, elapsed: Callable[[], float]
) -> Outcome:
    baseline, registry = BaselineFolder(inputs["baseline"]), open_registry(config.project)
    digests = inputs["examples"] / DIGESTS_FILE
    start = baseline.start.having_read(json.loads(digests.read_bytes()) if digests.exists() else {})
    if start.nothing_new:
        return nothing_new_outcome(registry, start.state, start.nothing_new, start.notes)

    content, of_target = _report_content(config, inputs, start)
    assert content.table is not None
    assert content.validation is not None
    evaluation = content.evaluation
    restored = back_to_serving(config.project)
    with registry.changing():
        state = registry.state()
        if record := _own_entry(registry, start):
            page = registry.folder(record.number) / entry.REPORT
            (report_folder / entry.REPORT).write_bytes(page.read_bytes())
        elif reason := _done_by_another(config, registry, state, start):
            return nothing_new_outcome(registry, state, reason, restored)
        else:
            if shared := run_folder(inputs):
                shared.require()
            record = _add_entry(config, registry, state, inputs, start, content, report_folder)

    undelivered = announce(
        config.project,
        record,
        warnings=[*of_target, *_decision_change(registry, state, record)],
        checks=evaluation.checks if evaluation else [],
        columns=content.table.types,
    )
    number, is_staged = record.number, record.status == "staged"
    served = registry.serving[record.version] if record.version else None
    model = registry.folder(number) / entry.MODEL if is_staged else served
    return Outcome(
        **record.model_dump(include={"status", "reason", *MEASURED}),
        model=str(model) if model else None,
        staged=number if is_staged else None,
        seconds=record.seconds | {"Pusher": elapsed()},
        report=str(registry.folder(number) / entry.REPORT),
        notes=[
            *undelivered,
            *restored,
            *of_target,  # Early, as a terminal shows only the first notes.
            *start.notes,
            *content.table.notes,
            *(finding.message for finding in content.validation.findings if not finding.stops),
            *(note for note in content.notes if note not in (*start.notes, *of_target)),
            *(content.tuning.notes if content.tuning else ()),
            *(evaluation.notes if evaluation else ()),
        ],
    )


def _own_entry(registry: entry.Registry, start: RunStart) -> Record | None:
    """That of an earlier attempt at this step. Later entries may have copied its lineage."""
    before = start.state.latest.number if start.state.latest else 0
    since = takewhile(lambda record: record.number > before, registry.newest_first())
    own = [record for record in since if record.lineage.get("run_id") == start.run_id]
    return own[-1] if own else None


def _done_by_another(
    config: Config, registry: entry.Registry, state: RegistryState, start: RunStart
) -> str | None:
    if state.has_seen(start.key) and state.version != start.state.version:
        return "Another run has just pushed the same."
    if (staged := staged_to_wait_for(config, registry, state)) and staged.key == start.key:
        return f"Another run has just staged the same, as entry {staged.number}."
    return None


def _add_entry(
    config: Config,
    registry: entry.Registry,
    state: RegistryState,
    inputs: Artifacts,
    start: RunStart,
    content: ReportContent,
    report_folder: Path,
) -> Record:
    """Gives the verdict, writes the report, and records and pushes. The registry must be locked."""
    baseline, evaluation = BaselineFolder(inputs["baseline"]), content.evaluation
    assert content.table is not None
    assert content.validation is not None
    number, version = registry.next_entry()
    verdict: dict[str, Any]
    if evaluation is None:
        verdict = {"status": "invalid_data", "reason": content.validation.reason}
    elif refusal := _refusal(evaluation, baseline, state):
        verdict = {"status": "not_blessed", "reason": refusal.reason, "gates": refusal.gates}
    else:
        best = number if evaluation.clearly_better else _best(state, baseline) or number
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
        findings=[(f.column, f.kind) for f in content.validation.findings if f.stops],
        lineage=dict(content.lineage),
        **_measured(evaluation) if evaluation else {},
        **verdict,
    )
    ending = record.model_dump(include={"status", "reason", "version"})
    finished = f"{record.time:%Y-%m-%d %H:%M} UTC"
    lineage = {"entry": number, "run_by": str(record.actor), **content.lineage}
    page = replace(content, **ending, finished=finished, lineage=lineage)
    write_report(page, report_folder / entry.REPORT)
    with tempfile.TemporaryDirectory() as scratch:
        _gather_entry(inputs, report_folder, record, Path(scratch))
        registry.add(record, Path(scratch))
    if config.retraining.keep_versions:
        registry.prune(config.retraining.keep_versions)
    return record


def _measured(evaluation: Evaluation) -> dict[str, Any]:
    scores = evaluation.scores.items()
    return evaluation.model_dump(include={"metrics", "confidence", "positive", "threshold"}) | {
        "intervals": {
            name: (it.low, it.high) for name, it in scores if None not in (it.low, it.high)
        }
    }


def _decision_change(registry: entry.Registry, state: RegistryState, record: Record) -> list[str]:
    if state.serving is None or record.status not in ("pushed", "staged"):
        return []
    return decision_change(decision_of(registry, state.serving), decision_of(registry, record))


def _target_notes(card: ModelCard | None, evaluation: Evaluation | None) -> list[str]:
    """A model may pass the gate on its decision's target without being sure to meet it."""
    if card is None or evaluation is None or card.decision.target is None:
        return []
    metric, least = card.decision.target
    score = evaluation.scores.get(metric)
    found = f" On the eval rows the {metric} is {apart(score.value, least)[0]}." if score else ""
    if not card.reaches_target:
        return [
            f"No threshold assured the min_{metric} of {least:g} on held-out training rows, so new "
            f"rows may fall short of it.{found}"
        ]
    if score and score.value < least:
        return [f"The min_{metric} of {least:g} was not met.{found}"]
    return []


@dataclass(frozen=True)
class _Refusal:
    reason: str
    gates: list[str] = field(default_factory=list)
    """The kinds that `accept` would waive."""


def _refusal(
    evaluation: Evaluation, baseline: BaselineFolder, now: RegistryState
) -> _Refusal | None:
    then = baseline.start.state
    if now.version != then.version and not _is_restored(then.serving, now.serving):
        return _Refusal(
            f"The serving version changed from {then.version} to {now.version} during this run, so "
            "the model was not compared with the one being served. Run again."
        )
    if now.is_held:
        held = "Pushes are held since the rollback. `tfx-boost accept` releases them."
        return _Refusal(held if evaluation.blessed else f"{held} Besides: {evaluation.reason}")
    reasons = [] if evaluation.blessed else [evaluation.reason]
    gates = [check.kind for check in evaluation.checks if check.status == "failed" and check.kind]
    if damage := baseline.start.damage:
        if "damaged_baseline" not in now.waived_gates:
            gates.append("damaged_baseline")
            reasons.append(
                f"{damage} So the gates could not make all their comparisons. Put it back from a "
                "backup, `tfx-boost rollback` to a sound version, or let the next run push without "
                "them with `tfx-boost accept`."
            )
    elif (
        now.version is not None and not baseline.models and "not_comparable" not in now.waived_gates
    ):
        gates.append("not_comparable")
        reasons.append(
            f"Not comparable: tfx-boost did not make the serving version {now.version}. "
            "`tfx-boost accept` lets the next run replace it."
        )
    return _Refusal(" ".join(reasons), list(dict.fromkeys(gates))) if reasons else None


def _is_restored(then: Record | None, now: Record | None) -> bool:
    return bool(then and now and now.status == "restored" and now.lineage == then.lineage)


def _best(state: RegistryState, baseline: BaselineFolder) -> int | None:
    """The entry of the last clearly better model, unless that was too damaged to compare with."""
    then = baseline.start.state.serving
    was_compared = then is not None and (then.best == then.number or "best" in baseline.models)
    return state.serving.best if state.serving and was_compared else None


def _report_content(
    config: Config, inputs: Artifacts, start: RunStart
) -> tuple[ReportContent, list[str]]:
    """All but the verdict, and those of its notes that are about the decision's target.

    A node that only passed wrote none of the files read here.
    """
    plan = read_stored(FeaturePlan, inputs["transform_graph"], PLAN_NAME)
    waiting = [
        f"{path} is left out: its span is unfinished." for path in start.selection.unfinished
    ]
    notes = inputs["model"] / NOTES_FILE
    of_trainer = json.loads(notes.read_bytes()) if notes.exists() else []
    card = read_stored(ModelCard, inputs["model"] / ARTIFACT_FOLDER, CARD_FILE)
    evaluation = read_stored(Evaluation, inputs["evaluation"], entry.EVALUATION)
    of_target = _target_notes(card, evaluation)
    of_model = [*of_target, *(plan.notes if plan else ()), *of_trainer]
    content = ReportContent(
        name=config.name,
        status="",
        reason="",
        notes=[*start.notes, *waiting, *of_model],
        table=read_info(inputs["examples"]),
        validation=read_stored(Validation, inputs["anomalies"], entry.VALIDATION),
        card=card,
        tuning=read_stored(Tuning, inputs.get("hyperparameters"), TUNING_FILE),
        curve=read_stored(Curve, inputs["model"], CURVE_FILE),
        evaluation=evaluation,
        explanation=None if inputs.is_stopped("explanations") else inputs["explanations"],
        settings=config.model_dump(mode="json", exclude_defaults=True, exclude={"revision"}),
        lineage=_lineage(inputs, start),
    )
    return content, of_target


def _lineage(inputs: Artifacts, start: RunStart) -> dict[str, Any]:
    chosen = inputs["model"] / SETTINGS_FILE
    return {
        "trainer": json.loads(chosen.read_bytes()) if chosen.exists() else None,
        "key": start.key,
        "run_id": start.run_id,
        "serving_version": start.state.version,
        "files": start.selection.files | start.selection.eval_files,
        "delta": start.selection.model_dump()["delta"] or None,
        "artifact_ids": {key: artifact.id for key, artifact in inputs.by_key.items()},
        "libraries": library_versions(),
    }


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
