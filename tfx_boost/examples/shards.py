"""The stored rows in pieces that can be read on their own, by any worker."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby

import pyarrow as pa

from tfx_boost.examples.parts import Place, group_sizes, list_parts, read_plain
from tfx_boost.examples.reading import columnar

_FOOTERS_AT_ONCE = 8


@dataclass(frozen=True)
class RowGroup:
    path: Place
    index: int
    rows: range
    """Its rows' numbers among all that were listed."""


def list_row_groups(
    uri: Place, splits: Sequence[str], parts: Collection[int] | None = None
) -> list[RowGroup]:
    """In the order of the rows. It reads only the files' footers."""
    listed = (it for split in splits for it in list_parts(columnar(uri), split).items())
    paths = [path for part, path in listed if parts is None or part in parts]
    groups, stop = [], 0
    with ThreadPoolExecutor(_FOOTERS_AT_ONCE) as pool:
        for path, sizes in zip(paths, pool.map(group_sizes, paths), strict=True):
            for index, size in enumerate(sizes):
                groups.append(RowGroup(path, index, range(stop, stop := stop + size)))
    return groups


def read_groups(
    groups: Iterable[RowGroup], columns: Sequence[str] | None = None
) -> Iterator[pa.Table]:
    for path, of_file in groupby(groups, lambda group: group.path):
        yield from read_plain(path, columns, [group.index for group in of_file])


def read_shard(
    uri: Place, splits: Sequence[str], columns: Sequence[str], rows: range
) -> Iterator[tuple[pa.Table, slice]]:
    """The stored tables that hold any of the `rows`, each with the part of it that they are."""
    groups = list_row_groups(uri, splits)
    groups = [it for it in groups if it.rows.start < rows.stop and rows.start < it.rows.stop]
    start = groups[0].rows.start if groups else 0
    for table in read_groups(groups, columns):
        first, last = max(rows.start - start, 0), min(rows.stop - start, len(table))
        if first < last:
            yield table, slice(first, last)
        start += len(table)
