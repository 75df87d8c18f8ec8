"""Divides a table's files into shards, and brings a shard's bytes to this disk."""

import contextlib
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from tfx_boost.config.data import DataSettings, FileFormat
from tfx_boost.errors import DataError
from tfx_boost.readers.cuts import TextSection
from tfx_boost.readers.data_file import DataFile, Section
from tfx_boost.readers.snapshot import Snapshot
from tfx_boost.storage.files import compression_of, format_of
from tfx_boost.storage.location import locate, on_disk

SHARD_BYTES = 128 << 20

Shard = list[DataFile]
"""One section of a file, or whole files that follow each other."""

_MOST_FILES = 512
_PAGE_BYTES, _PAGES_AT_ONCE = 1 << 20, 32
# In these, the bytes of a line end, a quote or a separator are never part of another character.
_LIKE_ASCII = re.compile(r"utf-8(-sig)?|ascii|iso8859-.*|cp(125\d|437|85\d)|koi8-.*|mac-.*")


def divide(files: Sequence[DataFile], settings: DataSettings) -> list[Shard]:
    """The shards depend only on the files' names and sizes, and not on who reads them."""
    formats = [_format_of(file, settings) for file in files]
    if "libsvm" in formats:  # The width of each file is that of the widest.
        return [list(files)]
    shards: list[Shard] = []
    room = 0
    for file, kind in zip(files, formats, strict=True):
        size = size_of(file) if kind else 0
        if isinstance(file, Snapshot):
            shards += [[section] for section in file.sections()]
            room = 0
        elif size > SHARD_BYTES and _is_divisible(file, kind, settings):
            starts = range(0, size, SHARD_BYTES)
            shards += [[replace(file, section=Section(n, n + SHARD_BYTES, size))] for n in starts]
            room = 0
        elif size < room and len(shards[-1]) < _MOST_FILES:
            shards[-1].append(file)
            room -= size
        else:
            shards.append([file])
            room = SHARD_BYTES - size
    return shards


def size_of(file: DataFile) -> int:
    try:
        return file.path.stat().st_size if file.stored_size is None else file.stored_size
    except OSError as error:
        raise DataError(f"{file.path} cannot be read: {error.strerror}.") from None


@contextlib.contextmanager
def on_this_disk(shard: Shard) -> Iterator[Shard]:
    """Of a section in an object store, only what its reader asks for is downloaded."""
    if all(file.stored_size is None for file in shard):
        yield shard
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield [it if it.stored_size is None else _copied(it, Path(folder)) for it in shard]


def has_lines(file: DataFile, settings: DataSettings) -> bool:
    return _format_of(file, settings) in ("csv", "jsonl")


def count_lines(shard: Shard) -> int:
    """How many lines end in a section's range."""
    with on_this_disk(shard) as (file,):
        section = file.section
        assert section
        return TextSection(file.path, section).count_lines(section.start, section.stop)


def _format_of(file: DataFile, settings: DataSettings) -> FileFormat | None:
    return None if isinstance(file, Snapshot) else settings.format or format_of(file.path)


def _is_divisible(file: DataFile, kind: FileFormat | None, settings: DataSettings) -> bool:
    is_plain = _LIKE_ASCII.fullmatch(settings.encoding) and (settings.separator or "").isascii()
    is_text = bool(is_plain) and has_lines(file, settings)
    return not compression_of(file.path) and (kind == "parquet" or is_text)


def _copied(file: DataFile, folder: Path) -> DataFile:
    if file.section is None:
        return replace(file, path=on_disk(file.name, folder), stored_size=None)
    path, remote = folder / file.path.name, locate(file.name)
    with path.open("wb") as copy:
        copy.truncate(file.section.file_size)
    here: set[int] = set()

    def download(start: int, stop: int) -> None:
        lacking = [
            it for it in range(start // _PAGE_BYTES, -(-stop // _PAGE_BYTES)) if it not in here
        ]
        runs = groupby(enumerate(lacking), lambda it: (it[1] - it[0], it[0] // _PAGES_AT_ONCE))
        with path.open("r+b") as copy:
            for _, run in runs:
                pages = [page for _, page in run]
                first, end = pages[0] * _PAGE_BYTES, (pages[-1] + 1) * _PAGE_BYTES
                copy.seek(first)
                copy.write(remote.fs.cat_file(remote.path, start=first, end=end))
                here.update(pages)

    section = replace(file.section, download=download)
    return replace(file, path=path, section=section, stored_size=None)
