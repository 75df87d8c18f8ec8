"""A data frame or an Arrow table, which is read by the same rules as a file."""

import contextlib
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfx_boost.config.data import ColumnType, DataSettings
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.source import Source, flattened


class TableSource(Source):
    typed = True

    def __init__(self, rows: Any, settings: DataSettings, types: dict[str, ColumnType]) -> None:
        super().__init__(DataFile("The table", Path("The table")), settings)
        self._rows, self._types = rows, types

    def tables(self) -> Iterator[pa.Table]:
        rows = self._rows
        if isinstance(rows, pa.RecordBatch):
            rows = pa.Table.from_batches([rows])
        elif not isinstance(rows, pa.Table):
            rows = pa.table(
                [self._arrow(column) for _, column in rows.items()], list(map(str, rows))
            )
        yield flattened(rows)

    def _arrow(self, column: Any) -> pa.Array:
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowException, OverflowError):  # Such as numbers with a "?" among them.
            is_number = self._types.get(column.name) in ("integer", "float")
            texts = list(map(_without_point if is_number else str, column))
            return pa.array(texts, pa.string(), mask=column.isna().to_numpy())


def _without_point(value: Any) -> str:
    """1.234 as 1234e-3, which is the same number with either decimal mark."""
    if isinstance(value, str) or "." not in (text := str(value)):
        return str(value)
    with contextlib.suppress(ArithmeticError):
        sign, digits, exponent = Decimal(text).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return text
