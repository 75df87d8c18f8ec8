"""The eval rows' scores as metrics take them: the candidate's, paired with each baseline's."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.evaluation.baselines import EarlierModel
from tfx_boost.evaluation.columns import is_numeric
from tfx_boost.evaluation.row_scores import RowScores
from tfx_boost.evaluation.wording import cell
from tfx_boost.metrics.estimate import Outcomes
from tfx_boost.model.links import apply_link
from tfx_boost.serving.card import ModelCard
from tfx_boost.serving.served_model import ServedModel


@dataclass(frozen=True)
class Pairing:
    """The candidate's and a baseline's predictions, and the rows on which both can be judged."""

    candidate: Outcomes
    baseline: Outcomes
    fair: NDArray[np.bool_]

    def on(self, rows: NDArray[np.intp] | None = None) -> tuple[Outcomes, Outcomes]:
        """Both models' outcomes on the fair ones of `rows`, or of all rows."""
        if rows is None and self.fair.all():
            return self.candidate, self.baseline
        rows = np.flatnonzero(self.fair) if rows is None else rows[self.fair[rows]]
        return self.candidate.take(rows), self.baseline.take(rows)


@dataclass(frozen=True)
class ScoredRows:
    candidate: Outcomes
    """Of two classes, the candidate's positive one is second, for the baselines too."""
    pairings: dict[str, Pairing]
    """With `constant`, and with each baseline that can be compared."""
    incomparable: dict[str, str]
    """For each other baseline, why it cannot be."""
    columns: dict[str, pa.ChunkedArray]
    n_unknown: int
    """The rows that were left out, as the candidate does not know their class."""
    unknown_labels: list


def outcomes_of(
    model: ServedModel,
    baselines: Mapping[str, EarlierModel],
    incomparable: dict[str, str],
    scores: RowScores,
) -> ScoredRows:
    """`baselines` are those that can be compared."""
    arrays, link, card = scores.arrays, model.ensemble.link, model.card
    label, stands_for = arrays["label"], arrays.get("stands_for")
    weight = arrays.get("weight", np.ones(len(label)))
    rows = Outcomes(
        label,
        apply_link(link, arrays["margins"]),
        weight if stands_for is None else weight * stands_for,
        arrays.get("group"),
        stands_for=stands_for,
    )
    candidate = as_served(rows, card)
    offset = arrays.get("offset", np.zeros(1))
    constant = apply_link(link, np.array(card.constant) + offset[:, None])
    constant = np.broadcast_to(constant, rows.predicted.shape)
    everywhere = np.ones(len(label), bool)
    pairings = {
        "constant": Pairing(
            candidate, as_served(replace(rows, predicted=constant), card), everywhere
        )
    }
    for name, earlier in baselines.items():
        predicted = apply_link(earlier.model.ensemble.link, arrays[f"margins of {name}"])
        fair = arrays.get(f"unseen by {name}", everywhere)
        shared, ours = _shared_classes(model, earlier.model), candidate
        # A class that only one model knows would decide the comparison by itself, and hide any
        # loss on the others. So both are judged as if only the shared classes existed.
        if len(shared) < len(card.classes):
            ours, fair = _among(rows, card, list(shared)), fair & np.isin(label, list(shared))
        theirs = _among(replace(rows, predicted=predicted), earlier.model.card, [*shared.values()])
        pairings[name] = Pairing(ours, replace(theirs, label=ours.label), fair)
    return ScoredRows(
        candidate, pairings, incomparable, scores.columns, scores.n_unknown, scores.unknown_labels
    )


def why_incomparable(model: ServedModel, baseline: ServedModel, schema: pa.Schema) -> str | None:
    was, now = baseline.ensemble, model.ensemble
    if baseline.card.label != model.card.label:
        return f"the label changed from {baseline.card.label!r} to {model.card.label!r}"
    if was.task.objective != now.task.objective:
        return f"the objective changed from {was.task.objective!r} to {now.task.objective!r}"
    quantiles = [ensemble.loss_parameters.get("quantile") for ensemble in (was, now)]
    if now.task.objective == "quantile" and quantiles[0] != quantiles[1]:
        return f"the quantile changed from {quantiles[0]} to {quantiles[1]}"
    if model.card.classes and len(_shared_classes(model, baseline)) < 2:
        return "the label's classes changed"
    return why_unscorable(baseline, schema)


def why_unscorable(model: ServedModel, schema: pa.Schema) -> str | None:
    for name, kind in model.card.inputs.items():
        if schema.get_field_index(name) < 0:
            if name == model.card.exposure:
                return f"its exposure {name!r} is no longer in the data"
        elif is_numeric(schema.field(name)) != (kind in ("integer", "float")):
            return f"its input {name!r} is no longer of type {kind}"
    return None


def _shared_classes(model: ServedModel, baseline: ServedModel) -> dict[int, int]:
    """For each class that both models know, its index in the model and in the baseline."""
    theirs = {cell(label): index for index, label in enumerate(baseline.card.classes)}
    ours = ((index, cell(model.card.classes[index])) for index in model.card.positive_last)
    return {index: theirs[label] for index, label in ours if label in theirs}


def as_served(rows: Outcomes, card: ModelCard) -> Outcomes:
    """With the card's decisions, and its classes in the order in which metrics take them."""
    return _among(rows, card, card.positive_last)


def _among(rows: Outcomes, card: ModelCard, classes: list[int]) -> Outcomes:
    """What the card's model would serve if it knew only these of its classes, in this order."""
    if not classes:
        return rows
    place = np.zeros(max(len(card.classes), int(rows.label.max(initial=0)) + 1), np.intp)
    place[classes] = np.arange(len(classes))
    predicted = choices = rows.predicted
    if classes != list(range(len(card.classes))):
        predicted = predicted[:, classes]
    if len(classes) < len(card.classes):
        predicted = np.maximum(predicted, np.finfo(float).tiny)
        predicted /= predicted.sum(axis=1, keepdims=True)
        choices = np.where(np.isin(np.arange(len(card.classes)), classes), choices, -1)
    label = place[rows.label.astype(np.intp)].astype(float)
    return replace(rows, label=label, predicted=predicted, decided=place[card.decide(choices)])
