"""Whole-or-nothing writes, on a disk or in an object store."""

import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from upath import UPath

from tfx_boost.config.section import is_remote


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("ab") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path | UPath, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    if is_remote(str(path)):
        path.write_bytes(content)
        return
    with replacing(Path(str(path))) as partial:
        partial.write_bytes(content)


def copy_folder(
    source: Path | UPath, target: Path | UPath, *, last: str = "", skip: Collection[str] = ()
) -> None:
    """Copy every file below `source`, and the one called `last` after all the others."""
    files = [path for path in source.rglob("*") if path.name not in skip and path.is_file()]
    for path in sorted(files, key=lambda path: path.name == last):
        write_whole(target.joinpath(*path.parts[len(source.parts) :]), path.read_bytes())


def remove_folder(folder: UPath) -> None:
    if folder.exists():
        folder.fs.rm(folder.path, recursive=True)


def numbered_folders(folder: UPath) -> list[int]:
    names = (path.name for path in folder.iterdir()) if folder.exists() else ()
    return sorted(int(name) for name in names if name.isdecimal())
