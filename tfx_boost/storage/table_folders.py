"""Folders whose log says which of their Parquet files count, and which must not be read loose."""

from collections.abc import Iterable
from contextlib import suppress

from upath import UPath

from tfx_boost.errors import DataError

_STORED_AS = (".parquet", ".avro", ".orc", ".metadata.json")


def is_delta(folder: UPath) -> bool:
    return _holds(folder, "_delta_log")


def refuse_parts_of_tables(files: Iterable[UPath]) -> None:
    folders = {file.parent for file in files if file.name.endswith(_STORED_AS)}
    for folder in folders.union(*(folder.parents for folder in folders)):
        # In an object store each look is a request, and partitions are many.
        if folder.protocol and ("=" in folder.name or not folder.path.strip("/")):
            continue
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


def _unreadable_kind(folder: UPath) -> str | None:
    if _holds(folder, ".hoodie"):
        return "Hudi"
    if _holds(folder, "metadata") and any((folder / "metadata").glob("*.metadata.json*")):
        return "Iceberg"
    return None


def _holds(folder: UPath, name: str) -> bool:
    with suppress(OSError):  # Access may end above the data.
        return bool((folder / name).exists())
    return False
