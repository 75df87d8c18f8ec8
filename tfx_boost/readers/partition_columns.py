"""The columns that a file's folders give it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa

from tfx_boost.config.data import ColumnType
from tfx_boost.contract import day_formats, numbers
from tfx_boost.contract.words import folded_name
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.inference import guess_type
from tfx_boost.readers.source import Runs


def partition_types(files: Iterable[DataFile]) -> dict[str, ColumnType]:
    """By all the folders, since one file shows only one value."""
    values: dict[str, set[str | None]] = defaultdict(set)
    for file in files:
        for key, value in file.partition.items():
            values[key].add(value)
    return {key: _type_of(sorted(filter(None, found))) for key, found in values.items()}


def partition_columns(
    table: pa.Table, runs: Runs, expected: Collection[str]
) -> Iterator[tuple[str, pa.Array]]:
    """Those that the files do not have themselves. `expected` are folded names."""
    files, sizes = zip(*runs, strict=True)
    own = set(map(folded_name, table.column_names)) if files[0].whole_partition else set()
    for key in files[0].whole_partition:
        name = folded_name(key)
        if name not in own and (key in files[0].partition or name in expected):
            values = pa.array([file.whole_partition[key] for file in files], pa.string())
            yield key, values.take(np.repeat(np.arange(len(files)), sizes))


def _type_of(values: list[str]) -> ColumnType:
    texts = pa.array(values, pa.string())
    if numbers.parse_plain(texts) is not None and not numbers.first_code(texts):
        return "integer"  # It widens at the first fraction.
    is_date = (
        guess_type(texts, [day_formats.DAY_FIRST, day_formats.MONTH_FIRST], typed=True).kind
        == "date"
    )
    return "date" if is_date else "text"
