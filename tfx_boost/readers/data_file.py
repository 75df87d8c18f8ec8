"""A table's rows on this disk, and what the user calls them."""

from dataclasses import dataclass, field
from pathlib import Path

from tfx_boost.storage.partitions import Partition


@dataclass(frozen=True)
class DataFile:
    name: str
    path: Path
    partition: Partition = field(default_factory=dict)
    """Columns from the folders below the path that the user gave."""
    whole_partition: Partition = field(default_factory=dict)
    """Those from all folders above the file, which count if a model needs them."""


def as_data_file(file: DataFile | Path) -> DataFile:
    return file if isinstance(file, DataFile) else DataFile(str(file), file)
