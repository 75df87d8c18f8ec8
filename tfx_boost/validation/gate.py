"""Whether the data may reach the Trainer."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tfx_boost.config.validation import ValidationSettings
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.reading import labelled, read_info
from tfx_boost.validation.anomalies import broken_constraints, write_anomalies
from tfx_boost.validation.checks import changes, is_beyond_selection, stuck_label
from tfx_boost.validation.columns import Columns, by_column
from tfx_boost.validation.drift import distances
from tfx_boost.validation.findings import Distance, Finding, Kind, Validation
from tfx_boost.validation.free_text import find_free_text, one_text_for_many
from tfx_boost.validation.jumps import unit_jumps
from tfx_boost.validation.schema import is_edited, read_schema
from tfx_boost.validation.screening import find_leaks
from tfx_boost.validation.settling import unsettled_labels
from tfx_boost.validation.statistics import read_span_statistics, read_statistics
from tfx_boost.validation.structure import absent_from_data, structural_findings

_TRAINING_ROWS, _EVAL_ROWS = "the training rows", "the evaluation rows"


@dataclass(frozen=True)
class ServingData:
    """The serving model's data."""

    info: TableInfo
    statistics_uri: Path
    leak_scores: dict[str, float] = field(default_factory=dict)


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
    texts += find_free_text(labelled(examples_uri, label), train, unknown, info.recipe.identifiers)
    info = info.model_copy(update={"identifiers": [*info.identifiers, *texts]})  # They move on too.
    earlier = baseline.info if baseline else None
    findings = list(structural_findings(info, earlier, label, settings))
    if settings.schema_path:
        findings += absent_from_data(schema, info)

    spans = _new_spans(info, statistics_uri) if baseline else {}
    normal = by_column(read_statistics(baseline.statistics_uri)) if baseline else {}
    latest: Columns = {}
    if baseline and baseline.info.recipe.method == "time":
        latest = by_column(read_statistics(baseline.statistics_uri, "eval"))
    if baseline and spans:
        normal |= _accepted_columns(normal, baseline, settings)
    elif baseline:
        spans = {_TRAINING_ROWS: train}  # Only the settings changed, or the window shrank.
    drift: dict[str, Distance] = {}
    # A placeholder in the label is learnt as an outcome, so far fewer do harm.
    strict = settings.model_copy(update={"max_missing_increase": settings.max_missing_increase / 4})
    for where, columns in spans.items():
        findings += _changed(normal, columns, where, info, settings, latest)
        of_label = {name: it for name, it in columns.items() if name == label}
        findings += _changed(normal, of_label, where, info, strict, latest)
        findings += _replaced_texts(texts, normal, columns, where, settings)
        measured = distances(normal, columns)
        findings += _distant(measured, normal, columns, "drift", where, info, settings)
        for name, distance in measured.items():
            drift[name] = max(distance, drift.get(name, distance), key=lambda d: d.value)

    for where, columns in _new_spans(info, statistics_uri, are_fair=False).items():
        for finding in _changed(normal, columns, where, info, settings, latest):
            old, new = normal[finding.column], columns[finding.column]
            if finding.stops and is_beyond_selection(finding.kind, old, new):
                findings.append(finding)

    known_until = earlier.recipe.latest if earlier else None
    if earlier and known_until is not None and earlier.recipe.types == info.recipe.types:
        explained = {finding.column for finding in findings if finding.stops}
        jumps = unit_jumps(examples_uri, info, known_until) if info.spans else ()
        findings += [finding for finding in jumps if finding.column not in explained]

    if info.recipe.latest is not None and label in info.types:
        findings += unsettled_labels(examples_uri, info, label, known_until)

    skew = distances(train, evaluation)
    if info.recipe.latest is None:  # Later rows are meant to differ.
        findings += _distant(skew, train, evaluation, "skew", _EVAL_ROWS, info, settings)
    if info.recipe.training_rows is not None:
        findings += _changed(train, evaluation, _EVAL_ROWS, info, settings)

    if settings.schema_path or is_edited(schema, train_statistics):
        for where, columns in {_TRAINING_ROWS: train, _EVAL_ROWS: evaluation, **spans}.items():
            findings += broken_constraints(columns, schema, where, normal)

    for finding in findings:
        if finding.column == label and finding.kind in ("unseen_categories", "placeholder"):
            finding.remedy = "`data.label_map` renames labels, or drops their rows."
    if spans and _TRAINING_ROWS not in spans:
        findings += _stuck(normal, spans, label)
    before = baseline.leak_scores if baseline else {}
    leaks, leak_scores = find_leaks(
        labelled(examples_uri, label), info, screened, label, before, texts
    )
    findings += [*leaks, *found]

    findings = _settled(findings, {*ignore, *settings.ignore}, accepted)
    write_anomalies(out_uri, "train", schema, (f for f in findings if f.where != _EVAL_ROWS))
    write_anomalies(out_uri, "eval", schema, (f for f in findings if f.where == _EVAL_ROWS))
    stop = any(finding.stops for finding in findings)
    return Validation(
        stop=stop,
        reason=_reason(findings),
        findings=findings,
        drift=drift,
        skew=skew,
        leak_scores=leak_scores,
    )


