"""A query's rows from a SQLite file, which is opened so that it cannot be written to."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

import pyarrow as pa

from tfx_boost.contract.arrays import batch_rows
from tfx_boost.errors import DataError

_RECURSIVE = 33  # Python names it from 3.11.
_READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, _RECURSIVE}
_WAIT_SECONDS = 60
_ROWS_AT_ONCE = 256
"""Few enough for their Python objects to stay in the processor's cache."""


def sqlite_tables(path: Path, query: str) -> Iterator[pa.Table]:
    """ADBC fixes each type by the first rows, where a column of SQLite's may change at any."""
    if not path.is_file():
        raise DataError(f"The SQLite database {path} does not exist.")
    address = f"{path.absolute().as_uri()}?mode=ro"
    try:
        connection = sqlite3.connect(address, _WAIT_SECONDS, check_same_thread=False, uri=True)
        with closing(connection):
            # Read-only mode would still let ATTACH and VACUUM INTO write other files.
            connection.set_authorizer(_allow_reading)
            cursor = connection.execute(query)
            names = [column[0] for column in cursor.description or ()]
            fetched = iter(lambda: cursor.fetchmany(_ROWS_AT_ONCE), [])
            chunks = (list(map(_column, zip(*rows, strict=True))) for rows in fetched)
            while some := list(islice(chunks, batch_rows(len(names)) // _ROWS_AT_ONCE)):
                yield pa.table(list(map(_joined, zip(*some, strict=True))), names)
    except (sqlite3.Error, sqlite3.Warning) as error:
        rule = " It must be one SELECT." if "authoriz" in str(error) else ""
        raise DataError(f"data.query failed on {path}: {str(error).rstrip('.')}.{rule}") from None


def _allow_reading(action: int, table: str | None, *_: object) -> int:
    # A table-valued function such as `json_each` declares itself in the schema, in memory.
    declares = action == sqlite3.SQLITE_UPDATE and table == "sqlite_master"
    return sqlite3.SQLITE_OK if action in _READING or declares else sqlite3.SQLITE_DENY


def _joined(chunks: Sequence[pa.Array]) -> pa.Array:
    kinds = {chunk.type for chunk in chunks} - {pa.null()} or {pa.null()}
    if len(kinds) == 1:
        return pa.concat_arrays([chunk.cast(*kinds) for chunk in chunks])
    return _column([value for chunk in chunks for value in chunk.to_pylist()])


def _column(values: Sequence[object]) -> pa.Array:
    try:
        return pa.array(values)
    except pa.ArrowException:  # Such as numbers with '' among them.
        return pa.array([None if value is None else str(value) for value in values])
