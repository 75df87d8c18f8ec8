"""The best predictor that ignores the features. Every model has to beat it."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from tfx_boost.config.trainer import Objective
from tfx_boost.examples.hashing import combine
from tfx_boost.metrics.estimate import sums
from tfx_boost.model.batch import Batch
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.model.links import apply_link
from tfx_boost.model.task import Task
from tfx_boost.trainer.losses.choice import ObjectiveFunction
from tfx_boost.trainer.preparation.data import targets_of
from tfx_boost.trainer.preparation.rows import join_batches

MOST_ROWS = 3_000_000
_BEYOND_FLOAT32 = 29
_BY_THE_MEAN: dict[str, Objective] = {"tweedie": "poisson", "lambdarank": "squared"}


def constant_margins(batches: Iterable[Batch], ensemble: Ensemble) -> list[float]:
    """In the ensemble's link, with row weights but without class weights."""
    task, objective = ensemble.task, ObjectiveFunction(ensemble.task, ensemble.loss_parameters)
    if task.objective in _BY_THE_MEAN:
        objective = ObjectiveFunction(Task(_BY_THE_MEAN[task.objective]), {})
    margins = objective.over(targets_of(condensed(batches))).best_constant()
    is_forest = ensemble.link != task.link
    return (apply_link(task.link, margins[None])[0] if is_forest else margins).tolist()


def condensed(batches: Iterable[Batch]) -> Batch:
    """The rows' targets: as they are, or of very many rows a few that weigh as much."""
    kept: list[Batch] = []
    n_rows = n_dropped_bits = 0
    for batch in batches:
        weight = np.ones(len(batch)) if batch.weight is None and n_dropped_bits else batch.weight
        kept.append(Batch(np.empty((len(batch), 0)), batch.label, weight, batch.offset))
        if (n_rows := n_rows + len(batch)) > MOST_ROWS:
            n_dropped_bits = n_dropped_bits or _BEYOND_FLOAT32
            rows = _merged(join_batches(kept), n_dropped_bits)
            while len(rows) > MOST_ROWS // 2:
                rows = _merged(rows, n_dropped_bits := n_dropped_bits + 1)
            kept, n_rows = [rows], len(rows)
    return join_batches(kept)


def _merged(rows: Batch, n_dropped_bits: int) -> Batch:
    """Rows whose labels and offsets differ only in their last bits become one, at their mean."""
    columns = [it for it in (rows.label, rows.offset) if it is not None]
    bits = (it.astype(float).view(np.uint64) >> np.uint64(n_dropped_bits) for it in columns)
    index = pa.array(combine(bits, len(rows))).dictionary_encode().indices.to_numpy()
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    total = sums(index, weight)
    counts = total > 0
    means = [sums(index, weight * it)[counts] / total[counts] for it in columns]
    offset = None if rows.offset is None else means[1]
    return Batch(np.empty((len(means[0]), 0)), means[0], total[counts], offset)
