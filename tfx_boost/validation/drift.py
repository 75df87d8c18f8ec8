"""How far a column's distribution has moved, and which way."""

from typing import Literal

import numpy as np
from numpy.typing import NDArray

from tfx_boost.validation.columns import Columns, ColumnStatistics
from tfx_boost.validation.findings import Distance, Histograms

_N_BARS, _LONGEST_NAME = 10, 40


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


def beyond_noise(distance: Distance, old: ColumnStatistics, new: ColumnStatistics) -> float:
    """The distance less what two samples of one distribution would show."""
    scarcity = 1 / old.present + 1 / new.present
    return distance.value - (1.5 * scarcity**0.5 if old.is_text else 8 * scarcity)


def movement(old: ColumnStatistics, new: ColumnStatistics) -> str:
    """What moved and which way, as a clause."""
    if old.is_text:
        names = sorted(old.counts.keys() | new.counts.keys())
        name = max(names, key=lambda it: abs(_gain(old, new, it)))
        return _share_moved(repr(name[:_LONGEST_NAME]), old.share_of(name), new.share_of(name))
    before, now = old.quantiles, new.quantiles
    values = np.union1d(before, now)
    shares = np.array([(points == values[:, None]).mean(axis=1) for points in (before, now)])
    gains = shares[1] - shares[0]
    (low, middle, high), (new_low, new_middle, new_high) = (
        np.quantile(points, [0.1, 0.5, 0.9], method="nearest") for points in (before, now)
    )
    at_the_ends = max(abs(new_low - low), abs(new_high - high))
    if len(values) > 2 and 4 * abs(new_middle - middle) > at_the_ends:
        return f"its median {_moved(middle, new_middle)}"
    if len(values) <= 2 or np.abs(gains).max() >= 0.1:
        index = -1 if len(values) <= 2 else np.abs(gains).argmax()
        return _share_moved(f"the value {_short(values[index])}", *shares[:, index])
    if not at_the_ends:
        return f"its mean {_moved(old.feature.num_stats.mean, new.feature.num_stats.mean)}"
    way = "widened" if new_high - new_low > high - low else "narrowed"
    if (new_low - low) * (new_high - high) > 0:
        way = "rose" if new_low > low else "fell"
    return (
        f"the middle 80% of its values {way} from between {_short(low)} and {_short(high)} "
        f"to between {_short(new_low)} and {_short(new_high)}"
    )


def histograms(old: ColumnStatistics, new: ColumnStatistics) -> Histograms:
    """Both samples over the same few bars."""
    if old.is_text:
        every = sorted(old.counts.keys() | new.counts.keys())
        every.sort(key=lambda it: -max(old.share_of(it), new.share_of(it)))
        names = every[: _N_BARS - (len(every) > _N_BARS)]
        shares = [[column.share_of(name) for name in names] for column in (old, new)]
        names = [name[:_LONGEST_NAME] for name in names]
        if len(every) > len(names):
            names, shares = [*names, "(others)"], [[*it, max(1 - sum(it), 0)] for it in shares]
    else:
        pooled = np.concatenate([old.quantiles, new.quantiles])
        edges = np.unique(pooled)
        if len(edges) <= _N_BARS + 2:
            names = list(map(_short, edges))
        else:
            edges = _round_edges(pooled, old.is_integer and new.is_integer)
            names = [f"< {_short(edges[1])}", *(f"{_short(edge)} +" for edge in edges[1:])]
        shares = [_shares(edges[1:], it.quantiles, "right").tolist() for it in (old, new)]
    before, now = ([round(share, 3) for share in it] for it in shares)
    return Histograms(names=names, before=before, now=now)


def _round_edges(points: NDArray[np.float64], are_whole: bool) -> NDArray[np.float64]:
    """Where each bar starts. The outer ones take in the tails, or an outlier would squeeze them."""
    low, high = np.quantile(points, [0.03, 0.97])
    low, high = (low, high) if low < high else (points.min(), points.max())
    rough = max((high - low) / _N_BARS, float(are_whole), np.finfo(float).tiny)
    power = 10.0 ** np.floor(np.log10(rough))
    step = next(power * multiple for multiple in (1, 2, 5, 10, 20) if power * multiple >= rough)
    first = np.floor(low / step)
    return step * (first + np.arange(max(np.floor(high / step) - first + 1, 2)))


def _gain(old: ColumnStatistics, new: ColumnStatistics, category: str) -> float:
    return new.share_of(category) - old.share_of(category)


def _moved(before: float, now: float) -> str:
    digits = next((n for n in range(4, 12) if _short(before, n) != _short(now, n)), 4)
    way = "rose" if now > before else "fell"
    return f"{way} from {_short(before, digits)} to {_short(now, digits)}"


def _share_moved(what: str, before: float, now: float) -> str:
    return (
        f"{what} {'rose' if now > before else 'fell'} from {before:.0%} to {now:.0%} of its values"
    )


def _short(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e15 else f"{value:.{digits}g}"


def _l_infinity(old: ColumnStatistics, new: ColumnStatistics) -> float:
    return max(abs(_gain(old, new, value)) for value in old.counts.keys() | new.counts.keys())


def _shares(edges: NDArray, points: NDArray, side: Literal["left", "right"]) -> NDArray[np.float64]:
    return np.bincount(np.searchsorted(edges, points, side), minlength=len(edges) + 1) / len(points)


def _jensen_shannon(old: ColumnStatistics, new: ColumnStatistics) -> float:
    """In bits, over the deciles of both together.

    TFDV's comparator uses bins of equal width, where one outlier makes equal samples differ.
    """
    pooled = np.sort(np.concatenate([old.quantiles, new.quantiles]))
    deciles = pooled[np.linspace(0, len(pooled) - 1, 11).astype(int)[1:-1]]
    # A value that fills a decile also gets an edge just below it, and so a bin of its own.
    distinct, counts = np.unique(pooled, return_counts=True)
    edges = np.union1d(deciles, np.nextafter(distinct[10 * counts >= len(pooled)], -np.inf))
    shares = [_shares(edges, it.quantiles, "left") for it in (old, new)]
    middle = (shares[0] + shares[1]) / 2
    return float(sum(p[p > 0] @ np.log2(p[p > 0] / middle[p > 0]) for p in shares) / 2)
