"""A data frame or an Arrow table as a Parquet file, for a run to train on."""

import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfx_boost.config.data import DataSettings
from tfx_boost.contract.arrays import batch_rows, plain_values, whole, without
from tfx_boost.contract.numbers import first_code, parse_plain
from tfx_boost.contract.words import column_name
from tfx_boost.errors import DataError
from tfx_boost.readers.in_memory import (
    NAME,
    arrow_table,
    arrow_values,
    frame_columns,
    is_frame,
    is_mixed,
)
from tfx_boost.readers.inference import STAND_INS
from tfx_boost.readers.source import flattened

_SAMPLE = 100


def write_frame(rows: Any, path: Path, settings: DataSettings) -> None:
    """Equal values give equal bytes, however they are chunked or their categories are ordered."""
    table = _frame_table(rows, settings) if is_frame(rows) else arrow_table(rows)
    if not len(table):
        raise DataError(f"{NAME} has no rows.")
    for name, count in Counter(table.column_names).items():
        if count > 1:
            raise DataError(f"{NAME}: two columns are named {name!r}. Rename one.")
    step = batch_rows(table.num_columns)
    try:
        with pq.ParquetWriter(str(path), _storable(table[:1]).schema, version="2.6") as writer:
            for start in range(0, len(table), step):
                writer.write_table(_storable(table.slice(start, step)))
    except pa.ArrowException as error:
        raise DataError(f"{NAME} cannot be read: {error}") from None
    os.utime(path, (0, 0))  # So that the run does not wait for it to settle.


def _frame_table(frame: Any, settings: DataSettings) -> pa.Table:
    names, columns = [], []
    for name, column in frame_columns(frame):
        values = arrow_values(name, column)
        values = pa.chunked_array([values]) if isinstance(values, pa.Array) else values
        is_text = values.type in (pa.string(), pa.large_string())
        if is_text and column_name(name) not in settings.types:
            values = _numbers(values, column, settings.markers(column_name(name)), settings)
        names.append(name)
        columns.append(values)
    return flattened(pa.table(columns, names))


def _numbers(
    texts: pa.ChunkedArray, column: Any, markers: list[str], settings: DataSettings
) -> pa.Array | pa.ChunkedArray:
    """The numbers of a column that only a marker such as "?" made text, or else `texts`."""
    gaps = pa.array(list({"", *markers, *STAND_INS.to_pylist()} - settings.label_map.keys()))

    def given(values: pa.ChunkedArray) -> pa.Array:
        trimmed = pc.utf8_trim_whitespace(whole(values).cast(pa.string()))
        return without(trimmed, pc.is_in(trimmed, gaps))

    if settings.decimal == "," or parse_plain(given(texts[:_SAMPLE])) is None:
        return texts
    written = given(texts)
    is_meant_as_text = written.null_count == texts.null_count and not is_mixed(column)
    if is_meant_as_text or (numbers := parse_plain(written)) is None or first_code(written):
        return texts
    with contextlib.suppress(pa.ArrowInvalid):
        return written.cast(pa.int64())
    return numbers


def _storable(table: pa.Table) -> pa.Table:
    columns = []
    for values in map(whole, table.columns):
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        if values.type in (pa.large_string(), pa.float16()):
            values = plain_values(pa.chunked_array([values]))
        columns.append(values)
    return pa.table(columns, table.column_names)
