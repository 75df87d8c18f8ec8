"""One pass over the training rows' shards, for all that feature columns learn from them."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.examples.sampling import Drawn, EvenSample
from tfx_boost.examples.shards import Shard, StoredRows

ReadRows = Callable[[list[str]], Iterable[pa.Table]]
"""Reads the named columns of the training rows."""

SAMPLE_CELLS = 3_000_000
MAX_COUNTED_VALUES, MAX_COUNTED_BYTES = 500_000, 32 << 20


@dataclass(frozen=True)
class TableProfile:
    n_rows: int
    n_missing: dict[str, int]
    counts: dict[str, pa.Table]
    """By counted column, the table of its `ValueCounts`."""
    sample: pa.Table
    """The numbers of rows drawn evenly from the whole table, in random order."""

    def most_frequent(self, column: str, limit: int | None = None) -> list[Any]:
        return self.counts[column]["values"][:limit].to_pylist()


class ValueCounts:
    """Counts a stream's values in bounded memory. Where they grow too many, the rarest go."""

    def __init__(self) -> None:
        self._parts: list[pa.Table] = []
        self._n_values = self._n_bytes = 0

    def add(self, column: pa.Array | pa.ChunkedArray) -> None:
        counted = pc.value_counts(column)
        table = pa.table({"values": counted.field("values"), "counts": counted.field("counts")})
        self.add_counted(table.filter(pc.is_valid(table["values"])))

    def add_counted(self, table: pa.Table) -> None:
        """Takes in the `table` of another, as of a shard."""
        self._keep(table)
        if self._n_values > 2 * MAX_COUNTED_VALUES or self._n_bytes > 2 * MAX_COUNTED_BYTES:
            merged = self.table()
            self._parts, self._n_values, self._n_bytes = [], 0, 0
            self._keep(merged)

    def table(self) -> pa.Table:
        """The `values` and their `counts`: most frequent first, then by value."""
        summed = pa.concat_tables(self._parts).group_by("values").aggregate([("counts", "sum")])
        table = pa.table({"values": summed["values"], "counts": summed["counts_sum"]})
        order = pc.sort_indices(table, [("counts", "descending"), ("values", "ascending")])
        order = order[:MAX_COUNTED_VALUES]
        if pa.types.is_string(table["values"].type):
            sizes = pc.binary_length(table["values"]).take(order).to_numpy()
            order = order[: np.count_nonzero(np.cumsum(sizes) <= MAX_COUNTED_BYTES)]
        return table.take(order)

    def _keep(self, part: pa.Table) -> None:
        self._parts.append(part)
        self._n_values += len(part)
        self._n_bytes += part.nbytes


def profile_rows(
    rows: StoredRows,
    names: Sequence[str],
    counted: Collection[str],
    unread: Mapping[str, int] = {},
) -> TableProfile:
    """Of the `unread` among the `names`, all that matters is known: how many rows lack them."""
    sample = EvenSample(SAMPLE_CELLS // len(names), len(rows))
    read = [name for name in names if name not in unread]
    n_missing, drawn = Counter(unread), []
    counters = {name: ValueCounts() for name in counted}
    for missing, counts, of_shard in rows.map(partial(_profile_shard, read, counted, sample)):
        n_missing.update(missing)
        drawn.append(of_shard)
        for name, counter in counters.items():
            counter.add_counted(counts[name])
    counts = {name: counter.table() for name, counter in counters.items()}
    return TableProfile(len(rows), n_missing, counts, sample.join(drawn))


def _profile_shard(
    names: Sequence[str], counted: Collection[str], sample: EvenSample, shard: Shard
) -> tuple[Counter[str], dict[str, pa.Table], list[Drawn]]:
    n_missing: Counter[str] = Counter()
    counters = {name: ValueCounts() for name in counted}

    def tally(table: pa.Table) -> pa.Table:
        n_missing.update({name: table[name].null_count for name in table.column_names})
        for name, counter in counters.items():
            counter.add(table[name])
        # Texts may be of any length, so the sample has gaps in their place.
        gaps = pa.nulls(len(table))
        columns = [gaps if pa.types.is_string(it.type) else it for it in table.columns]
        return pa.table(columns, table.column_names)

    drawn = list(sample.draw(map(tally, shard.read(names)), shard.rows.start))
    return n_missing, {name: counter.table() for name, counter in counters.items()}, drawn
