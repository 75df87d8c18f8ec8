"""Whether the label of new rows still means what the serving model learnt.

A comparison of two models cannot tell: the one that learns the changed label wins.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from tfx_boost.contract.arrays import ranks
from tfx_boost.errors import DataError
from tfx_boost.evaluation.results import Evaluation
from tfx_boost.evaluation.row_scores import with_inputs
from tfx_boost.evaluation.scored_rows import why_unscorable
from tfx_boost.evaluation.wording import apart, cell
from tfx_boost.examples.info import SPLITS, TableInfo
from tfx_boost.examples.parts import Place
from tfx_boost.examples.sampling import sample_rows
from tfx_boost.examples.shards import StoredRows
from tfx_boost.metrics.classification import auc, log_loss
from tfx_boost.metrics.estimate import Estimate, Floats, Outcomes, mean
from tfx_boost.metrics.regression import rmse
from tfx_boost.model.links import apply_link
from tfx_boost.model.prediction import predict_margins
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.transform.plan import Label
from tfx_boost.validation.findings import Finding

_MOST_ROWS, _MIN_ROWS, _MIN_CLASS_ROWS = 20_000, 20, 5
_SIGMAS = 3
_REVERSED = -0.1
"""A rank correlation, or twice the AUC less 1, that is below this beyond noise."""
_RARER = 0.3
_CLEAR_SKILL, _KEPT_SHARE = 0.4, 1 / 3


def changed_labels(
    model: ServedModel, then: Evaluation | None, examples: Place, info: TableInfo
) -> Iterator[Finding]:
    """`then` is the model's evaluation at its push."""
    label = model.card.label
    if (info.types[label] == "text") != (model.card.label_type == "text"):
        return
    parts = {span.name: StoredRows.open(examples, SPLITS, span.parts) for span in info.fair_spans}
    for where, rows in (parts or {"the data": StoredRows.open(examples, ["eval"])}).items():
        if why_unscorable(model, rows.schema):
            continue
        found = list(changed_label(model, sample_rows(rows.windows(), _MOST_ROWS), then, where))
        if found and rows.is_long:  # Rows that lie together may be odd together.
            found = list(
                changed_label(model, rows.sample(rows.schema.names, _MOST_ROWS), then, where)
            )
        yield from found


def changed_label(
    model: ServedModel,
    rows: pa.Table,
    then: Evaluation | None,
    where: str,
    are_all_in: bool = True,
) -> Iterator[Finding]:
    """Unless the labels `are_all_in`, a class may be scarce because it is reported later."""
    if found := _change(model, rows, then, are_all_in):
        yield Finding(
            column=model.card.label,
            kind="changed_label",
            stops=True,
            where=where,
            expected="labels that mean what they did",
            found=found,
            remedy="Correct the rows. If the change is real, run `tfx-boost accept`.",
        )


def _change(
    model: ServedModel, table: pa.Table, then: Evaluation | None, are_all_in: bool
) -> str | None:
    unweighted = model.card.model_copy(update={"weight": None, "group": None})
    try:
        batch = replace(model, card=unweighted).batch(with_inputs(model, table))
    except DataError:  # Such as a missing exposure, which the other checks or the Trainer name.
        return None
    batch = batch.take(np.flatnonzero(~np.isnan(batch.label)))
    if len(batch) < _MIN_ROWS:
        return None
    link, weight = model.ensemble.link, np.ones(len(batch))
    margins = predict_margins(model.ensemble, batch.features, batch.offset)
    rows = Outcomes(batch.label, apply_link(link, margins), weight)
    offset = np.zeros(len(batch)) if batch.offset is None else batch.offset
    constant = apply_link(link, np.array(model.card.constant) + offset[:, None])

    scores = then.metrics if then else {}
    if classes := model.card.classes:
        if swapped := _swapped_classes(rows):
            first, second = (repr(cell(classes[index])) for index in swapped)
            return f"{first} and {second} as if swapped, by the serving model's predictions"
        if (
            are_all_in
            and len(classes) == 2
            and (scarce := _scarce_class(rows, constant[0], classes))
        ):
            return scarce
        name, loss, usual = "log_loss", log_loss, 2 * scores.get("auc", 0.5) - 1
        skill = _from_auc(auc(rows))
    else:
        name, loss, usual = "rmse", rmse, max(scores.get("r2", 0), 0) ** 0.5
        skill = _rank_correlation(rows.value, rows.label)

    # A new level makes a model lose to a constant too, but leaves its order right.
    highest = skill.value + _SIGMAS * skill.standard_error
    has_vanished = usual >= _CLEAR_SKILL and skill.value < _KEPT_SHARE * usual and highest < usual
    if not (has_vanished or highest < _REVERSED):
        return None
    ours, theirs = loss(rows), loss(Outcomes(rows.label, constant, weight))
    if not (ours - theirs).value > 2 * (ours - theirs).standard_error:
        return None
    figures = "{} {} against {}".format(name, *apart(ours.value, theirs.value))
    return f"labels that the serving model predicts worse than a constant does, with {figures}"


def _scarce_class(rows: Outcomes, shares: Floats, classes: list[Label]) -> str | None:
    """As when most outcomes are not recorded yet. The features may explain a fall in `shares`."""
    for index, label in enumerate(classes):
        expected = min(rows.predicted[:, index].sum(), len(rows) * shares[index])
        found = np.count_nonzero(rows.label == index)
        # A file may hold one class. The data gate asks whether all new ones do.
        if found and found + _SIGMAS * (found + 1) ** 0.5 < _RARER * expected:
            return f"{cell(label)!r} in {found:,} rows, where {expected:,.0f} were to be expected"
    return None


def _swapped_classes(rows: Outcomes) -> tuple[int, int] | None:
    """A class, and the one that it is mostly taken for, if the model orders the two backwards."""
    for first in np.unique(rows.label).astype(int).tolist():
        others = rows.predicted[rows.label == first].mean(axis=0)
        others[first] = -1
        second = int(others.argmax())
        pair = rows.take(np.flatnonzero(np.isin(rows.label, [first, second])))
        is_second = pair.label == second
        if min(is_second.sum(), (~is_second).sum()) >= _MIN_CLASS_ROWS:
            both = pair.predicted[:, [first, second]] + np.finfo(float).tiny
            both /= both.sum(axis=1, keepdims=True)
            skill = _from_auc(auc(Outcomes(is_second.astype(float), both, pair.weight)))
            noise = max(skill.standard_error, 1 / min(is_second.sum(), (~is_second).sum()))
            if skill.value + _SIGMAS * noise < _REVERSED:
                return first, second
    return None


def _from_auc(estimate: Estimate) -> Estimate:
    return Estimate(2 * estimate.value - 1, 2 * estimate.influence)


def _rank_correlation(first: Floats, second: Floats) -> Estimate:
    places = [ranks(values) - 0.5 for values in (first, second)]
    scale = places[0].std() * places[1].std()
    return mean(places[0] * places[1] / (scale or np.nan), np.ones(len(first)))
