"""A data frame or an Arrow table, which is read by the same rules as a file."""

import contextlib
import sys
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.contract.words import folded_name
from tfx_boost.errors import DataError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.source import Source, flattened

NAME = "The table"
"""What messages call it."""


class TableSource(Source):
    """Of a data frame, only the columns in `types` are converted."""

    typed = is_in_memory = True

    def __init__(self, rows: Any, settings: DataSettings, types: dict[str, ColumnType]) -> None:
        super().__init__(DataFile(NAME, Path(NAME)), settings)
        self._rows, self._types = rows, types

    def tables(self) -> Iterator[pa.Table]:
        if not is_frame(self._rows):
            yield arrow_table(self._rows)
            return
        kinds = {folded_name(name): kind for name, kind in self._types.items()}
        structs = {folded_name(name.partition(".")[0]) for name in self._types}
        names, columns = [], []
        for name, column in frame_columns(self._rows):
            folded = folded_name(name)
            if folded in kinds or folded in structs:
                values = arrow_values(name, column, kinds.get(folded) in ("integer", "float"))
            else:  # Its name may still help in a message.
                values = pa.nulls(len(column))
            names.append(name)
            columns.append(values)
        yield flattened(pa.table(columns, names))


def is_frame(rows: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(rows, pandas.DataFrame)


def require_table(rows: Any) -> None:
    if not (is_frame(rows) or isinstance(rows, pa.Table | pa.RecordBatch)):
        kind = f"{type(rows).__module__.partition('.')[0]}.{type(rows).__name__}"
        raise DataError(
            f"Rows must be a pandas data frame or an Arrow table, not a "
            f"{kind.removeprefix('builtins.')}. For one row of a frame, write frame.iloc[[0]]."
        )


def arrow_table(rows: pa.Table | pa.RecordBatch) -> pa.Table:
    return flattened(pa.Table.from_batches([rows]) if isinstance(rows, pa.RecordBatch) else rows)


def frame_columns(frame: Any) -> list[tuple[str, Any]]:
    """The levels of the index that have a name of their own, and then the columns."""
    columns = [(_name(label), column) for label, column in frame.items()]
    taken = {name for name, _ in columns}
    levels = [
        (_name(label), frame.index.get_level_values(level).to_series())
        for level, label in enumerate(frame.index.names)
        if label is not None and _name(label) not in taken
    ]
    return levels + columns


def arrow_values(name: str, column: Any, is_number: bool = False) -> pa.Array | pa.ChunkedArray:
    """A pandas column in Arrow. What Arrow has no plain type for becomes text, as in a CSV file."""
    import pandas as pd

    if isinstance(column.dtype, pd.SparseDtype):
        column = column.sparse.to_dense()
    elif isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    try:
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
            values = pa.array(column, from_pandas=True)
            if _is_faithful(values.type, column):
                return values
        # One by one, the bounds of intervals would turn to floats wherever a value is missing.
        if column.dtype == "category":
            levels = arrow_values(name, column.cat.categories.to_series(), is_number)
            return levels.take(pa.array(column.cat.codes.to_numpy(), mask=column.isna().to_numpy()))
        texts = list(map(_without_point if is_number else str, column))
        return pa.array(texts, pa.string(), mask=column.isna().to_numpy())
    except UnicodeError as error:
        raise DataError(f"{NAME}: column {name!r} holds text that is no Unicode: {error}") from None


def is_mixed(column: Any) -> bool:
    """Whether a pandas column holds objects of several kinds, such as numbers and "?"."""
    from pandas.api.types import infer_dtype

    values = column.cat.categories if column.dtype == "category" else column
    return infer_dtype(values, skipna=True) in ("mixed", "mixed-integer")


def _is_faithful(kind: pa.DataType, column: Any) -> bool:
    plain = kind.value_type if pa.types.is_dictionary(kind) else kind
    if isinstance(plain, pa.BaseExtensionType):  # Such as the intervals of `pandas.cut`.
        return False
    if pa.types.is_dictionary(kind):  # Arrow may keep only the bounds of those.
        return not pa.types.is_nested(plain)
    # Arrow would take a number among dates for a date.
    return not (pa.types.is_temporal(kind) and column.dtype == object and is_mixed(column))


def _name(label: object) -> str:
    """The levels of a column's label are joined as the fields of a struct are."""
    parts = label if isinstance(label, tuple) else [label]
    return ".".join(filter(None, map(str, parts)))


def _without_point(value: Any) -> str:
    """1.234 as 1234e-3, which is the same number with either decimal mark."""
    if isinstance(value, str) or "." not in (text := str(value)):
        return str(value)
    with contextlib.suppress(ArithmeticError):
        sign, digits, exponent = Decimal(text).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return text
