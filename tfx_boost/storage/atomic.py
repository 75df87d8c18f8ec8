"""Whole-or-nothing writes, on a disk or in an object store. None outlives a lost lock."""

import contextlib
import glob
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.storage.errors import explaining_store_errors
from tfx_boost.storage.lock import check_leases


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
        with partial.open("ab") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_whole(path: Path | UPath, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    check_leases()
    if is_remote(str(path)):
        path.write_bytes(content)
        return
    with replacing(Path(str(path))) as partial:
        partial.write_bytes(content)


def try_writing(folder: UPath) -> None:
    """Raises what a store would raise later, as for a missing bucket or a read-only login."""
    if not is_remote(str(folder)):
        return
    path = folder / f".trial-{uuid.uuid4().hex}"
    try:
        with explaining_store_errors():
            write_whole(path, b"trial")
            remove_file(path)
    except OSError as error:
        raise OSError(f"{folder} cannot be written to: {error}") from error


def copy_folder(source: Path | UPath, target: Path | UPath, *, last: str = "") -> None:
    """Copy every file below `source`, and the one called `last` after all the others."""
    for name in sorted(files_below(source), key=lambda name: name == last):
        write_whole(target / name, (source / name).read_bytes())


def copy_in_store(source: UPath, target: UPath) -> None:
    """The store makes the copy, so the content does not travel."""
    check_leases()
    source.fs.cp_file(source.path, target.path)


def files_below(folder: Path | UPath) -> list[str]:
    if isinstance(folder, UPath) and is_remote(str(folder)):
        # One listing. Some stores show a folder, even a deleted one, as if it were a file.
        prefix = f"{folder.path.rstrip('/')}/"
        keys = (key for key in folder.fs.find(folder.path) if not key.endswith("/"))
        return sorted(key.removeprefix(prefix) for key in keys if key.startswith(prefix))
    files = (path for path in folder.rglob("*") if path.is_file())
    return sorted("/".join(path.parts[len(folder.parts) :]) for path in files)


def read_if_there(path: Path | UPath) -> bytes | None:
    try:
        return path.read_bytes()
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def remove_files(folder: Path | UPath, names: Iterable[str]) -> None:
    """Remove these files in order, then the folders that this empties. All else stays."""
    names = list(names)
    for name in names:
        check_leases()
        remove_file(folder / name)
    if is_remote(str(folder)):
        return
    for path in (Path(str(folder), name) for name in names):
        for partial in path.parent.glob(f".{glob.escape(path.name)}.*.partial"):
            partial.unlink()
    parents = {parent for name in names for parent in PurePosixPath(name).parents}
    for parent in sorted(parents, reverse=True):
        with contextlib.suppress(OSError):
            Path(str(folder), parent).rmdir()


def remove_file(path: Path | UPath) -> None:
    if isinstance(path, UPath) and is_remote(str(path)):
        with contextlib.suppress(FileNotFoundError):
            path.fs.rm_file(path.path)  # `unlink` takes brackets in the name for a pattern.
    else:
        path.unlink(missing_ok=True)


def numbered_folders(folder: UPath) -> list[int]:
    names = (path.name for path in folder.iterdir()) if folder.exists() else ()
    return sorted({int(name) for name in names if name.isdecimal()})
