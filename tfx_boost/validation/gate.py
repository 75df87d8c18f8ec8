"""Whether the data may reach the Trainer."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfx_boost.config.validation import ValidationSettings
from tfx_boost.examples.info import SPLITS, TableInfo
from tfx_boost.examples.reading import labelled, read_info
from tfx_boost.examples.shards import StoredRows
from tfx_boost.sharding.workers import IN_PROCESS, Workers
from tfx_boost.validation.anomalies import broken_constraints, write_anomalies
from tfx_boost.validation.checks import is_beyond_selection
from tfx_boost.validation.columns import Columns, by_column
from tfx_boost.validation.findings import Distance, Finding, Validation
from tfx_boost.validation.free_text import find_free_text
from tfx_boost.validation.jumps import unit_jumps
from tfx_boost.validation.schema import is_edited, read_schema
from tfx_boost.validation.screening import find_leaks
from tfx_boost.validation.settling import unsettled_labels
from tfx_boost.validation.statistics import read_span_statistics, read_statistics
from tfx_boost.validation.structure import absent_from_data, structural_findings
from tfx_boost.validation.usual import USUAL_NAME, Usual, moving_columns
from tfx_boost.validation.verdict import reason_of, settled, without_minor_drift

_TRAINING_ROWS, _EVAL_ROWS = "the training rows", "the evaluation rows"
_MINOR = 0.02
"""A column with under this share of the greatest importance gets no note on its drift."""


@dataclass(frozen=True)
class ServingData:
    """The serving model's data."""

    info: TableInfo
    statistics_uri: Path
    leak_scores: dict[str, float] = field(default_factory=dict)
    importance: dict[str, float] = field(default_factory=dict)
    """By column, the serving model's mean absolute SHAP value."""


