"""How a run ends: what its steps found goes into the report, the registry and the outcome."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.baseline import read_stored
from tfx_boost.components.example_gen import DIGESTS_FILE
from tfx_boost.components.run_entry import add_entry, done_by_another, own_entry
from tfx_boost.components.scratch import run_folder
from tfx_boost.components.trainer import CURVE_FILE, NOTES_FILE, SETTINGS_FILE
from tfx_boost.components.tuner import TUNING_FILE
from tfx_boost.config.pipeline import Config
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.evaluation.wording import apart
from tfx_boost.examples.reading import read_info
from tfx_boost.registry import registry as entry
from tfx_boost.registry.announcements import announce
from tfx_boost.registry.baseline import BaselineFolder, RunStart
from tfx_boost.registry.client_changes import decision_change, decision_of
from tfx_boost.registry.outbox import Outbox
from tfx_boost.registry.outcome import Outcome, nothing_new_outcome
from tfx_boost.registry.record import MEASURED, Record, RegistryState
from tfx_boost.registry.recovery import back_to_serving
from tfx_boost.registry.registry import open_registry
from tfx_boost.report import ReportContent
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
    evaluation, outbox = content.evaluation, Outbox(registry)
    restored = back_to_serving(config.project)
    with registry.changing():
        state = registry.state()
        if record := own_entry(registry, start):
            page = registry.folder(record.number) / entry.REPORT
            (report_folder / entry.REPORT).write_bytes(page.read_bytes())
        elif reason := done_by_another(config, registry, state, start):
            return nothing_new_outcome(registry, state, reason, restored)
        else:
            if shared := run_folder(inputs):
                shared.require()
            if config.notify:
                outbox.add(start.run_id)
            record = add_entry(config, registry, state, inputs, start, content, report_folder)

    undelivered = []
    if config.notify and start.run_id in outbox:
        undelivered = announce(
            config.project,
            record,
            # By a second attempt, the version that is served may be this run's own.
            warnings=[*of_target, *_decision_change(registry, start.state, record)],
            checks=evaluation.checks if evaluation else [],
            columns=content.table.types,
        )
        outbox.discard(start.run_id)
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
