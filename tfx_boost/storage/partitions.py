"""Folders such as `region=north/`, each of which gives its files a column."""

import glob
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from urllib.parse import unquote

from tfx_boost.config.section import is_remote
from tfx_boost.storage.files import with_padded_numbers

Partition = Mapping[str, str | None]

_NULL = ("", "__HIVE_DEFAULT_PARTITION__")
_TIME_UNITS = ("year", "quarter", "month", "week", "day", "date", "hour")
_DATE = re.compile(r"(19|20)\d\d-?[01]\d(-?[0-3]\d\b.*)?")


def root_of(pattern: str) -> PurePosixPath:
    """The part of a path before its first wildcard or placeholder."""
    root, is_local = PurePosixPath(pattern), not is_remote(pattern)
    while glob.has_magic(str(root)) or "{" in str(root):
        # A folder's name may hold brackets. Unlike `Path.exists`, this never raises.
        if is_local and os.path.exists(root):  # noqa: PTH110
            break
        root = root.parent
    return root


def partition_of(file: str, below: PurePosixPath | None = None) -> Partition:
    """What the folders above a file say, or only those that lie below another."""
    folders = PurePosixPath(file).parts[len(below.parts) if below else 0 : -1]
    pairs = (folder.partition("=") for folder in folders)
    return {
        unquote(key): None if value in _NULL else unquote(value)
        for key, equals, value in pairs
        if key and equals
    }


def time_keys(partitions: Sequence[Partition]) -> list[str]:
    """The keys that tell a time, the coarsest first."""
    keys = [key for key in partitions[0] if all(key in other for other in partitions)]
    units = [key for unit in _TIME_UNITS for key in keys if key.lower() == unit]
    dates = [key for key in keys if all(_DATE.fullmatch(it[key] or "197001") for it in partitions)]
    return units if set(dates) <= set(units) else dates[:1] + [k for k in units if k not in dates]


def period_of(partition: Partition, keys: Sequence[str]) -> tuple[str, ...]:
    """Its values of `keys`, in a form that sorts 2 before 10."""
    return tuple(with_padded_numbers(partition[key] or "") for key in keys)
