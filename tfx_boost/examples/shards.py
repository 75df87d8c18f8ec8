"""The stored rows in shards, which any worker can read on its own.

Shards go by the rows' numbers, so no result depends on how the rows lie in files and row groups.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import TypeVar

import numpy as np
import pyarrow as pa

from tfx_boost.contract.arrays import batch_rows, conform, read_ahead
from tfx_boost.examples.parts import Place, group_sizes, list_parts, read_plain
from tfx_boost.examples.reading import columnar, read_info
from tfx_boost.examples.sampling import Drawn, EvenSample
from tfx_boost.sharding.workers import IN_PROCESS, Workers

Result = TypeVar("Result")

BATCHES_IN_A_SHARD = 8
N_WINDOWS = 64
_FOOTERS_AT_ONCE = 8


@dataclass(frozen=True)
class RowGroup:
    path: Place
    index: int
    rows: range
    """Its rows' numbers among all that were listed."""


@dataclass(frozen=True)
class Shard:
    rows: range
    groups: Sequence[RowGroup]
    """Those that hold any of the rows."""

    @classmethod
    def of(cls, groups: Sequence[RowGroup], rows: range) -> "Shard":
        first = bisect_right(groups, rows.start, key=lambda group: group.rows.stop)
        last = bisect_left(groups, rows.stop, key=lambda group: group.rows.start)
        return cls(rows, groups[first:last])

    def stored(self, columns: Sequence[str] | None = None) -> Iterator[tuple[pa.Table, slice]]:
        """The tables as they are stored, each with the part of it that is the shard's."""
        start = self.groups[0].rows.start if self.groups else 0
        for path, groups in groupby(self.groups, lambda group: group.path):
            for table in read_plain(path, columns, [group.index for group in groups]):
                part = slice(
                    max(self.rows.start - start, 0), min(self.rows.stop - start, len(table))
                )
                if part.start < part.stop:
                    yield table, part
                start += len(table)

    def read(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return (table[part] for table, part in read_ahead(self.stored(columns)))


@dataclass(frozen=True)
class StoredRows:
    """Some splits' rows, with the workers that go over them."""

    groups: Sequence[RowGroup]
    schema: pa.Schema
    workers: Workers = IN_PROCESS

    @classmethod
    def open(
        cls,
        uri: Place,
        splits: Sequence[str],
        parts: Collection[int] | None = None,
        workers: Workers = IN_PROCESS,
    ) -> "StoredRows":
        schema = conform(pa.table({}), read_info(uri).types).schema
        return cls(list_row_groups(uri, splits, parts), schema, workers)

    def __len__(self) -> int:
        return self.groups[-1].rows.stop if self.groups else 0

    def shards(self) -> list[Shard]:
        count = -(-len(self) // (BATCHES_IN_A_SHARD * batch_rows(len(self.schema))))
        edges = [len(self) * index // (count or 1) for index in range(count + 1)]
        return [Shard.of(self.groups, range(*ends)) for ends in pairwise(edges)]

    def map(self, function: Callable[[Shard], Result]) -> Iterator[Result]:
        return self.workers.map_light(function, self.shards())

    def sample(self, columns: Sequence[str], size: int) -> pa.Table:
        """What `sample_rows` gives. It goes over all rows."""
        sample = EvenSample(size, len(self))
        return sample.join(self.map(partial(_draw, sample, columns)))

    @property
    def is_long(self) -> bool:
        """Whether `windows` leaves rows out."""
        return len(self) > N_WINDOWS * batch_rows(len(self.schema))

    def windows(self, columns: Sequence[str] | None = None, fewest: int = 0) -> Iterator[pa.Table]:
        """Rows to draw a sample from: all, or of a long table one run in each of its even parts.

        Only those are fetched. Neighbours may be alike, so they tell less than an even sample.
        """
        size = max(batch_rows(len(self.schema)) // 4, -(-fewest // N_WINDOWS))
        step = len(self) // N_WINDOWS
        if not self.is_long or size >= step:
            yield from Shard(range(len(self)), self.groups).read(columns)
            return
        # At random places, or they could keep step with a cycle in the rows.
        places = np.random.default_rng(0).integers(step - size, size=N_WINDOWS)
        for start in (places + step * np.arange(N_WINDOWS)).tolist():
            yield from Shard.of(self.groups, range(start, start + size)).read(columns)


def _draw(sample: EvenSample, columns: Sequence[str], shard: Shard) -> list[Drawn]:
    return list(sample.draw(shard.read(columns), shard.rows.start))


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


def read_shard(
    uri: Place, splits: Sequence[str], columns: Sequence[str], rows: range
) -> Iterator[tuple[pa.Table, slice]]:
    """The stored tables that hold any of the `rows`, each with the part of it that they are."""
    yield from Shard.of(list_row_groups(uri, splits), rows).stored(columns)
