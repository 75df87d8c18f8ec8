"""Finds a change of unit in a column that the seasons move as much: seasons do not jump."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tfx_boost.contract.arrays import as_numbers
from tfx_boost.examples.info import TableInfo
from tfx_boost.examples.shards import StoredRows
from tfx_boost.validation.checks import CONVERSIONS, MIN_LEVELS
from tfx_boost.validation.findings import Finding

_MOST_CELLS = 1_000_000
_MIN_BLOCKS, _MOST_BLOCKS, _MIN_BLOCK_ROWS = 8, 200, 15


def unit_jumps(rows: StoredRows, info: TableInfo, known_until: float) -> Iterator[Finding]:
    """Compares the step from the known rows to the later ones with all steps before it."""
    names = [
        name
        for name, kind in info.types.items()
        if kind in ("integer", "float") and name not in info.identifiers
    ]
    columns = [*names, *info.recipe.columns]
    sample = rows.sample(columns, max(_MOST_CELLS // len(columns), 2000))
    times = info.recipe.moments(sample)
    order = np.argsort(times)[: np.isfinite(times).sum()]
    is_later = times[order] > known_until
    for name in names:
        values = as_numbers(sample[name])[order]
        known, later = (values[side & np.isfinite(values)] for side in (~is_later, is_later))
        # Blocks hold whole times, or their steps would be between stores and not between days.
        per_time = len(known) // max(len(np.unique(times[order][~is_later])), 1)
        size = max(min(len(later) // 3, len(known) // _MIN_BLOCKS), _MIN_BLOCK_ROWS, per_time)
        if found := _jump(known, later, size):
            yield Finding(
                column=name,
                kind="unit_change",
                stops=True,
                where="the latest rows",
                expected=f"values that go on from a median of {np.median(known[-size:]):g}",
                found=f"a jump to {np.median(later[:size]):g}, as between {found}",
            )


def _jump(known: NDArray[np.float64], later: NDArray[np.float64], size: int) -> str | None:
    n_blocks = min(len(known) // size, _MOST_BLOCKS)
    if n_blocks < _MIN_BLOCKS or len(later) < size or len(np.unique(later)) < MIN_LEVELS:
        return None
    medians = np.median(known[-n_blocks * size :].reshape(n_blocks, size), axis=1)
    last, first = medians[-1], np.median(later[:size])
    largest = np.abs(np.diff(medians)).max()
    # A spike, such as a holiday's, ends within the span.
    if min(abs(first - last), abs(np.median(later[-size:]) - last)) <= 1.5 * largest:
        return None
    for name, factor, shift in CONVERSIONS:
        for undone in ((first - shift) / factor, first * factor + shift):
            if abs(undone - last) <= min(largest, abs(first - last) / 4):
                return name
    return None
