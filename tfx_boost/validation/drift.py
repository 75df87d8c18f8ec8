"""How far a column's distribution has moved."""

import numpy as np

from tfx_boost.validation.columns import Columns, ColumnStatistics
from tfx_boost.validation.findings import Distance


def distances(old: Columns, new: Columns) -> dict[str, Distance]:
    """By column: Jensen-Shannon for numbers and L-infinity for categories."""
    found = {}
    for name, now in new.items():
        was = old.get(name)
        if was and was.counts and now.counts:
            found[name] = Distance(measure="l_infinity", value=_l_infinity(was, now))
        elif was and len(was.quantiles) and len(now.quantiles):
            found[name] = Distance(measure="jensen_shannon", value=_jensen_shannon(was, now))
    return found


def _l_infinity(old: ColumnStatistics, new: ColumnStatistics) -> float:
    return max(
        abs(old.counts.get(value, 0) / old.present - new.counts.get(value, 0) / new.present)
        for value in old.counts.keys() | new.counts.keys()
    )


def _jensen_shannon(old: ColumnStatistics, new: ColumnStatistics) -> float:
    """In bits, over the deciles of both together.

    TFDV's comparator uses bins of equal width, where one outlier makes equal samples differ.
    """
    pooled = np.sort(np.concatenate([old.quantiles, new.quantiles]))
    deciles = pooled[np.linspace(0, len(pooled) - 1, 11).astype(int)[1:-1]]
    # A value that fills a decile also gets an edge just below it, and so a bin of its own.
    distinct, counts = np.unique(pooled, return_counts=True)
    edges = np.union1d(deciles, np.nextafter(distinct[10 * counts >= len(pooled)], -np.inf))
    shares = [
        np.bincount(np.searchsorted(edges, points), minlength=len(edges) + 1) / len(points)
        for points in (old.quantiles, new.quantiles)
    ]
    middle = (shares[0] + shares[1]) / 2
    return float(sum(p[p > 0] @ np.log2(p[p > 0] / middle[p > 0]) for p in shares) / 2)
