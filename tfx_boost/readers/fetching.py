"""Brings files, Delta tables and queries to this disk."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import quote
from uuid import uuid4

import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.config.database import POSTGRESQL, QUERY, SQLITE, VARIABLE
from tfx_boost.errors import ConfigError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.delta import delta_tables
from tfx_boost.readers.snapshot import Snapshot
from tfx_boost.storage.location import on_disk
from tfx_boost.storage.partitions import partition_of, root_of


def fetch_table(
    data: DataSettings,
    pattern: str,
    names: Iterable[str],
    scratch: Path,
    *,
    delta: tuple[int | None, int | None] | None = None,
    n_batches: int | None = None,
    size_of: Callable[[str], int] | None = None,
) -> list[DataFile]:
    """The query's rows, a Delta table's, or the files `names` that were found by `pattern`.

    A `delta` table comes with its version and window. Given `size_of`, files stay in their store.
    """
    if pattern == QUERY:
        return [_fetch_query(data, scratch, n_batches)]
    if delta:
        return [_fetch_delta(pattern, scratch, *delta, n_batches)]
    if size_of:
        return [_stored_file(name, pattern, size_of(name)) for name in names]
    return fetch_files(names, pattern, scratch)


def _stored_file(name: str, pattern: str, size: int) -> DataFile:
    """A file in an object store, of which each reader fetches its own share."""
    partitions = partition_of(name, root_of(pattern)), partition_of(name)
    return DataFile(name, Path(name), *partitions, stored_size=size)


def fetch_files(names: Iterable[str], pattern: str, scratch: Path) -> list[DataFile]:
    """`pattern` is the path that the user gave, and that `names` were found by."""
    root = root_of(pattern)
    return [
        DataFile(name, on_disk(name, scratch), partition_of(name, root), partition_of(name))
        for name in names
    ]


def _fetch_delta(
    location: str,
    scratch: Path,
    version: int | None = None,
    window: int | None = None,
    n_batches: int | None = None,
) -> Snapshot:
    snapshot = Snapshot(location, scratch / uuid4().hex)
    snapshot.write(islice(delta_tables(location, version, window, snapshot.notes), n_batches))
    return snapshot


def _fetch_query(data: DataSettings, scratch: Path, n_batches: int | None = None) -> Snapshot:
    assert data.database
    assert data.query
    address = _expanded(data.database)
    # SQLite has no dates, and keeps numbers as text after importing a CSV file.
    snapshot = Snapshot(QUERY, scratch / uuid4().hex, typed=not address.startswith(SQLITE))
    snapshot.write(islice(_query_tables(address, data.query, snapshot.notes), n_batches))
    return snapshot


def _query_tables(address: str, query: str, notes: list[str]) -> Iterator[pa.Table]:
    if address.startswith(SQLITE):
        from tfx_boost.readers.sqlite import sqlite_tables

        return sqlite_tables(Path(address.removeprefix(SQLITE)), query)
    if POSTGRESQL.match(address):
        from tfx_boost.readers.postgresql import postgresql_tables

        return postgresql_tables(address, query, notes)
    raise ConfigError(f"The variable in data.database must start with postgresql:// or {SQLITE}.")


def _expanded(address: str) -> str:
    def value(match: re.Match[str]) -> str:
        if (text := os.environ.get(match[1])) is None:
            raise ConfigError(f"data.database needs the environment variable {match[1]}.")
        is_credential = match.end() <= address.rfind("@") or address[: match.start()].endswith("=")
        return quote(text, safe="") if is_credential else text

    return VARIABLE.sub(value, address)
