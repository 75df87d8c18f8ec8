"""Finds labels that collapse in the last steps of time, as in an export that ran too early.

The refit would take that for the new level, and no held-out row is later to show it.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfx_boost.contract.arrays import as_numbers
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.shards import StoredRows
from tfx_boost.examples.split import SplitRecipe
from tfx_boost.validation.findings import Finding

_MOST_ROWS = 500_000
_MOST_LAST_STEPS, _MIN_STEPS, _MOST_STEPS = 10, 5, 60
_MIN_EXPECTED = 15


def unsettled_labels(
    rows: StoredRows, info: TableInfo, label: str, known_until: float | None
) -> Iterator[Finding]:
    sample = rows.sample([label, *info.recipe.columns], _MOST_ROWS)
    return collapsed_labels(sample, info.recipe, label, known_until)


def collapsed_labels(
    rows: pa.Table, recipe: SplitRecipe, label: str, known_until: float | None
) -> Iterator[Finding]:
    times, labels = recipe.moments(rows), as_numbers(rows[label])
    values, counts = np.unique(labels, return_counts=True)
    if is_binary := len(values) == 2:
        labels = labels == values[counts.argmin()]
    elif pa.types.is_string(rows[label].type) or values[0] < 0:
        return
    steps, step = np.unique(times[np.isfinite(times)], return_inverse=True)
    sizes = np.bincount(step)
    means = np.bincount(step, labels[np.isfinite(times)]) / sizes
    n_new = len(steps) if known_until is None else np.count_nonzero(steps > known_until)
    for n_last in range(1, min(n_new, _MOST_LAST_STEPS, len(steps) - _MIN_STEPS) + 1):
        before, last = means[:-n_last][-_MOST_STEPS:], means[-n_last:]
        # One row may be low by chance among few, and a rare class absent from a few dozen.
        is_enough = sizes[-n_last:].sum() * len(before) >= _MOST_STEPS / 2
        is_enough &= not is_binary or sizes[-n_last:].sum() * before.min() >= _MIN_EXPECTED
        if is_enough and last.max() < before.min() / 2:
            what = "share of the rarer class" if is_binary else "mean"
            yield Finding(
                column=label,
                kind="unsettled_label",
                stops=True,
                where="the latest time" if n_last == 1 else f"the latest {n_last} times",
                expected=f"a {what} of at least {before.min():.3g}, as at the {len(before)} before",
                found=f"at most {last.max():.3g}",
                remedy="If those outcomes are incomplete, leave the rows out or the label empty.",
            )
            return
