"""SHAP interaction values of the user's own columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfx_boost.metrics.estimate import Floats
from tfx_boost.model.shap_interactions import Interactions, mapped, shap_interactions, sparse_map
from tfx_boost.serving.attribution import credited_columns, feature_sources
from tfx_boost.serving.served_model import ServedModel


def column_interactions(
    model: ServedModel, features: Floats, offset: Floats | None
) -> Iterator[Interactions]:
    """In batches of rows, with pairs that index `credited_columns`.

    Effects are credited as SHAP values are, so a column's still add up to its SHAP value. A pair of
    one column's features is thus part of its main effect, and so is an offset.
    """
    columns, start = credited_columns(model), 0
    exposure = [columns.index(model.card.exposure)] if model.card.exposure else []
    for batch in shap_interactions(model.ensemble, features):
        if not start:
            pairs, to_columns = _column_pairs(model, batch.pairs, exposure)
        effects = mapped(to_columns, batch.effects)
        rows = slice(start, start := start + effects.shape[2])
        if offset is not None:
            effects[(pairs == exposure).all(axis=0)] += offset[rows]
        yield Interactions(pairs, effects)


def _column_pairs(
    model: ServedModel, pairs: np.ndarray, alone: list[int]
) -> tuple[np.ndarray, Any]:
    """The pairs of columns, with the main effects of `alone`, and each one's share of `pairs`."""
    position = {name: index for index, name in enumerate(credited_columns(model))}
    sources = feature_sources(model)
    counts = np.array([len(names) for names in sources])
    feature = np.arange(len(sources)).repeat(counts)
    column = np.array([position[name] for names in sources for name in names])
    shares = sparse_map(feature, column, 1 / counts[feature], (len(sources), len(position)))

    one = shares[pairs[0]].tocoo()
    other = shares[pairs[1][one.row]].tocoo()
    first, second = np.sort([one.col[other.row], other.col], axis=0).astype(np.int64)
    keys = first * len(position) + second
    distinct = np.union1d(keys, np.array(alone, np.int64) * (len(position) + 1))
    to_columns = sparse_map(
        np.searchsorted(distinct, keys),
        one.row[other.row],
        one.data[other.row] * other.data,
        (len(distinct), pairs.shape[1]),
    )
    return np.array(np.divmod(distinct, len(position))), to_columns
