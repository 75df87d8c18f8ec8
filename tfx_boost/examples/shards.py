"""Reads one worker's run of the splits' rows."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from tfx_boost.examples.parts import list_parts, read_plain
from tfx_boost.examples.reading import columnar


def read_shard(
    uri: Path, splits: Sequence[str], columns: Sequence[str], rows: range
) -> Iterator[tuple[pa.Table, slice]]:
    """The stored tables that hold any of the `rows`, each with the part of it that they are."""
    stop = 0
    for path in (it for split in splits for it in list_parts(columnar(uri), split).values()):
        metadata = pq.read_metadata(path)
        for group in range(metadata.num_row_groups):
            start, stop = stop, stop + metadata.row_group(group).num_rows
            if start >= rows.stop:
                return
            for table in read_plain(path, columns, [group]) if stop > rows.start else ():
                first, last = max(rows.start - start, 0), min(rows.stop - start, len(table))
                if first < last:
                    yield table, slice(first, last)
                start += len(table)
