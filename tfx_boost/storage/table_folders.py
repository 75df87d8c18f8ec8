"""Folders whose log says which of their Parquet files count, and which must not be read loose."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from tfx_boost.config.section import is_remote
from tfx_boost.errors import DataError
from tfx_boost.storage.location import list_anywhere, locate

_STORED_AS = (".parquet", ".avro", ".orc", ".metadata.json")


def is_delta(folder: str) -> bool:
    return _holds(folder, "_delta_log")


def list_loose_files(pattern: str) -> list[str]:
    """As `list_anywhere`, but none may belong to such a folder."""
    files = list_anywhere(pattern)
    for folder in _folders_above(files):
        if is_delta(folder):
            raise DataError(
                f"{folder} is a Delta Lake table, whose files include rows that were deleted or "
                "replaced. Give exactly that folder as the path."
            )
        if kind := _unreadable_kind(folder):
            raise DataError(
                f"{folder} is an Apache {kind} table, which cannot be read: its files include "
                "rows that were deleted or replaced. Export it as Parquet or Delta Lake."
            )
    return files


def _folders_above(files: Iterable[str]) -> list[str]:
    found = set()
    for path in files:
        if path.endswith(_STORED_AS):
            folder = path if is_remote(path) else str(Path(path).absolute())
            while (folder := folder.rpartition("/")[0]) and not folder.endswith(":/"):
                found.add(folder)
    # In an object store each look is a request, and partitions are many.
    return sorted(it for it in found if not (is_remote(it) and "=" in it.rpartition("/")[2]))


def _unreadable_kind(folder: str) -> str | None:
    if _holds(folder, ".hoodie"):
        return "Hudi"
    if _holds(folder, "metadata") and any(locate(f"{folder}/metadata").glob("*.metadata.json*")):
        return "Iceberg"
    return None


def _holds(folder: str, name: str) -> bool:
    with suppress(OSError):  # Access may end above the data.
        return (locate if is_remote(folder) else Path)(f"{folder}/{name}").exists()
    return False
