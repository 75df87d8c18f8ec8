"""The Evaluator's measurements, on the live rows that have labels."""

import re
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.contract.arrays import as_numbers, read_ahead
from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.evaluator import Measurement, measure
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.evaluation.row_scores import Units, with_inputs
from tfx_boost.evaluation.wording import apart, count, number
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.model.task import Task
from tfx_boost.monitoring.effects import predicted
from tfx_boost.monitoring.live_rows import LiveRows
from tfx_boost.monitoring.new_rows import new_to
from tfx_boost.monitoring.pushed_model import PushedModel
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.validation.checks import plausible_range
from tfx_boost.validation.usual import Usual

_BLOCKS = 20
_MOST_WILD = 0.02


@dataclass
class Quality:
    model: ServedModel
    measured: Measurement | None = None
    unlike_push: str = ""
    """Why the metrics cannot be held against those at the push."""
    notes: list[str] = field(default_factory=list)


def measure_quality(
    pushed: PushedModel, other: PushedModel | None, labelled: LiveRows, settings: EvaluationSettings
) -> Quality:
    card, new = pushed.model.card, new_to(pushed, labelled)
    quality, rows = Quality(new.model, notes=[new.note] if new.note else []), labelled
    if new.note:
        rows = rows.where(new.holds)
    if card.group and not rows.has(card.group):
        if new.model.ensemble.task.objective == "lambdarank":
            quality.unlike_push = f"the rows lack the group {card.group!r}"
            return quality
        card = card.model_copy(update={"group": None})
    if card.weight and not rows.has(card.weight):
        quality.unlike_push = f"the rows lack the weight {card.weight!r}"
        card = card.model_copy(update={"weight": None})
    n_rows = len(rows)
    if group := card.group:
        rows = rows.having(group)
    if weight := card.weight:
        rows = rows.where(lambda it: _is_weight(as_numbers(it[weight])))
    if not card.classes:
        task, label = new.model.ensemble.task, card.label
        rows = rows.where(lambda it: _is_label(task, as_numbers(it[label])))
    if len(rows) < n_rows:
        left_out = count(n_rows - len(rows), "row")
        quality.notes.append(
            f"The metrics leave out {left_out} with no usable weight, group or label."
        )
    if not len(rows):
        return quality
    if pushed.usual and not card.classes:
        rows = _without_wild_labels(rows, card.label, pushed.usual, quality.notes)

    baselines = {}
    if other:
        theirs = new_to(other, labelled)
        unseen = np.concatenate([theirs.holds(table) for table in rows])
        baselines["serving"] = EarlierModel(theirs.model, unseen)
        quality.notes += filter(None, [theirs.note])
    quality.model = model = replace(new.model, card=card)
    slices = settings.slices and tuple(it for it in settings.slices if rows.has(*it))
    named = tuple(settings.named_metrics)
    settings = settings.model_copy(update={"slices": slices, "gates": (), "metrics": named})
    tables = read_ahead(with_inputs(model, table) for table in rows)
    quality.measured = measure(model, baselines, tables, settings, _units(pushed.info.recipe, rows))
    result = quality.measured.result
    for comparison in result.comparisons[1:]:
        comparison.baseline = other.name if other else comparison.baseline
    notes = (note for note in result.notes if not note.startswith("The comparison"))
    result.notes = [of_labelled_rows(note) for note in notes]
    return quality


def of_labelled_rows(sentence: str) -> str:
    """One of the Evaluator's, reworded for live rows. It may quote names such as `retrieval`."""
    return re.sub(r"\beval(?= rows?\b)", "labelled", sentence)


def needed_columns(pushed: PushedModel, settings: EvaluationSettings) -> list[str]:
    card = pushed.model.card
    roles = filter(None, [card.label, card.weight, card.group])
    return [*card.inputs, *roles, *pushed.info.recipe.columns, *chain(*settings.slices or ())]


def versus(pushed: PushedModel, other: PushedModel, live: pa.Table, now: Evaluation | None) -> str:
    """In words: on the labels if there are any, and by how far the predictions lie apart."""
    ours, theirs = pushed.name.capitalize(), other.name
    sentences = []
    if now and len(now.comparisons) > 1:
        comparison = now.comparisons[1]
        if why := comparison.why_incomparable:
            return f"{ours} is not comparable with {theirs}: {of_labelled_rows(why)}."
        it = comparison.differences[now.metric]
        how = "level with" if it.outcome == "level" else f"{it.outcome} than"
        figures = "{} {} against {}".format(now.metric, *apart(it.candidate, it.baseline))
        rows = count(comparison.rows, "labelled row")
        sentences.append(f"{ours} is {how} {theirs}: {figures}, on the same {rows}.")
    models = pushed.model, other.model
    first, second = pushed.model.card, other.model.card
    if first.label != second.label or bool(first.classes) != bool(second.classes):
        return f"{ours} is not comparable with {theirs}: they predict different things."
    if first.classes:
        decided = [it.outputs(it.margins(with_inputs(it, live)))["prediction"] for it in models]
        share = np.mean(decided[0].astype(str) != decided[1].astype(str))
        sentences.append(f"{ours} and {theirs} predict different classes in {share:.1%} of rows.")
    else:
        values = [predicted(it, with_inputs(it, live)) for it in models]
        gap = number(float(np.abs(values[0] - values[1]).mean()))
        sentences.append(
            f"The predictions of {pushed.name} and {theirs} are {gap} apart on average."
        )
    return " ".join(sentences)


def _is_label(task: Task, values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & ~task.has_no_loss_for(values)


def _is_weight(values: np.ndarray) -> np.ndarray:
    return np.isfinite(values) & (values >= 0)


def _without_wild_labels(rows: LiveRows, label: str, usual: Usual, notes: list[str]) -> LiveRows:
    """One such label widens the intervals so much that no decay could be proven."""
    low, high = plausible_range(usual.known(label))
    kept = rows.where(lambda it: (as_numbers(it[label]) >= low) & (as_numbers(it[label]) <= high))
    if not 0 < (n_wild := len(rows) - len(kept)) <= max(_MOST_WILD * len(rows), 1) or not len(kept):
        return rows
    notes.append(
        f"The metrics leave out {count(n_wild, 'row')} with a label far beyond those of training."
    )
    return kept


def _units(recipe: SplitRecipe, rows: LiveRows) -> Units:
    """The rows of one entity, or of one stretch of the live rows' own time, count as one."""
    if not rows.has(*recipe.columns):
        return lambda _: None
    if recipe.method == "time":
        times = recipe.moments(rows.sample)
        times = times[np.isfinite(times)]
        ranks = np.arange(_BLOCKS) / _BLOCKS
        edges = np.unique(np.quantile(times, ranks, method="lower")).tolist() if len(times) else []
        recipe = recipe.model_copy(update={"eval_times": edges})
    return recipe.units
