"""Finds the columns that number rows, and the entity, such as a customer, that has several."""

import functools
import re
from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.arrays import as_numbers, ranks, whole
from tfx_boost.examples.hashing import mix, value_bits
from tfx_boost.examples.prose import is_prose

Pairs = NDArray[np.intp]
"""Shape (2, pairs) of rows."""

MIN_ROWS = 20
DISTINCT_SHARE = 0.99
_MIN_PAIRS, _MOST_PAIRS = 50, 5000
_MOST_CANDIDATES, _MOST_ATTRIBUTES = 8, 100
_FEW_PERIODS, _FEW_ROWS = 6, 24

_ROW_NAME = re.compile(r"(?i:(row[\W_]?)?(id|key|index|number|no))|Unnamed: 0")
_ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|key|index|rowid|uuid)$|[a-z](Id|ID|Key)$|^(?i:id)[\W_]|^Unnamed: 0$"
)


def is_id_name(name: str) -> bool:
    return bool(_ID_NAME.search(name))


def is_counter(column: pa.ChunkedArray, n_rows: int) -> bool:
    """Whether whole numbers never repeat, and lie as close as the numbers of `n_rows` rows."""
    if not pa.types.is_integer(column.type) or column.null_count == len(column):
        return False
    low, high = (end.as_py() for end in pc.min_max(column).values())
    return high - low < 2 * n_rows and _hardly_repeats(column)


def is_row_id(name: str, sample: pa.ChunkedArray, n_rows: int) -> bool:
    """Whether whole numbers never repeat, and count the rows or are named as an id."""
    if len(sample) < MIN_ROWS or not pa.types.is_integer(sample.type):
        return False
    if is_id_name(name):
        return _hardly_repeats(sample)
    # A short run of numbers that starts elsewhere may well be years or ages.
    return is_counter(sample, n_rows) and (0 <= pc.min(sample).as_py() <= 5 or n_rows >= 1000)


def find_unique_id(
    sample: pa.Table, types: dict[str, ColumnType], counters: Collection[str]
) -> str | None:
    """Such as `customer_id` or an address, which later spans may repeat. A row number is none."""
    for name in sorted(types, key=is_id_name, reverse=True):
        is_row_number = name in counters and _ROW_NAME.fullmatch(name)
        is_id = types[name] == "integer" and is_id_name(name) and not is_row_number
        is_unique = (is_id or types[name] == "text") and _hardly_repeats(sample[name])
        if is_unique and not is_prose(sample[name]):
            return name
    return None


def find_attributes(
    sample: pa.Table, names: Sequence[str], label: str, time: NDArray[np.float64]
) -> list[str]:
    """In snapshots without an id, the columns that stay the same and together stand for one."""
    periods = np.unique(time, return_inverse=True)[1]
    if not 0 < periods.max() < _FEW_ROWS or len(names) > _MOST_ATTRIBUTES:
        return []

    def unevenness(name: str) -> float:
        """About 1 if the column is drawn anew in each period, and near 0 if it stays."""
        codes = np.unique(as_numbers(sample[name]), return_inverse=True)[1]
        counts = np.zeros((codes.max() + 1, int(periods.max()) + 1))
        np.add.at(counts, (codes, periods), 1)
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
        return float(((counts - expected) ** 2 / expected).sum() / max(counts[1:, 1:].size, 1))

    hashes, chosen = np.zeros(len(sample), np.uint64), list[str]()
    for name in sorted(names, key=unevenness):
        # A column that changes would leave rows alone.
        finer = mix(hashes ^ value_bits(sample[name]))
        if np.sum(np.unique(finer, return_counts=True)[1] == 1) < 0.1 * len(sample):
            hashes, chosen = finer, [*chosen, name]
    is_once_a_period = len(np.unique(mix(hashes ^ periods.astype(np.uint64)))) > 0.8 * len(sample)
    found = _pairs(pa.chunked_array([hashes]), 1, np.random.default_rng(0))
    if not (found and is_once_a_period and 2 * len(chosen) >= len(names)):
        return []
    return chosen if _likeness((_comparable(sample[label])[0], True), found[0]) > 0.5 else []


