"""Columns that should not be features: row ids, and columns that give the label away."""

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.transform.profile import TableSummary

MIN_ROWS = 20
DISTINCT_SHARE = 0.99
LEAK_ROWS = 10_000
LEAK_UNEXPLAINED_SHARE = 0.03

_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|key|index|rowid|uuid)$|[a-z](Id|ID|Key)$|^(?i:id)[\W_]|^Unnamed: 0$"
)


def is_row_id(name: str, profile: TableSummary) -> bool:
    """Text that never repeats, or whole numbers that never repeat and count rows or say `id`."""
    column = profile.sample[name]
    if len(column) < MIN_ROWS or pa.types.is_floating(column.type):
        return False
    if pa.types.is_string(column.type):
        return _hardly_repeats(profile.counts[name]["counts"])
    if pc.count_distinct(column).as_py() < DISTINCT_SHARE * len(column):
        return False
    extremes = pc.min_max(column).as_py()
    # The eval split holds some of the numbers, so those of the training rows have gaps.
    is_dense = extremes["max"] - extremes["min"] < 2 * profile.n_rows
    # A short run of numbers that starts elsewhere may well be years or ages.
    counts_rows = is_dense and (0 <= extremes["min"] <= 5 or profile.n_rows >= 1000)
    return counts_rows or bool(_ID_NAME.search(name))


def _hardly_repeats(counts: pa.ChunkedArray) -> bool:
    n_counted = pc.sum(counts).as_py() or 0
    return n_counted >= MIN_ROWS and len(counts) >= DISTINCT_SHARE * n_counted


def leaking_columns(
    sample: pa.Table, names: Iterable[str], label: str, is_classifier: bool
) -> list[str]:
    """The columns by which a row's neighbour nearly always has the row's label.

    The rows are in random order, so the unsorted neighbours give the figure for chance.
    """
    sample = sample.slice(0, LEAK_ROWS)
    if len(sample) < 5 * MIN_ROWS:
        return []
    labels = _sortable(sample[label])

    def disagreement(ordered: np.ndarray) -> float:
        steps = np.diff(ordered)
        return float(np.mean(steps != 0 if is_classifier else steps**2))

    limit = LEAK_UNEXPLAINED_SHARE * disagreement(labels)
    return [
        name
        for name in names
        if disagreement(labels[np.argsort(_sortable(sample[name]), kind="stable")]) < limit
    ]


def _sortable(column: pa.ChunkedArray) -> np.ndarray:
    values = pa.concat_arrays(column.chunks)
    if pa.types.is_string(values.type):
        values = values.dictionary_encode().indices
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
