"""A large Delta Lake table as the Parquet files that its log lists, to be read in shards.

The library reads only whole tables. It is left those whose files do not hold the rows as they are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.config.section import is_remote
from tfx_boost.readers import dividing
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.delta import delta_rows, explaining, imported, newest, open_delta
from tfx_boost.readers.parquet import ParquetSource
from tfx_boost.readers.snapshot import gathered

_PARQUET = DataSettings(path=".", format="parquet")
_PARTITION = "partition."


class _DeltaFile(ParquetSource):
    keeps_index = True


@dataclass(frozen=True)
class DeltaShard:
    location: str
    schema: pa.Schema
    files: dividing.Shard
    partitions: list[dict[str, Any]]
    """Each file's values of the partition columns."""

    def tables(self) -> Iterator[pa.Table]:
        with explaining(self.location), dividing.on_this_disk(self.files) as copies:
            yield from gathered(
                batch
                for file, partition in zip(copies, self.partitions, strict=True)
                for table in _DeltaFile(file, _PARQUET).tables()
                for batch in self._conformed(table, partition).to_batches()
            )

    def _conformed(self, table: pa.Table, partition: dict[str, Any]) -> pa.Table:
        """An older file may lack a column."""
        present = dict(zip(map(str.lower, table.column_names), table.columns, strict=True))
        columns = [
            present[field.name.lower()].cast(field.type, safe=False)
            if field.name.lower() in present and field.name not in partition
            else pa.repeat(pa.scalar(partition.get(field.name), field.type), len(table))
            for field in self.schema
        ]
        return pa.table(columns, self.schema.names)


def divide_delta(
    location: str, version: int | None, window: int | None, notes: list[str]
) -> list[DeltaShard]:
    """There are none for a table that is small, or has deletion vectors or renamed columns."""
    with explaining(location):
        table = open_delta(location, version)
        actions = table.get_add_actions(flatten=True)
        names = [
            "path",
            "size_bytes",
            *(it for it in actions.column_names if it.startswith(_PARTITION)),
        ]
        if not actions.num_rows:
            return []
        listed = imported(actions.select(names)).read_all().to_pylist()
        if sum(it["size_bytes"] for it in listed) <= dividing.SHARD_BYTES or not _is_plain(table):
            return []
        chosen = set(
            table.file_uris(file_pruning_predicate=newest(table, window))
            if window
            else table.file_uris()
        )
        files, partitions = [], {}
        for action in listed:
            name = f"{location.rstrip('/')}/{unquote(action['path'])}"
            if name in chosen:
                size = action["size_bytes"] if is_remote(name) else None
                files.append(DataFile(name, Path(name), stored_size=size))
                partitions[name] = {it.removeprefix(_PARTITION): action[it] for it in names[2:]}
        if len(files) != len(chosen):  # As in a clone, whose files lie elsewhere.
            return []
        schema = delta_rows(table, "false", notes).schema
    return [
        DeltaShard(location, schema, shard, [partitions[file.name] for file in shard])
        for shard in dividing.divide(files, _PARQUET)
    ]


def _is_plain(table: Any) -> bool:
    if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
        return False
    may_delete = "deletionVectors" in (table.protocol().reader_features or ())
    return not (may_delete and any(batch.num_rows for batch in table.deletion_vectors()))
