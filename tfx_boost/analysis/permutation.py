"""Permutation importance: how much worse the model does when a column is shuffled."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from tfx_boost.config.evaluation import EvaluationSettings
from tfx_boost.config.explain import ExplainSettings
from tfx_boost.metrics.catalog import choose_metrics
from tfx_boost.metrics.estimate import Outcomes
from tfx_boost.model.links import apply_link
from tfx_boost.serving.served_model import ServedModel


def permutation_importance(
    model: ServedModel, table: pa.Table, metric_name: str, settings: ExplainSettings
) -> dict[str, float]:
    """By input, how much the metric worsens. Empty if the rows do not define it.

    Raw columns are shuffled, so every feature that is made from one moves with it.
    """
    ensemble = model.ensemble
    metrics = choose_metrics(ensemble.task, ensemble.loss_parameters, EvaluationSettings())
    metric = metrics[metric_name]
    batch = model.batch(table)
    known = np.flatnonzero(~np.isnan(batch.label))

    def predicted(rows: pa.Table) -> np.ndarray:
        return apply_link(ensemble.link, model.margins(rows))

    weight = np.ones(len(batch)) if batch.weight is None else batch.weight
    outcomes = Outcomes(batch.label, predicted(table), weight, batch.group)
    intact = metric(outcomes.take(known))
    if not intact.is_defined:
        return {}

    rng = np.random.default_rng(settings.seed)
    orders = [rng.permutation(len(table)) for _ in range(settings.permutation_repeats)]

    def shuffled(name: str, order: np.ndarray) -> float:
        rows = table.set_column(table.schema.get_field_index(name), name, table[name].take(order))
        return metric(replace(outcomes, predicted=predicted(rows)).take(known)).value

    return {
        name: float(
            np.mean([metric.direction * (intact.value - shuffled(name, it)) for it in orders])
        )
        for name in model.card.inputs
    }
