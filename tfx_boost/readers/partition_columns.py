"""The columns that a file's folders give it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import pyarrow as pa

from tfx_boost.config.data import ColumnType
from tfx_boost.contract import day_formats, numbers
from tfx_boost.contract.words import folded_name
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.inference import guess_type


def partition_types(files: Iterable[DataFile]) -> dict[str, ColumnType]:
    """By all the folders, since one file shows only one value."""
    values: dict[str, set[str | None]] = defaultdict(set)
    for file in files:
        for key, value in file.partition.items():
            values[key].add(value)
    return {key: _type_of(sorted(filter(None, found))) for key, found in values.items()}


def partition_columns(
    table: pa.Table, file: DataFile, expected: Collection[str]
) -> Iterator[tuple[str, pa.Array]]:
    """Those that the file does not have itself. `expected` are folded names."""
    own = set(map(folded_name, table.column_names)) if file.whole_partition else set()
    for key, value in file.whole_partition.items():
        if folded_name(key) not in own and (key in file.partition or folded_name(key) in expected):
            yield key, pa.repeat(pa.scalar(value, pa.string()), len(table))


def _type_of(values: list[str]) -> ColumnType:
    texts = pa.array(values, pa.string())
    if numbers.parse_plain(texts) is not None and not numbers.first_code(texts):
        return "integer"  # It widens at the first fraction.
    is_date = (
        guess_type(texts, [day_formats.DAY_FIRST, day_formats.MONTH_FIRST], typed=True).kind
        == "date"
    )
    return "date" if is_date else "text"
