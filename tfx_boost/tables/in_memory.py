"""A data frame or an Arrow table, which is read by the same rules as a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.tables.formats import flattened
from tfx_boost.tables.source import Source


class TableSource(Source):
    typed = True

    def __init__(self, rows: Any, settings: DataSettings) -> None:
        super().__init__(Path("The table"), settings)
        self._rows = rows

    def tables(self) -> Iterator[pa.Table]:
        rows = self._rows
        if isinstance(rows, pa.RecordBatch):
            rows = pa.Table.from_batches([rows])
        elif not isinstance(rows, pa.Table):
            rows = pa.table([_arrow(column) for _, column in rows.items()], list(map(str, rows)))
        yield flattened(rows)


def _arrow(column: Any) -> pa.Array:
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # Such as numbers with a "?" among them.
        return pa.array(list(map(str, column)), pa.string(), mask=column.isna().to_numpy())