def _new_spans(info: TableInfo, statistics_uri: Path, are_fair: bool = True) -> dict[str, Columns]:
    return {
        span.name: by_column(statistics)
        for index, span in enumerate(info.spans)
        if span.rows
        and span.is_fair == are_fair
        and (statistics := read_span_statistics(statistics_uri, index))
    }


def _accepted_columns(
    normal: Columns, baseline: ServingData, settings: ValidationSettings
) -> Columns:
    """The columns in which the serving model's newest span broke with the rest of its data.

    That span was accepted. They would otherwise stop every run until the window moved on.
    """
    statistics = read_span_statistics(baseline.statistics_uri, len(baseline.info.spans) - 1)
    newest = by_column(statistics) if statistics else {}
    findings = _changed(normal, newest, "", baseline.info, settings)
    return {finding.column: newest[finding.column] for finding in findings if finding.stops}


def _changed(
    old: Columns,
    new: Columns,
    where: str,
    info: TableInfo,
    settings: ValidationSettings,
    latest: Columns | None = None,
) -> Iterator[Finding]:
    """With a split by time, `old` is the earlier part of what is normal, and `latest` the rest."""
    for name, now in new.items():
        if name in old:
            recent = latest.get(name) if latest else None
            for change in changes(old[name], recent, now, _moves_on(name, info), settings):
                yield Finding(column=name, where=where, **asdict(change))


def _replaced_texts(
    names: list[str], old: Columns, new: Columns, where: str, settings: ValidationSettings
) -> Iterator[Finding]:
    for name in (name for name in names if name in old and name in new):
        if change := one_text_for_many(old[name], new[name], settings.max_missing_increase):
            yield Finding(column=name, where=where, **asdict(change))


def _stuck(old: Columns, spans: dict[str, Columns], label: str) -> Iterator[Finding]:
    """All spans are taken together, since each file may hold one class."""
    before = old.get(label)
    if before and (change := stuck_label(before, [span[label] for span in spans.values()])):
        where = next(iter(spans)) if len(spans) == 1 else "the new rows"
        yield Finding(column=label, where=where, **asdict(change))


def _moves_on(name: str, info: TableInfo) -> bool:
    """Whether a column takes new values all the time, so that only its presence matters."""
    return info.types.get(name) == "date" or name in info.identifiers


def _distant(
    measured: dict[str, Distance],
    old: Columns,
    new: Columns,
    kind: Kind,
    where: str,
    info: TableInfo,
    settings: ValidationSettings,
) -> Iterator[Finding]:
    limit = settings.max_drift if kind == "drift" else None
    least = min(settings.report_drift, 1 if limit is None else limit)
    for name, distance in measured.items():
        scarcity = 1 / old[name].present + 1 / new[name].present
        is_categorical = distance.measure == "l_infinity"
        beyond_noise = distance.value - (1.5 * scarcity**0.5 if is_categorical else 8 * scarcity)
        if beyond_noise > least and not _moves_on(name, info):
            stops = limit is not None and beyond_noise > limit
            measure = "an L-infinity distance" if is_categorical else "a Jensen-Shannon divergence"
            source = "the serving model's data" if kind == "drift" else _TRAINING_ROWS
            yield Finding(
                column=name,
                kind=kind,
                stops=stops,
                where=where,
                expected=f"{measure} from {source} of at most {limit if stops else least:g}",
                found=f"{distance.value:.2f}",
            )


def _settled(
    findings: list[Finding], ignore: set[str], accepted: Collection[tuple[str, str]]
) -> list[Finding]:
    """One finding of each kind for each column, the gravest, and none that another explains."""
    explained = {f.column for f in findings if f.kind in ("lost_column", "changed_type")}
    waived = {(column, kind) for column, kind in accepted}
    kept: dict[tuple[str, str], Finding] = {}
    for finding in sorted(findings, key=lambda finding: not finding.stops):
        if finding.column not in explained or finding.kind in ("lost_column", "changed_type"):
            kept.setdefault((finding.column, finding.kind), finding)
    for key, finding in kept.items():
        if finding.stops and (finding.column in ignore or key in waived):
            finding.stops = False
            finding.remedy = "This was accepted." if key in waived else ""
    return sorted(kept.values(), key=lambda finding: not finding.stops)


def _reason(findings: list[Finding]) -> str:
    stops = [finding.message for finding in findings if finding.stops]
    if stops:
        rest = [f"And {len(stops) - 5} more."] if len(stops) > 5 else []
        return "\n".join(stops[:5] + rest)
    columns = list(dict.fromkeys(finding.column for finding in findings))
    if not columns:
        return "The data is as expected."
    more = f" and {len(columns) - 5} more" if len(columns) > 5 else ""
    return f"The data passes, with changes to note in {', '.join(columns[:5])}{more}."