def find_entity(
    sample: pa.Table,
    sampled_share: float,
    names: Sequence[str],
    label: str,
    excluded: Collection[str],
    time: NDArray[np.float64] | None,
    is_frequent: bool,
) -> str | None:
    """The column whose rows are near copies with like labels, so that a model could recall them.

    Stores by day or week are not meant: their label moves, and their `time` steps so frequently.
    """
    labels = _comparable(sample[label])
    random = np.random.default_rng(0)
    candidates = []
    for name in names:
        if found := _pairs(sample[name], sampled_share, random):
            pairs, size = found
            likeness = _likeness(labels, pairs)
            # What holds for a day, such as its weather, stays on one side of a split by time.
            if time is not None and _likeness((ranks(time), False), pairs) > 0.8:
                continue
            is_few = not is_frequent and size <= (_FEW_ROWS if time is None else _FEW_PERIODS)
            stays = _likeness((labels[0], True), pairs) > (0.5 if size <= _FEW_ROWS else 0.9)
            if stays or (is_few and likeness > max(0.1, 3 / pairs.shape[1] ** 0.5)):
                candidates.append((is_id_name(name), likeness, name, pairs))

    comparable = functools.cache(lambda name: _comparable(sample[name]))
    entities = []
    candidates.sort(key=lambda candidate: candidate[:2], reverse=True)
    for is_named, likeness, name, pairs in candidates[:_MOST_CANDIDATES]:
        others = [_likeness(comparable(other), pairs) for other in names if other != name]
        others = [value for value in others if not np.isnan(value)]
        copied = np.mean(np.greater(others, 0.7)) if others else 0.0
        is_whole = not pa.types.is_floating(sample[name].type)
        is_marked = is_whole and (is_named or name in excluded)
        if copied >= (0.25 if is_marked else 0.5) or (is_marked and is_named and likeness > 0.9):
            entities.append((is_marked, is_whole, np.mean(others or [0]), name))
    return max(entities)[-1] if entities else None


def _hardly_repeats(column: pa.ChunkedArray) -> bool:
    return pc.count_distinct(column).as_py() >= DISTINCT_SHARE * len(column)


def _pairs(
    column: pa.ChunkedArray, sampled_share: float, random: np.random.Generator
) -> tuple[Pairs, float] | None:
    """Random pairs of rows with one value, and the usual number of a value's rows in the table."""
    encoded = whole(column).dictionary_encode()
    needed = max(_MIN_PAIRS, 0.1 * sampled_share * len(column))
    if not _MIN_PAIRS <= len(encoded.dictionary) <= len(column) - column.null_count - needed:
        return None
    codes = np.asarray(encoded.indices.fill_null(-1)) + 1
    codes = codes.astype(np.min_scalar_type(len(encoded.dictionary)))  # Short ones sort by radix.
    sizes = np.bincount(codes)[codes]
    # A gap is no entity, nor is a value as common as "unknown".
    rows = random.permutation(np.flatnonzero((codes > 0) & (sizes <= 0.05 * len(column))))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    firsts = np.flatnonzero(codes[rows[1:]] == codes[rows[:-1]])
    if len(firsts) < needed or 2 * len(rows) < len(column):
        return None
    firsts = random.permutation(firsts)[:_MOST_PAIRS]
    usual = np.median(sizes[rows]) if sampled_share == 1 else np.mean(sizes[rows])
    return np.stack([rows[firsts], rows[firsts + 1]]), 1 + (usual - 1) / sampled_share


def _comparable(column: pa.ChunkedArray) -> tuple[NDArray[np.float64], bool]:
    """Each value's rank, and whether only their equality means anything."""
    return ranks(as_numbers(column)), pa.types.is_string(column.type)


def _likeness(values: tuple[NDArray[np.float64], bool], pairs: Pairs) -> float:
    """1 if the rows of each pair are equal, and 0 if they differ as any two do."""
    places, is_nominal = values
    first, second = places[pairs]
    paired, unpaired = (
        np.mean(first != other if is_nominal else (first - other) ** 2)
        for other in (second, np.roll(second, 1))
    )
    return float(1 - paired / unpaired) if unpaired else np.nan
