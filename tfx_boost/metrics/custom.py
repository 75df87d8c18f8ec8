"""Metrics that users write, with scikit-learn's calling convention."""

import inspect
import math
from collections.abc import Callable

import numpy as np

from tfx_boost.config.section import import_function
from tfx_boost.errors import ConfigError
from tfx_boost.metrics.estimate import Estimate, Outcomes

JACKKNIFE_BLOCKS = 20


def takes_weights(path: str) -> bool:
    return "sample_weight" in inspect.signature(import_function(path)).parameters


def load_custom_metric(path: str) -> Callable[[Outcomes], Estimate]:
    """Wrap the function at `path`. Its variance comes from leaving out blocks of rows in turn."""
    function, is_weighted = import_function(path), takes_weights(path)

    def call(rows: Outcomes) -> float:
        n_outputs = rows.predicted.shape[1]
        label = rows.label.astype(int if n_outputs > 1 else float)
        predicted = rows.predicted if n_outputs > 2 else rows.value
        weights = {"sample_weight": rows.weight.copy()} if is_weighted else {}
        if not weights and (rows.weight != 1).any():
            raise ConfigError(
                f"evaluation: the rows have weights, so the metric {path!r} must take a "
                "`sample_weight` argument."
            )
        try:
            return float(function(label, predicted.copy(), **weights))
        except Exception as error:
            # This is how scikit-learn's metrics decline rows that lack a class, as a slice may.
            is_partial = len(np.unique(rows.label)) < max(n_outputs, 2)
            if isinstance(error, ValueError | ZeroDivisionError) and is_partial:
                return math.nan
            raise ConfigError(f"evaluation: the metric {path!r} failed: {error!r}") from error

    def estimate(rows: Outcomes) -> Estimate:
        n_units = rows.unit.max() + 1
        n_blocks = min(JACKKNIFE_BLOCKS, n_units)
        if n_blocks < 2:
            return Estimate(call(rows))
        block = np.random.default_rng(0).permutation(n_units)[rows.unit] % n_blocks
        without = np.array([call(rows.take(np.flatnonzero(block != b))) for b in range(n_blocks)])
        return Estimate(call(rows), (without.mean() - without) * (n_blocks - 1) / n_blocks)

    return estimate
