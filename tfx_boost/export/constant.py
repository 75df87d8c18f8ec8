"""The best predictor that ignores the features. Every model has to beat it."""

from collections.abc import Iterable

import numpy as np

from tfx_boost.model.batch import Batch
from tfx_boost.model.ensemble import Ensemble

_LEAST_SHARE = 1e-9


def constant_margins(batches: Iterable[Batch], ensemble: Ensemble) -> list[float]:
    """In the ensemble's link, with row weights but without class weights."""
    parts = [
        (
            batch.label,
            np.ones(len(batch)) if batch.weight is None else batch.weight,
            np.zeros(len(batch)) if batch.offset is None else batch.offset,
        )
        for batch in batches
    ]
    label, weight, offset = map(np.concatenate, zip(*parts, strict=True))
    task = ensemble.task
    if task.is_classifier:
        totals = np.bincount(label.astype(np.int64), weight, task.n_classes)
        shares = np.maximum(totals / totals.sum(), _LEAST_SHARE)
        if ensemble.link == "logit":
            return [float(np.log(shares[1] / shares[0]))]
        return (np.log(shares) if ensemble.link == "softmax" else shares).tolist()
    if ensemble.link == "log":
        return [float(np.log(weight @ label / (weight @ np.exp(offset))))]
    if task.objective in ("absolute", "huber", "quantile"):
        order = np.argsort(label)
        passed = np.cumsum(weight[order])
        share = ensemble.loss_parameters.get("quantile", 0.5)
        return [float(label[order[np.searchsorted(passed, share * passed[-1])]])]
    return [float(np.average(label, weights=weight))]