def validate(
    examples_uri: Path,
    statistics_uri: Path,
    schema_uri: Path,
    out_uri: Path,
    settings: ValidationSettings,
    *,
    label: str,
    baseline: ServingData | None = None,
    ignore: Collection[str] = (),
    accepted: Collection[tuple[str, str]] = (),
    screened: Sequence[str] = (),
    free_text: Collection[str] = (),
    found: Iterable[Finding] = (),
    workers: Workers = IN_PROCESS,
) -> Validation:
    """Check the data, and write the findings to `out_uri` as ExampleValidator would.

    Columns in `ignore`, and the `accepted` pairs of column and kind, are reported but do not stop.
    Those in `screened` are checked for leaks. `found` is what the serving model shows of the rows.
    `free_text` names the columns that are known to be such. Others are found among the `screened`.
    """
    info, schema = read_info(labelled(examples_uri, label)), read_schema(schema_uri)
    train_statistics = read_statistics(statistics_uri)
    train, evaluation = (
        by_column(train_statistics),
        by_column(read_statistics(statistics_uri, "eval")),
    )
    texts = [name for name in sorted(free_text) if info.types.get(name) == "text" and name != label]
    unknown = [name for name in screened if name not in texts]
    training_rows = StoredRows.open(labelled(examples_uri, label), ["train"], workers=workers)
    texts += find_free_text(training_rows, train, unknown, info.recipe.identifiers)
    info = info.model_copy(update={"identifiers": [*info.identifiers, *texts]})  # They move on too.
    earlier = baseline.info if baseline else None
    findings = list(structural_findings(info, earlier, label, settings))
    if settings.schema_path:
        findings += absent_from_data(schema, info)

    spans = _new_spans(info, statistics_uri) if baseline else {}
    own = Usual(train, {}, moving_columns(info), texts, settings, unused=set(ignore))
    usual = replace(own, normal={})
    if baseline:
        then = Usual.of(baseline.info, baseline.statistics_uri, settings, is_settled=bool(spans))
        usual = replace(own, normal=then.normal, latest=then.latest)
        spans = spans or {_TRAINING_ROWS: train}  # Only the settings changed, or the window shrank.
    normal = usual.normal
    drift: dict[str, Distance] = {}
    drifted: dict[str, Finding] = {}
    for where, columns in spans.items():
        findings += usual.changes(columns, where)
        findings += usual.label_changes(label, columns, where)
        measured = usual.distances(columns)
        farthest = {n: it for n, it in measured.items() if it.value >= drift.get(n, it).value}
        drift |= farthest
        for finding in usual.drifted(measured, columns, "drift", where):
            if finding.stops:
                findings.append(finding)
            elif finding.column in farthest or finding.column not in drifted:
                drifted[finding.column] = finding
    findings += drifted.values()

    for where, columns in _new_spans(info, statistics_uri, are_fair=False).items():
        for finding in replace(usual, texts=()).changes(columns, where):
            old, new = normal[finding.column], columns[finding.column]
            if finding.stops and is_beyond_selection(finding.kind, old, new):
                findings.append(finding)

    all_rows = StoredRows.open(examples_uri, SPLITS, workers=workers)
    known_until = earlier.recipe.latest if earlier else None
    if earlier and known_until is not None and earlier.recipe.types == info.recipe.types:
        explained = {finding.column for finding in findings if finding.stops}
        jumps = unit_jumps(all_rows, info, known_until) if info.spans else ()
        findings += [finding for finding in jumps if finding.column not in explained]

    if info.recipe.latest is not None and label in info.types:
        findings += unsettled_labels(all_rows, info, label, known_until)

    skew = own.distances(evaluation)
    if info.recipe.latest is None:  # Later rows are meant to differ.
        findings += own.drifted(skew, evaluation, "skew", _EVAL_ROWS)
    if info.recipe.training_rows is not None:
        findings += replace(own, texts=()).changes(evaluation, _EVAL_ROWS)

    if settings.schema_path or is_edited(schema, train_statistics):
        for where, columns in {_TRAINING_ROWS: train, _EVAL_ROWS: evaluation, **spans}.items():
            findings += broken_constraints(columns, schema, where, normal)

    for finding in findings:
        if finding.column == label and finding.kind in ("unseen_categories", "placeholder"):
            finding.remedy = "`data.label_map` renames labels, or drops their rows."
    if spans and _TRAINING_ROWS not in spans:
        findings += usual.stuck(label, spans)
    before = baseline.leak_scores if baseline else {}
    leaks, leak_scores = find_leaks(
        labelled(examples_uri, label), info, screened, label, before, texts
    )
    findings += [*leaks, *found]

    findings = [it for it in findings if it.kind != "unseen_categories" or it.column not in ignore]
    findings = settled(findings, {*ignore, *settings.ignore}, accepted)
    importance = baseline.importance if baseline else {}
    findings = without_minor_drift(findings, _effects(skew | drift, importance, label))
    out_uri.mkdir(parents=True, exist_ok=True)
    next_usual = replace(Usual.of(info, statistics_uri, settings), texts=texts)
    (out_uri / USUAL_NAME).write_text(
        next_usual.only(info.types.keys() - {*ignore}).to_json(), "utf-8"
    )
    write_anomalies(out_uri, "train", schema, (f for f in findings if f.where != _EVAL_ROWS))
    write_anomalies(out_uri, "eval", schema, (f for f in findings if f.where == _EVAL_ROWS))
    stop = any(finding.stops for finding in findings)
    return Validation(
        stop=stop,
        reason=reason_of(findings),
        findings=findings,
        drift=drift,
        skew=skew,
        leak_scores=leak_scores,
    )


def _effects(
    measured: dict[str, Distance], importance: dict[str, float], label: str
) -> dict[str, float]:
    """Each column's distance times its importance. The label counts as the most important."""
    top = max(importance.values(), default=0)
    if not top:
        return {name: it.value for name, it in measured.items()}
    weights = {name: it / top for name, it in importance.items() if it > _MINOR * top} | {label: 1}
    return {name: it.value * weights.get(name, 0) for name, it in measured.items()}


def _new_spans(info: TableInfo, statistics_uri: Path, are_fair: bool = True) -> dict[str, Columns]:
    return {
        span.name: by_column(statistics)
        for index, span in enumerate(info.spans)
        if span.rows
        and span.is_fair == are_fair
        and (statistics := read_span_statistics(statistics_uri, index))
    }
