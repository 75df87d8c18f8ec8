"""How the predictions have moved since the push, and which columns move them."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from tfx_boost.analysis.explanation import FEWEST_ROWS, NODE_VISITS, USUAL_ROWS
from tfx_boost.evaluation.wording import cell
from tfx_boost.model.links import apply_link
from tfx_boost.monitoring.pushed_model import PushedModel
from tfx_boost.monitoring.results import Effect, Predictions
from tfx_boost.serving.attribution import Floats, rows_at_once, shap_attribution
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.validation.columns import by_column
from tfx_boost.validation.summaries import TableSummary
from tfx_boost.validation.usual import Usual

_RANKS = (np.arange(100) + 0.5) / 100
_NOISE = 3.0
"""Two samples' quantiles lie about 1.3 standard errors apart, and seldom this many."""
_NEGLIGIBLE = 0.005
"""Of all columns' importance together."""


def shap_effects(pushed: PushedModel, live: pa.Table, steady: Collection[str]) -> list[Effect]:
    """By Wasserstein's distance, which also sees a change that moves some rows up and some down.

    A `steady` column's values move a little through its interactions with those that drift. If
    they move much, the cause is a few rows that its distribution does not show.
    """
    model, then = pushed.model, pushed.shap
    if then is None:
        return []
    affordable = min(NODE_VISITS // max(len(model.ensemble.feature), 1), rows_at_once(model))
    rows = live[: int(np.clip(affordable, FEWEST_ROWS, USUAL_ROWS))]
    now = shap_attribution(model, model.features(rows), model.offset(rows))
    card, effects = model.card, []
    sign = -1 if len(card.classes) == 2 and card.positive_index == 0 else 1
    scarcity = np.sqrt(1 / len(now.values) + 1 / len(then.values))
    for index, column in enumerate(then.columns):
        before, after = then.values[:, index], now.values[:, now.columns.index(column)]
        gaps = np.abs(np.quantile(after, _RANKS, axis=0) - np.quantile(before, _RANKS, axis=0))
        noise = _NOISE * scarcity * before.std(axis=0)
        size = float(np.maximum(gaps.mean(axis=0) - noise, 0).sum())
        shift = sign * (after[:, -1].mean() - before[:, -1].mean())
        effects.append(
            Effect(column=column, size=size, shift=shift if len(card.classes) <= 2 else None)
        )
    least = _NEGLIGIBLE * np.abs(then.values).mean(axis=0).sum()
    largest = max(effect.size for effect in effects)
    for effect in effects:
        if effect.size < least or (effect.column in steady and effect.size < largest / 2):
            effect.size = 0
    return sorted(effects, key=lambda effect: -effect.size)


def compare_predictions(pushed: PushedModel, live: pa.Table) -> Predictions | None:
    """The predictions are compared as one more column would be."""
    if pushed.sample is None or pushed.usual is None:
        return None
    card = pushed.model.card
    what = "the prediction"
    if len(card.classes) == 2:
        what = f"the probability of {cell(card.classes[card.positive_index])!r}"
    columns = []
    # A refit has learnt the eval rows' labels, so its predictions of them are too sharp.
    for model, rows in ((pushed.measured, pushed.sample), (pushed.model, live)):
        summary = TableSummary()
        summary.add(pa.table({what: predicted(model, rows)}))
        columns.append(by_column(summary.describe()))
    before, now = columns
    distance = Usual(before, {}, (), (), pushed.usual.settings).distances(now).get(what)
    if distance is None:
        return None
    mean = None if now[what].is_text else now[what].feature.num_stats.mean
    return Predictions(what=what, distance=distance, mean=mean)


def predicted(model: ServedModel, rows: pa.Table) -> Floats:
    """The value, the positive class's probability or, of more classes, the name of one."""
    card, linked = model.card, apply_link(model.ensemble.link, model.margins(rows))
    if len(card.classes) > 2:
        return np.array([cell(label) for label in card.classes])[card.decide(linked)]
    return linked[:, card.positive_index if card.classes else 0]
