"""A table's rows on this disk, and what the user calls them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tfx_boost.storage.partitions import Partition


@dataclass(frozen=True)
class Section:
    """A range of a file's bytes. Its rows lie between the cuts that follow its two ends."""

    start: int
    stop: int
    file_size: int
    lines_before: int = 0
    """How many lines end before `start`. They are counted only for a message."""
    download: Callable[[int, int], None] | None = None
    """Brings a range of bytes to this disk, if the file here is a copy with holes."""

    @property
    def is_last(self) -> bool:
        return self.stop >= self.file_size

    def require(self, start: int, stop: int) -> None:
        if self.download:
            self.download(max(start, 0), min(stop, self.file_size))


@dataclass(frozen=True)
class DataFile:
    name: str
    path: Path
    partition: Partition = field(default_factory=dict)
    """Columns from the folders below the path that the user gave."""
    whole_partition: Partition = field(default_factory=dict)
    """Those from all folders above the file, which count if a model needs them."""
    section: Section | None = None
    """Which of its rows are meant, if not all."""
    stored_size: int | None = None
    """That of a file which is still in its object store, and so not at `path`."""

    @property
    def is_continued(self) -> bool:
        """Whether this is a section that follows another."""
        return self.section is not None and self.section.start > 0

    @property
    def is_ended(self) -> bool:
        return self.section is None or self.section.is_last


def as_data_file(file: DataFile | Path) -> DataFile:
    return file if isinstance(file, DataFile) else DataFile(str(file), file)
