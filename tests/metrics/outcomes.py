"""Random labels and predictions for each kind of task."""

import numpy as np

from tfx_boost.config.evaluation import METRIC_NAMES, EvaluationSettings
from tfx_boost.errors import ConfigError
from tfx_boost.metrics.catalog import choose_metrics
from tfx_boost.metrics.estimate import Outcomes
from tfx_boost.model.task import Task

TASKS = {
    "binary": Task("logistic", 2),
    "multiclass": Task("softmax", 4),
    "regression": Task("squared"),
    "amounts": Task("gamma"),
    "ranking": Task("lambdarank"),
}
OF_AMOUNTS = {"gamma_deviance", "log_rmse"}
"""Undefined for the other kinds, whose labels hold zeros."""


def outcomes(kind, n_rows, seed, *, weighted=True, ties=False):
    rng = np.random.default_rng(seed)
    weight = rng.lognormal(sigma=0.5, size=n_rows) if weighted else np.ones(n_rows)
    task = TASKS[kind]
    signal = rng.normal(size=(n_rows, task.n_classes or 1)).round(0 if ties else 9)
    if task.is_classifier:
        label = (signal + rng.gumbel(size=signal.shape)).argmax(axis=1)
        predicted = np.exp(2 * signal) / np.exp(2 * signal).sum(axis=1, keepdims=True)
        return Outcomes(label.astype(float), predicted, weight)
    predicted = np.exp(signal / 2)
    if kind == "amounts":
        return Outcomes(rng.gamma(4, predicted[:, 0] / 4), predicted, weight)
    label = rng.poisson(predicted[:, 0]).astype(float)
    group = rng.integers(n_rows // 6, size=n_rows) * -7 if kind == "ranking" else None
    return Outcomes(label, predicted, weight, group)


def every_metric(kind):
    """Each built-in metric that fits the task."""
    metrics = {}
    ams = {"signal_weight": 692, "background_weight": 5000}
    for name in METRIC_NAMES:
        if name in OF_AMOUNTS and kind != "amounts":
            continue
        settings = EvaluationSettings(metrics=[name], ams=ams, ndcg_at=3)
        try:
            metrics[name] = choose_metrics(TASKS[kind], {"quantile": 0.8}, settings)[name]
        except ConfigError:
            continue
    return metrics
