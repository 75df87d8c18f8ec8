"""What the trees alone tell of a column's range, for a model that came without statistics."""

import numpy as np

from tfx_boost.serving.attribution import Floats
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.validation.checks import least_share

_FEWEST_THRESHOLDS, _FEWEST_ROWS, _MOST_RISE = 8, 10, 0.2


class SplitRanges:
    """Counts the values that lie further beyond all thresholds than those lie apart."""

    def __init__(self, model: ServedModel, moving: set[str]) -> None:
        trees = model.ensemble
        self._names = [it.name for it in trees.features]
        # For each feature, below and above: the limit, and the most that training had beyond it.
        self._limits = np.repeat([[-np.inf], [np.inf]], len(self._names), axis=1)
        self._usual = np.ones_like(self._limits)
        self._beyond, self._rows = np.zeros_like(self._limits), 0
        root = np.repeat(trees.cover[trees.tree_start[:-1]], np.diff(trees.tree_start))
        splits = np.flatnonzero((trees.feature >= 0) & (np.abs(trees.threshold) < 1e38))
        splits = splits[np.argsort(trees.feature[splits], kind="stable")]
        starts = np.searchsorted(trees.feature[splits], np.arange(1, len(self._names)))
        for index, nodes in enumerate(np.split(splits, starts)):
            feature, thresholds = trees.features[index], np.unique(trees.threshold[nodes])
            is_number = model.card.inputs.get(feature.name) in ("integer", "float")
            is_steady = is_number and not feature.n_categories and feature.name not in moving
            if is_steady and len(thresholds) >= _FEWEST_THRESHOLDS:
                self._limits[:, index] = thresholds[[0, -1]] + np.ptp(thresholds) * np.r_[-1, 1]
                # No row that went right at any split lies below all thresholds, and so on.
                went = trees.cover[[trees.right[nodes], trees.left[nodes]]] / root[nodes]
                self._usual[:, index] = 1 - went.max(axis=1)

    def add(self, features: Floats) -> None:
        self._rows += len(features)
        self._beyond[0] += np.count_nonzero(features < self._limits[0], axis=0)
        self._beyond[1] += np.count_nonzero(features > self._limits[1], axis=0)

    def merge(self, other: "SplitRanges") -> None:
        self._rows += other._rows
        self._beyond += other._beyond

    @property
    def warnings(self) -> list[str]:
        return [
            f"Column {self._names[index]!r} is far {('below', 'above')[side]} all values that the "
            f"model tells apart in {self._beyond[side, index]:,.0f} of {self._rows:,} rows, as "
            "after a change of unit or with a placeholder for missing."
            for side, index in np.argwhere(self._beyond >= _FEWEST_ROWS)
            if least_share(self._beyond[side, index], self._rows)
            > self._usual[side, index] + _MOST_RISE
        ]
