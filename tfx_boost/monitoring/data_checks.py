"""The data gate's checks, on live rows."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from tensorflow_metadata.proto.v0.schema_pb2 import Schema

from tfx_boost.contract.arrays import as_numbers, read_ahead
from tfx_boost.contract.floats import narrowed
from tfx_boost.evaluation.label_meaning import changed_label
from tfx_boost.evaluation.row_scores import with_inputs
from tfx_boost.monitoring.live_rows import LiveRows
from tfx_boost.monitoring.pushed_model import PushedModel
from tfx_boost.validation.columns import Columns, by_column
from tfx_boost.validation.findings import Distance, Finding
from tfx_boost.validation.settling import collapsed_labels
from tfx_boost.validation.structure import changed_type, lost_column
from tfx_boost.validation.summaries import TableSummary
from tfx_boost.validation.usual import Usual

ALL_IN = 0.95
"""With labels in fewer of the rows, those that have one may be a biased choice."""


@dataclass(frozen=True)
class DataChecks:
    findings: list[Finding]
    drift: dict[str, Distance]
    digest: str


def check_data(
    pushed: PushedModel, rows: LiveRows, labelled: LiveRows, where: str, schema: Schema | None
) -> DataChecks:
    card, usual = pushed.model.card, pushed.usual
    summary, of_label = (TableSummary(usual.codes if usual else ()) for _ in range(2))
    named = {feature.name for feature in schema.feature} if schema else set()
    names = [it for it in rows.schema.names if it in card.inputs or it in named - {card.label}]
    for table in read_ahead(rows):
        summary.add(table.select(names))
    for table in labelled:
        of_label.add(table.select([card.label]))
    statistics = summary.describe()
    statistics.features.extend(of_label.describe().features)
    columns = by_column(statistics)

    findings = list(_structure(pushed, rows, where))
    drift: dict[str, Distance] = {}
    if usual:
        usual = usual.only({*card.inputs, card.label})
        inputs = {name: it for name, it in columns.items() if name != card.label}
        findings += usual.live_changes(inputs, where)
        # The model was measured on its latest rows, so they are what drift is measured from.
        recent = replace(usual, normal=usual.normal | usual.latest)
        drift = recent.distances(columns)
        findings += recent.drifted(drift, columns, "drift", where)
    if len(labelled):
        are_all_in = len(labelled) >= ALL_IN * len(rows)
        findings += _labels(pushed, usual, labelled, columns, where, are_all_in)
    if schema:
        from tfx_boost.validation.anomalies import broken_constraints  # It imports TFDV.

        findings += broken_constraints(columns, schema, where, usual.normal if usual else {})
    digest = hashlib.sha256(statistics.SerializeToString(deterministic=True)).hexdigest()
    return DataChecks(findings, drift, digest)


def count_bad_exposures(rows: LiveRows, name: str) -> int:
    """The rows that a model would refuse to score for their exposure."""
    exposures = (narrowed(as_numbers(table[name])) for table in rows)
    return sum(np.count_nonzero(~(np.isfinite(it) & (it > 0))) for it in exposures)


def _structure(pushed: PushedModel, rows: LiveRows, where: str) -> Iterator[Finding]:
    card = pushed.model.card
    for change in rows.type_changes:
        if change.column in (*card.inputs, card.label):
            remedy = "If it means missing, add it to data.missing."
            yield changed_type(change).model_copy(update={"remedy": remedy})
    for name, file in rows.lacking.items():
        if name in card.inputs:
            yield lost_column(name, card.inputs[name], file)
    if card.exposure and rows.has(card.exposure):
        name = card.exposure
        if n_bad := count_bad_exposures(rows, name):
            yield Finding(
                column=name,
                kind="missing_values",
                stops=True,
                where=where,
                expected="an exposure above 0 in every row",
                found=f"none in {n_bad:,} of {len(rows):,} rows",
            )


def _labels(
    pushed: PushedModel,
    usual: Usual | None,
    labelled: LiveRows,
    columns: Columns,
    where: str,
    are_all_in: bool,
) -> Iterator[Finding]:
    model, recipe = pushed.model, pushed.info.recipe
    label, sample = model.card.label, with_inputs(model, labelled.sample)
    if not model.card.classes:
        values = np.concatenate([as_numbers(it[label]) for it in labelled])
        if len(wrong := values[model.ensemble.task.has_no_loss_for(values)]):
            yield Finding(
                column=label,
                kind="placeholder",
                stops=True,
                where=where,
                expected=f"labels that the objective {model.ensemble.task.objective!r} takes",
                found=f"others in {len(wrong):,} of {len(values):,} rows",
                examples=[f"{wrong[0]:g}"],
                remedy="If that means missing, add it to data.missing.",
            )
    if usual:
        yield from usual.label_changes(label, columns, where)
        if are_all_in:
            yield from usual.stuck(label, {where: columns})
    for finding in changed_label(model, sample, pushed.evaluation, where, are_all_in):
        remedy = "Where the outcome is not known yet, leave the label empty."
        yield finding.model_copy(update={"remedy": remedy})
    if recipe.latest is not None and labelled.has(*recipe.columns):
        yield from collapsed_labels(sample, recipe, label, recipe.latest)
