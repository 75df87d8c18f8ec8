"""Explains a model on a sample of the eval rows."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfx_boost.analysis.black_box import kernel_attribution, lime_attribution
from tfx_boost.analysis.explanation_files import (
    ROWS_FILE,
    SUMMARY_FILE,
    ExplanationSummary,
    Shift,
    write_attribution,
)
from tfx_boost.analysis.permutation import permutation_importance
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.evaluation.wording import cell
from tfx_boost.examples.hashing import mix, unit, value_bits
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.metrics.catalog import loss_metric
from tfx_boost.metrics.estimate import Floats
from tfx_boost.model.contributions import directional_contributions
from tfx_boost.model.importance import gain_importance
from tfx_boost.serving.attribution import (
    attribute,
    credit_columns,
    rows_at_once,
    shap_attribution,
)
from tfx_boost.serving.served_model import ServedModel

USUAL_ROWS, FEWEST_ROWS = 2000, 100
NODE_VISITS = 10**8
"""SHAP visits every node for every row. By default it gets this many visits."""


def explain(
    model: ServedModel,
    rows: Iterable[pa.Table],
    settings: ExplainSettings,
    out: Path,
    *,
    previous: ExplanationSummary | None = None,
    class_weighted: bool = False,
) -> ExplanationSummary:
    """Write the artifact to `out`. `previous` is the summary of the serving model's run."""
    card, methods = model.card, settings.methods
    affordable = min(NODE_VISITS // max(len(model.ensemble.feature), 1), rows_at_once(model))
    n_rows = settings.rows or int(np.clip(affordable, FEWEST_ROWS, USUAL_ROWS))
    wanted = max(n_rows, settings.permutation_rows) if methods else n_rows

    def by_query(table: pa.Table) -> Floats:
        """A ranking of a few of a query's rows would mean little."""
        return unit(mix(value_bits(table[card.group], exact=True) ^ np.uint64(settings.seed)))

    size = max(wanted, settings.black_box_rows)
    sample = sample_rows(rows, size, settings.seed, by_query if card.group else None)
    classes = [cell(label) for label in card.classes]

    out.mkdir(parents=True, exist_ok=True)
    explained = sample[:n_rows]
    stored = sample[: max(n_rows, settings.black_box_rows)]
    pq.write_table(stored.select([*card.inputs, card.label]), out / ROWS_FILE)
    features, offset = model.features(explained), model.offset(explained)
    shap = shap_attribution(model, features, offset)
    write_attribution(out, "shap", shap, classes)
    gain = credit_columns(model, gain_importance(model.ensemble)[None])[0]
    summary = ExplanationSummary(
        rows=len(explained),
        columns=shap.columns,
        label=card.label,
        classes=classes,
        link=model.ensemble.link,
        importance=_ranked(shap.columns, np.abs(shap.values).mean(axis=0).sum(axis=1)),
        gain=_ranked(shap.columns, gain),
    )
    if previous is not None:
        summary.shifts = _shifts(_shares(previous.importance), _shares(summary.importance))

    if "directional" in methods:
        directional = attribute(model, *directional_contributions(model.ensemble, features), offset)
        write_attribution(out, "directional", directional, classes)
    if "permutation" in methods:
        summary.permutation_metric = metric = loss_metric(model.ensemble, class_weighted)
        shuffled = sample[: settings.permutation_rows]
        summary.permutation = permutation_importance(model, shuffled, metric, settings)
    if "kernel" in methods:
        write_attribution(out, "kernel", kernel_attribution(model, sample, settings), classes)
    if "lime" in methods:
        lime, conditions = lime_attribution(model, sample, settings)
        extra = {f"condition_{column}": texts for column, texts in conditions.items()}
        write_attribution(out, "lime", lime, classes, extra)
    (out / SUMMARY_FILE).write_text(summary.model_dump_json(indent=1), encoding="utf-8")
    return summary


def _ranked(columns: list[str], values: Floats) -> dict[str, float]:
    return {columns[index]: float(values[index]) for index in np.argsort(-values, kind="stable")}


def _shares(values: dict[str, float]) -> dict[str, float]:
    total = sum(values.values()) or 1.0
    return {column: value / total for column, value in values.items()}


def _shifts(before: dict[str, float], after: dict[str, float]) -> list[Shift]:
    shifts = [
        Shift(column=column, before=before.get(column, 0.0), after=after.get(column, 0.0))
        for column in {**after, **before}
    ]
    return sorted(shifts, key=lambda shift: -abs(shift.after - shift.before))
