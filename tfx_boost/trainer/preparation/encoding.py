"""Bins for features with more categories than a byte can tell apart.

Such a feature's commonest categories have bins of their own. It also gets ordered columns, in
which all categories are binned by their mean label. A training row is binned by the mean of other
folds' rows: by its own label it would teach the trees to trust categories that hold only noise.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.task import Task
from tfx_boost.trainer.cluster import ALONE
from tfx_boost.trainer.grower.workspace import MISSING_BIN
from tfx_boost.trainer.preparation.binning import BinnedColumn, quantile_edges
from tfx_boost.trainer.preparation.rows import BinnedRows, log_rates
from tfx_boost.trainer.preparation.summary import whole_weights
from tfx_boost.trainer.sampling import key_for, uniform

_FOLDS = 8
_PRIOR_ROWS = (0.5, 100)
"""A mean is shrunk as if by more rows: the fewer, the more the categories truly differ."""
_BINS = 64
_MOST_CLASSES = 8
_BITS = 24
"""Of each row's part in a sum. Few enough for `np.bincount` to add them exactly in float64."""


def ordered_columns(
    rows: BinnedRows, task: Task, weight: NDArray[np.float64] | None
) -> Iterator[tuple[BinnedColumn, NDArray[np.uint8]]]:
    """The extra columns with the rows' bins. Rows of zero `weight` are binned as unseen rows."""
    if not rows.codes:
        return
    cluster = rows.cluster
    weight = np.ones(len(rows)) if weight is None else weight
    folds = (uniform(key_for(0, "folds"), cluster.first_row, len(rows)) * _FOLDS).astype(np.intp)
    folds[weight == 0] = _FOLDS  # An empty fold, so that the others add up to all rows.
    mass = weight
    if rows.offset is not None and task.objective != "log_squared":
        mass = weight * np.exp(rows.offset)
    mass_squares, all_mass = cluster.total(mass**2), cluster.total(mass)

    def other_folds(cells: NDArray[np.intp], values: np.ndarray, n_codes: int) -> np.ndarray:
        unit = (cluster.maximum(np.abs(values)) or 1.0) / 2**_BITS
        sums = np.bincount(cells, np.rint(values / unit), n_codes * (_FOLDS + 1))
        sums = cluster.reduce(sums.astype(np.int64)).reshape(n_codes, _FOLDS + 1)
        return (sums.sum(axis=1, keepdims=True) - sums) * unit

    for target in _targets(rows, task):
        excess = weight * target - mass * (cluster.total(weight * target) / all_mass)
        excess_squares = cluster.total(excess**2)
        for feature, codes in rows.codes.items():
            n_codes = rows.features[feature].n_categories + 1
            cells = (codes + 1).astype(np.intp) * (_FOLDS + 1) + folds
            seen, sums = other_folds(cells, mass, n_codes), other_folds(cells, excess, n_codes)
            # The variance between categories is the covariance of two rows that share one.
            pairs = ALONE.total(seen[:, -1] ** 2) - mass_squares
            between = (ALONE.total(sums[:, -1] ** 2) - excess_squares) / max(pairs, 1e-300)
            ratio = excess_squares / mass_squares / between - 1 if between > 0 else np.inf
            means = sums / (seen + np.clip(ratio, *_PRIOR_ROWS) * mass_squares / all_mass)
            overall = means[1:, -1]
            extremes = np.array([overall.min(), overall.max()])
            edges = quantile_edges(overall, whole_weights(seen[1:, -1]), extremes, _BINS)
            table = (np.searchsorted(edges, means) + 1).astype(np.uint8)
            table[0] = table[seen == 0] = MISSING_BIN
            column = BinnedColumn(feature, category_bins=table[1:, -1], n_bins=len(edges) + 2)
            yield column, table.ravel()[cells]


def _targets(rows: BinnedRows, task: Task) -> Iterator[np.ndarray]:
    if task.n_outputs == 1:
        yield log_rates(rows) if task.objective == "log_squared" else rows.label
        return
    counts = rows.cluster.reduce(np.bincount(rows.label.astype(np.intp), minlength=task.n_classes))
    for label in np.argsort(-counts, kind="stable")[:_MOST_CLASSES]:
        yield rows.label == label
