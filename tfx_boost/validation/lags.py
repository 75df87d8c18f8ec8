"""Tells a leak from a column that follows earlier labels, as last week's sales do."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.contract.arrays import as_numbers, ranks
from tfx_boost.validation.leaks import MOST_CLASSES, Floats

_LAGS = (*range(1, 15), 24, 28, 48, 52, 168, 364)
_MIN_ROWS, _MOST_SERIES_COLUMNS = 50, 5


def following_the_past(
    rows: pa.Table, times: Floats, suspects: Sequence[str], label: str
) -> set[str]:
    """The `suspects` that tell as much of some earlier label as of the row's own.

    `rows` are consecutive, in the order of their files.
    """
    labels = as_numbers(rows[label])
    are_classes = pa.types.is_string(rows[label].type) or len(np.unique(labels)) <= MOST_CLASSES
    places, shuffled = ranks(labels), np.random.default_rng(0).permutation(len(rows))
    orders = {
        name: shuffled[np.argsort(as_numbers(rows[name])[shuffled], kind="stable")]
        for name in suspects
    }

    def disagreement(values: Floats) -> float:
        steps = np.diff(values)
        return float(np.mean(steps != 0 if are_classes else steps**2))

    cleared: set[str] = set()
    by_chance = disagreement(places[shuffled])
    for series in _series(rows.drop([label]), times):
        in_time = np.lexsort((times, series))
        for lag in _LAGS:
            earlier, later = in_time[:-lag], in_time[lag:]
            is_same = series[earlier] == series[later]
            if is_same.sum() < max(_MIN_ROWS, len(rows) / 3):
                break
            past = np.full(len(rows), np.nan)
            past[later[is_same]] = places[earlier[is_same]]
            for name in orders.keys() - cleared:
                order = orders[name][np.isfinite(past[orders[name]])]
                if disagreement(past[order]) <= min(
                    1.2 * disagreement(places[order]), by_chance / 3
                ):
                    cleared.add(name)
    return cleared


def _series(rows: pa.Table, times: Floats) -> Iterator[NDArray[np.intp]]:
    """Numbers for the table's series: all rows as one, or by store, or by store and product."""
    yield np.zeros(len(rows), np.intp)
    periods = np.unique(times, return_inverse=True)[1]
    n_periods, found = periods.max() + 1, []
    for column in rows.columns:
        if not pa.types.is_floating(column.type) and n_periods > 1:
            codes = np.unique(as_numbers(column), return_inverse=True)[1]
            n_cells = len(np.unique(codes * n_periods + periods))
            # A store has rows at most times.
            if codes.max() and n_cells > 0.6 * (codes.max() + 1) * n_periods:
                found.append(codes)
    found = sorted(found, key=np.max, reverse=True)[:_MOST_SERIES_COLUMNS]
    crossed = (a * (b.max() + 1) + b for a, b in itertools.combinations(found, 2))
    for codes in itertools.chain(found, crossed):
        if len(np.unique(codes * n_periods + periods)) > 0.9 * len(rows):
            yield codes
