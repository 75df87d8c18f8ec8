"""One check of live rows: the data, the predictions and, where there are labels, the quality."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tensorflow_metadata.proto.v0.schema_pb2 import Schema

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.contract.inputs import InputContract, Spelling
from tfx_boost.evaluation.results import Check, Evaluation
from tfx_boost.evaluation.row_scores import with_inputs
from tfx_boost.evaluation.scored_rows import why_unscorable
from tfx_boost.evaluation.wording import count, number
from tfx_boost.monitoring.data_checks import ALL_IN, check_data, count_bad_exposures
from tfx_boost.monitoring.decay import check_decay
from tfx_boost.monitoring.effects import compare_predictions, shap_effects
from tfx_boost.monitoring.live_rows import LiveRows, read_live_rows
from tfx_boost.monitoring.new_rows import without_known_files
from tfx_boost.monitoring.pushed_model import PushedModel
from tfx_boost.monitoring.quality import (
    Quality,
    measure_quality,
    needed_columns,
    of_labelled_rows,
    versus,
)
from tfx_boost.monitoring.results import Monitoring
from tfx_boost.readers.data_file import DataFile
from tfx_boost.serving.user_rows import name_of
from tfx_boost.validation.findings import Validation
from tfx_boost.validation.verdict import reason_of, settled, without_minor_drift

_LEVEL = 0.05
"""`calibration` is noted once it has moved by this much, beyond noise."""


def check_rows(
    pushed: PushedModel,
    files: Sequence[DataFile],
    data: DataSettings,
    scratch: Path,
    *,
    settings: EvaluationSettings,
    tolerance: float,
    other: PushedModel | None = None,
    schema: Schema | None = None,
    look_of: Callable[[str], int] = lambda _: 1,
) -> Monitoring:
    """Check `files`, read with `data`, against a model and what was known at its push.

    Args:
        scratch: A folder that holds the rows between passes.
        tolerance: As `monitor.tolerance`.
        other: A model to compare with on the same rows.
        schema: The user's own, whose constraints the rows must keep.
        look_of: Tells, from the rows' digest, how many looks at this model they make.
    """
    card, where = pushed.model.card, name_of(list(files))
    with ThreadPoolExecutor(1) as beside:
        if pushed.sample is not None:  # Loads the kernels while the rows are read.
            beside.submit(pushed.model.margins, pushed.sample[:1])
        every = _read(pushed, other, files, data, settings, schema, scratch)
        rows = without_known_files(every, pushed)
        labelled = rows.having(card.label)
        checking = beside.submit(check_data, pushed, rows, labelled, where, schema)
        can_score = any(map(rows.has, card.inputs)) and _has_exposure(pushed, rows)
        why_not = _why_incomparable(other, rows) if other else None
        quality = None
        if can_score and len(labelled):
            quality = measure_quality(pushed, None if why_not else other, labelled, settings)
        checked = checking.result()

    ignored = set(pushed.usual.settings.ignore if pushed.usual else ())
    findings = settled(checked.findings, ignored, ())
    result = Monitoring(
        status="healthy",
        reason="",
        rows=len(rows),
        labelled=len(labelled),
        digest=checked.digest,
        validation=Validation(stop=False, reason="", drift=checked.drift),
        at_push=pushed.evaluation,
        notes=[*rows.notes, *_notes_on_rows(pushed, len(every), len(rows), len(labelled))],
    )
    if can_score:
        live = with_inputs(pushed.model, rows.sample)
        steady = {name for name, it in checked.drift.items() if it.histograms and not it.movement}
        result.effects = shap_effects(pushed, live, steady - {it.column for it in findings})
        result.predictions = compare_predictions(pushed, live)
        if quality:
            _judge(result, quality, tolerance, look_of)
        if other:
            unfit = f"{other.name.capitalize()} cannot score these rows: {why_not}."
            result.against = unfit if why_not else versus(pushed, other, live, result.evaluation)

    sizes = {it.column: it.size for it in result.effects}
    sizes = sizes or {name: it.value for name, it in checked.drift.items()}
    findings = without_minor_drift(findings, sizes | {card.label: float("inf")})
    stop = any(finding.stops for finding in findings)
    result.validation = Validation(
        stop=stop, reason=reason_of(findings), findings=findings, drift=checked.drift
    )
    noted = sorted((it for it in findings if not it.stops), key=lambda it: it.kind != "drift")
    if (it := result.predictions) and it.distance.movement:
        result.notes.append(f"Since the push, {it.what} has moved: {it.distance.movement}.")
    result.notes += [finding.message for finding in noted]
    _conclude(result)
    return result


def _read(
    pushed: PushedModel,
    other: PushedModel | None,
    files: Sequence[DataFile],
    data: DataSettings,
    settings: EvaluationSettings,
    schema: Schema | None,
    scratch: Path,
) -> LiveRows:
    types: dict[str, ColumnType] = {}
    spellings: dict[str, Spelling] = {}
    wanted = {it.name for it in schema.feature} if schema else set()
    for it in filter(None, [other, pushed]):
        types |= it.info.types | it.model.card.inputs
        spellings |= it.model.card.spellings
        wanted.update(needed_columns(it, settings))
    inputs = {name: kind for name, kind in types.items() if name in wanted}
    contract = InputContract(inputs=inputs, data=data, spellings=spellings)
    return read_live_rows(files, contract, pushed.model.card.label, types.keys() - wanted, scratch)


def _has_exposure(pushed: PushedModel, rows: LiveRows) -> bool:
    """Without it a model cannot predict. Any other input may be missing."""
    name = pushed.model.card.exposure
    return name is None or (rows.has(name) and not count_bad_exposures(rows, name))


def _why_incomparable(other: PushedModel, rows: LiveRows) -> str | None:
    if lost := [name for name in other.model.card.inputs if not rows.has(name)]:
        return f"they lack its input {lost[0]!r}"
    if not _has_exposure(other, rows):
        return "some have no exposure"
    return why_unscorable(other.model, rows.schema)


def _notes_on_rows(pushed: PushedModel, n_read: int, n_rows: int, n_labelled: int) -> Iterator[str]:
    if n_rows < n_read:
        yield f"Left out {count(n_read - n_rows, 'row')} that the run of {pushed.name} read."
    if 0 < n_labelled < ALL_IN * n_rows:
        yield (
            f"Only {n_labelled:,} of {n_rows:,} rows have a label. If some outcomes are known "
            "sooner than others, the metrics speak only for those."
        )
    parts = {
        "statistics, so the columns were not compared": pushed.usual,
        "explanations, so drift is not ranked and the predictions were not compared": pushed.shap,
    }
    for lack, part in parts.items():
        if part is None:
            yield f"{pushed.name.capitalize()} has no {lack}."


def _judge(
    result: Monitoring, quality: Quality, tolerance: float, look_of: Callable[[str], int]
) -> None:
    measured, then = quality.measured, result.at_push
    result.notes += quality.notes
    if measured and measured.result.checks:  # Such as labels of unknown classes.
        for check in measured.result.checks:
            message = of_labelled_rows(check.message)
            result.checks.append(check.model_copy(update={"message": message, "kind": "data"}))
        return
    if measured:
        result.evaluation = measured.result
        result.notes += measured.result.notes
    if not (measured and then) or quality.unlike_push:
        why = quality.unlike_push or ("no row is fit" if then else "the push has no evaluation")
        result.checks.append(Check(status="skipped", message=f"Decay cannot be judged: {why}."))
        return
    look = look_of(result.digest)
    result.checks.append(check_decay(quality.model, measured, then, tolerance, look))
    result.look = 0 if result.checks[-1].status == "skipped" else look
    result.notes += _note_level(measured.result, then)


def _note_level(now: Evaluation, then: Evaluation) -> Iterator[str]:
    """A new level leaves the order right, and late labels look the same, so it is no alarm."""
    live, earlier = now.scores.get("calibration"), then.scores.get("calibration")
    if live and earlier and live.low is not None and live.high is not None:
        low, high = min(earlier.value, 1) - _LEVEL, max(earlier.value, 1) + _LEVEL
        if live.high < low or live.low > high:
            yield (
                f"The predictions add up to {number(live.value, 3)} times the labels, against "
                f"{number(earlier.value, 3)} at the push: the level of the label has changed, or "
                "some outcomes are not in yet."
            )


def _conclude(result: Monitoring) -> None:
    failed = [check for check in result.checks if check.status == "failed"]
    unfit = [check.message for check in failed if check.kind == "data"]
    if result.validation.stop or unfit:
        result.status = "invalid_data"
        result.reason = result.validation.reason if result.validation.stop else unfit[0]
    elif failed:
        result.status, result.reason = "decayed", failed[0].message
    else:
        judged = result.checks[0].message if result.checks else "No row has a label to judge by."
        result.reason = f"The data passes. {judged}"
