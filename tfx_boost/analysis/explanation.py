"""Explains a model on a sample of the eval rows."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tfx_boost.analysis.black_box import kernel_attribution, lime_attribution
from tfx_boost.analysis.explanation_files import (
    BACKGROUND_FILE,
    ROWS_FILE,
    SUMMARY_FILE,
    ExplanationSummary,
    Pair,
    Shift,
    write_attribution,
)
from tfx_boost.analysis.interaction_files import (
    INTERACTIONS_FILE,
    PAIRS_FILE,
    interaction_table,
    stored_in,
)
from tfx_boost.analysis.interactions import column_interactions
from tfx_boost.analysis.permutation import permutation_importance
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.evaluation.wording import cell
from tfx_boost.examples.hashing import mix, unit, value_bits
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.metrics.catalog import loss_metric
from tfx_boost.metrics.estimate import Floats
from tfx_boost.model.contributions import directional_contributions
from tfx_boost.model.importance import gain_importance
from tfx_boost.model.shap_interactions import Interactions, ranked_pairs
from tfx_boost.model.shap_pairs import steps_for_a_row
from tfx_boost.serving.attribution import (
    Background,
    attribute,
    credit_columns,
    credited_columns,
    interventional_attribution,
    rows_at_once,
    shap_attribution,
)
from tfx_boost.serving.served_model import ServedModel

USUAL_ROWS, FEWEST_ROWS = 2000, 100
NODE_VISITS = 10**8
"""SHAP visits every node for every row. By default it gets this many visits."""
USUAL_PAIR_ROWS, FEWEST_PAIR_ROWS = 512, 32
PAIR_STEPS, MOST_PAIR_STEPS = 3 * 10**8, 3 * 10**9
"""What the report's pairs get: about 0.2 s, and for their fewest rows at most ten times that."""
MATRIX_CELLS = 2**25
"""By default, `interactions` explains as many rows as have this many cells in their matrices."""
N_PAIRS, N_DRAWN_PAIRS = 25, 3


def most_rows(settings: ExplainSettings) -> int:
    """No fewer than `explain` draws."""
    explained = (settings.rows or USUAL_ROWS) + settings.background_rows
    return max(explained, settings.permutation_rows, settings.black_box_rows)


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
    if "interventional" in methods:  # So that the last rows are not among those explained.
        size = max(size, n_rows + settings.background_rows)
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
        positive=classes[card.positive_index] if len(classes) == 2 else None,
        link=model.ensemble.link,
        importance=_ranked(shap.columns, np.abs(shap.values).mean(axis=0).sum(axis=1)),
        gain=_ranked(shap.columns, gain),
        pair_rows=min(_pair_rows(model, settings), len(explained)),
    )
    if previous is not None:
        summary.shifts = _shifts(_shares(previous.importance), _shares(summary.importance))

    if summary.pair_rows:
        few = slice(summary.pair_rows)
        batches = column_interactions(model, features[few], None if offset is None else offset[few])
        if "interactions" in methods:
            batches = stored_in(out / INTERACTIONS_FILE, batches, shap.columns, classes)
        _add_pairs(summary, batches, out)
    if "interventional" in methods:
        others = sample[-settings.background_rows :].select(list(card.inputs))
        pq.write_table(others, out / BACKGROUND_FILE)
        compared = interventional_attribution(model, features, offset, Background.of(model, others))
        write_attribution(out, "interventional", compared, classes)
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


def _pair_rows(model: ServedModel, settings: ExplainSettings) -> int:
    if "interactions" in settings.methods:
        cells = len(credited_columns(model)) ** 2 * model.ensemble.n_outputs
        return settings.interaction_rows or max(MATRIX_CELLS // cells, FEWEST_PAIR_ROWS)
    steps = max(steps_for_a_row(model.ensemble), 1)
    if steps * FEWEST_PAIR_ROWS > MOST_PAIR_STEPS:
        return 0
    return int(np.clip(PAIR_STEPS // steps, FEWEST_PAIR_ROWS, USUAL_PAIR_ROWS))


def _add_pairs(summary: ExplanationSummary, batches: Iterator[Interactions], out: Path) -> None:
    """Rank the pairs, and store the strongest ones' effects in the first batch of rows."""
    columns = summary.columns
    first = next(batches)
    pairs, strengths = ranked_pairs(chain([first], batches))
    summary.pairs = [
        Pair(first=columns[one], second=columns[other], strength=strength)
        for (one, other), strength in zip(pairs.T[:N_PAIRS], strengths, strict=False)
    ]
    drawn = (first.pairs[..., None] == pairs[:, None, :N_DRAWN_PAIRS]).all(axis=0).any(axis=1)
    kept = Interactions(first.pairs[:, drawn], first.effects[drawn, :, :USUAL_ROWS])
    summary.drawn_rows = kept.effects.shape[2]
    pq.write_table(interaction_table(kept, columns, summary.classes), out / PAIRS_FILE)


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
