"""Copies a large Delta Lake table and hashes its rows, shard by shard."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from uuid import uuid4

from upath import UPath

from tfx_boost.examples.row_identity import (
    HashedRows,
    RowHashes,
    find_id_column,
    hash_table,
    save_hashes,
)
from tfx_boost.readers.batch_files import store_batch
from tfx_boost.readers.delta_files import DeltaShard
from tfx_boost.readers.snapshot import CopiedShard, Snapshot
from tfx_boost.sharding.workers import Workers


def copy_delta(
    shards: list[DeltaShard], notes: list[str], scratch: Path, shared: UPath, workers: Workers
) -> tuple[Snapshot, HashedRows]:
    """The rows go to `shared`, and their hashes to this disk."""
    first = next((table for shard in shards for table in shard.tables()), None)
    id_column = find_id_column(first) if first else None
    snapshot = Snapshot(shards[0].location, scratch / uuid4().hex, notes=notes)
    snapshot.path.mkdir()

    def hashes() -> Iterator[RowHashes]:
        n_rows = 0
        for locations, found in workers.map_threaded(partial(_copy, shared, id_column), shards):
            stop = n_rows + sum(len(values) for values, _ in found)
            if locations:
                snapshot.copied_shards.append(CopiedShard(locations, n_rows))
            n_rows = stop
            yield from found

    return snapshot, save_hashes(hashes(), id_column, snapshot.path)


def _copy(
    folder: UPath, id_column: str | None, shard: DeltaShard
) -> tuple[list[str], list[RowHashes]]:
    copied = [(store_batch(it, folder), hash_table(it, id_column)) for it in shard.tables()]
    return [location for location, _ in copied], [hashes for _, hashes in copied]
