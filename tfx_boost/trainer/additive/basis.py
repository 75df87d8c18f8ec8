"""The functions of a column's bin that an additive model is a weighted sum of.

All weights get the same penalty, so a function is drawn smaller the less it is to be trusted.
"""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.grower.workspace import MISSING_BIN
from tfx_boost.trainer.preparation.binning import BinnedColumn

_MOST_DEVIATIONS = 5
"""A few wild values must not set the slope."""
_WAVES = np.arange(2, 9)


def basis_of(column: BinnedColumn, mass: NDArray[np.float64]) -> NDArray[np.float64]:
    """Shape (bins, functions). `mass` is the weight of the rows in each bin.

    A category has a level of its own. A number has a level for being missing, a slope in its value
    and one in its rank, and waves along its rank.
    """
    levels = np.eye(column.n_bins)
    if column.edges is None:
        return levels
    missing, mass = levels[:, [MISSING_BIN]], mass[1:]
    if np.count_nonzero(mass) < 2:
        return missing
    shares = mass / mass.sum()
    rank = np.cumsum(shares) - shares / 2
    value = _standardized(_middles(column.edges), shares).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
    curves = [0.5 * _standardized(value, shares)]
    if len(mass) > 2:
        curves.append(0.3 * _standardized(rank, shares))
    if len(mass) > 3:
        # Rounded, as machines differ in the last bit of a cosine.
        curves += [0.4 / wave * np.cos(np.pi * wave * rank).round(6) for wave in _WAVES]
    return np.hstack([missing, np.pad(np.transpose(curves), ((1, 0), (0, 0)))])


def _middles(edges: NDArray[np.float64]) -> NDArray[np.float64]:
    """A value for each bin, in units in which squares cannot overflow."""
    edges = edges / (np.abs(edges).max() or 1.0)
    first, last = np.diff(edges)[[0, -1]] if len(edges) > 1 else (1.0, 1.0)
    edges = np.concatenate([[edges[0] - first], edges, [edges[-1] + last]])
    return (edges[1:] + edges[:-1]) / 2


def _standardized(values: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    centred = values - (shares * values).sum()
    return centred / (np.sqrt((shares * centred**2).sum()) or 1.0)
