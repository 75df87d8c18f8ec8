"""What tells a file's content from any other, without one process reading all of a large object.

That is its SHA-256. For a file that is read from a store in sections, it is the SHA-256 of theirs.
"""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tfx_boost.config.data import DataSettings
from tfx_boost.errors import DataError
from tfx_boost.examples.info import FileInfo
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.dividing import Shard, on_this_disk, size_of
from tfx_boost.storage.files import digest_of
from tfx_boost.storage.location import locate
from tfx_boost.storage.query_sizes import query_sizes_digest

_OF_SECTIONS = re.compile(r"sections of (\d+):")
_READ_BYTES = 8 << 20


@dataclass(frozen=True)
class Part:
    """Of a stored file, the digest of one section, or of all."""

    name: str
    section_bytes: int | None
    digest: str


class Content:
    def __init__(self, file: DataFile, parts: Sequence[Part], data: DataSettings) -> None:
        """A file on this disk needs no `parts`."""
        self._file, self._parts, self.size = file, parts, size_of(file)
        self._step = parts[0].section_bytes if parts else None
        self._of_sizes = query_sizes_digest(file.name, data)
        self.digest = self._digest(self.size, self._step) + self._of_sizes

    def starts_with(self, earlier: FileInfo) -> bool:
        if earlier.is_snapshot or earlier.size > self.size:
            return False
        step = _OF_SECTIONS.match(earlier.digest)
        own = self._digest(earlier.size, int(step[1]) if step else None)
        return earlier.digest in (own, own + self._of_sizes)

    def _digest(self, size: int, step: int | None) -> str:
        known = self._parts if step == self._step else []
        if step is None:
            return known[0].digest if known and size == self.size else _of(self._file, 0, size)
        digests = [it.digest for it in (known if size == self.size else known[: size // step])]
        rest = range(len(digests) * step, size, step)
        digests += [_of(self._file, start, min(start + step, size)) for start in rest]
        return f"sections of {step}:{hashlib.sha256(''.join(digests).encode()).hexdigest()}"


def digest_copies(shard: Shard, copies: Shard) -> list[Part]:
    """Of the shard's stored files, from what `on_this_disk` made of them."""
    parts = []
    for file, copy in zip(shard, copies, strict=True):
        if section := file.stored_size and copy.section:
            section.require(section.start, section.stop)
            digest = _of(copy, section.start, min(section.stop, section.file_size))
            parts.append(Part(file.name, section.stop - section.start, digest))
        elif file.stored_size is not None:
            parts.append(Part(file.name, None, _of(copy, 0, file.stored_size)))
    return parts


def digest_shard(shard: Shard) -> list[Part]:
    with on_this_disk(shard) as copies:
        return digest_copies(shard, copies)


def _of(file: DataFile, start: int, stop: int) -> str:
    is_here, digest = file.stored_size is None, hashlib.sha256()
    try:
        if is_here and not start:
            return digest_of(file.path, stop)
        with (
            file.path.open("rb")
            if is_here
            else locate(file.name).open("rb", cache_type="none") as stream
        ):
            stream.seek(start)
            for first in range(start, stop, _READ_BYTES):
                digest.update(stream.read(min(stop - first, _READ_BYTES)))
    except OSError as error:
        raise DataError(f"{file.name} cannot be read: {error.strerror or error}.") from None
    return digest.hexdigest()
