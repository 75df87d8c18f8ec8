"""Cuts the eval rows into slices by the values of some columns."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.evaluation.columns import is_ordered, levels
from tfx_boost.evaluation.scored_rows import ScoredRows
from tfx_boost.model.importance import gain_importance
from tfx_boost.serving.served_model import ServedModel

MOST_VALUES = 31
"""Numbers and dates with more distinct values are sliced by range."""
N_RANGES = 5
MOST_SLICES = 200
"""Of one slicing, only so many are reported."""


@dataclass(frozen=True)
class Slice:
    key: dict[str, str]
    rows: NDArray[np.intp]
    size: int
    """How many rows they stand for."""


@dataclass(frozen=True)
class Slicer:
    model: ServedModel
    scored: ScoredRows

    def __call__(self, slicing: Sequence[str]) -> Iterator[Slice]:
        """The slices that hold any rows, in the order of their values."""
        categorical = _categorical_gains(self.model)
        cuts = {
            name: levels(
                self.scored.columns[name],
                n_ranges=N_RANGES,
                most_values=math.inf if name in categorical else MOST_VALUES,
                stands_for=self.scored.candidate.stands_for,
            )
            for name in slicing
        }
        codes = np.array([level for level, _ in cuts.values()])
        order = np.lexsort(codes[::-1].astype(np.min_scalar_type(codes.max())))
        starts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
        for rows in np.split(order, starts):
            key = {name: names[level[rows[0]]] for name, (level, names) in cuts.items()}
            yield Slice(key, rows, self.scored.candidate.count(rows))


def ranged_columns(model: ServedModel, rows: pa.Table) -> list[str]:
    """Those that are sliced by range in any table that holds these rows."""
    categorical = _categorical_gains(model)
    distinct = {name: rows[name].unique().drop_null() for name in rows.column_names}
    return [
        name
        for name, values in distinct.items()
        if name not in categorical and len(values) > MOST_VALUES and is_ordered(values)
    ]


def default_slicings(model: ServedModel) -> list[tuple[str, ...]]:
    """The three categorical columns with the most gain. A slice would break up a ranking."""
    if model.ensemble.task.objective == "lambdarank":
        return []
    gains = _categorical_gains(model)
    return [(name,) for name in sorted(gains, key=lambda name: -gains[name])[:3] if gains[name]]


def _categorical_gains(model: ServedModel) -> dict[str, float]:
    ensemble, card = model.ensemble, model.card
    gains: dict[str, float] = {}
    for feature, sources, gain in zip(
        ensemble.features, card.sources, gain_importance(ensemble), strict=True
    ):
        if len(sources) == 1:
            kind = card.inputs.get(sources[0])
            if kind == "text" or (kind == "integer" and feature.n_categories):
                gains[sources[0]] = gains.get(sources[0], 0.0) + gain
    return gains
