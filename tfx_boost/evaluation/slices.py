"""Cuts the eval rows into slices by the values of some columns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.evaluation.columns import levels
from tfx_boost.model.importance import gain_importance
from tfx_boost.serving.served_model import ServedModel

MOST_VALUES = 31
"""Numbers and dates with more distinct values are sliced by range."""
N_RANGES = 5


@dataclass(frozen=True)
class Slice:
    key: dict[str, str]
    rows: NDArray[np.intp]


@dataclass(frozen=True)
class Slicer:
    model: ServedModel
    columns: Mapping[str, pa.ChunkedArray]

    def __call__(self, slicing: Sequence[str]) -> Iterator[Slice]:
        """The slices that hold any rows, in the order of their values."""
        categorical = _categorical_gains(self.model)
        cuts = {
            name: levels(
                self.columns[name],
                n_ranges=N_RANGES,
                most_values=math.inf if name in categorical else MOST_VALUES,
            )
            for name in slicing
        }
        codes = np.array([level for level, _ in cuts.values()])
        order = np.lexsort(codes[::-1].astype(np.min_scalar_type(codes.max())))
        starts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
        for rows in np.split(order, starts):
            key = {name: names[level[rows[0]]] for name, (level, names) in cuts.items()}
            yield Slice(key, rows)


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
