"""Whole-or-nothing writes, on a disk or in an object store."""

import os
from collections.abc import Collection
from pathlib import Path

from upath import UPath

from tfx_boost.config.section import is_remote


def write_whole(path: UPath, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    if is_remote(str(path)):
        path.write_bytes(content)
        return
    partial = path.with_name(f".{path.name}.partial")
    _write_durably(partial, content)
    Path(str(partial)).replace(str(path))


def copy_folder(
    source: Path | UPath, target: Path | UPath, *, last: str = "", skip: Collection[str] = ()
) -> None:
    """Copy every file below `source`, and the one called `last` after all the others."""
    files = [path for path in source.rglob("*") if path.name not in skip and path.is_file()]
    for path in sorted(files, key=lambda path: path.name == last):
        _write_durably(target.joinpath(*path.parts[len(source.parts) :]), path.read_bytes())


def remove_folder(folder: UPath) -> None:
    if folder.exists():
        folder.fs.rm(folder.path, recursive=True)


def numbered_folders(folder: UPath) -> list[int]:
    names = (path.name for path in folder.iterdir()) if folder.exists() else ()
    return sorted(int(name) for name in names if name.isdecimal())


def _write_durably(path: Path | UPath, content: bytes) -> None:
    if is_remote(str(path)):
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with Path(str(path)).open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
