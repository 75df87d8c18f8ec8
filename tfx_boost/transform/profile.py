"""One streaming pass over the training rows, for all that feature columns learn from them."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tfx_boost.examples.sampling import sample_rows

SAMPLE_CELLS = 3_000_000
MAX_COUNTED_VALUES = 500_000


@dataclass(frozen=True)
class TableSummary:
    n_rows: int
    n_missing: dict[str, int]
    counts: dict[str, pa.Table]
    """By counted column, its `values` and their `counts`: most frequent first, then by value."""
    sample: pa.Table
    """Rows drawn evenly from the whole table, in random order."""

    def most_frequent(self, column: str, limit: int | None = None) -> list[Any]:
        return self.counts[column]["values"][:limit].to_pylist()


def profile_rows(
    tables: Iterable[pa.Table], n_columns: int, counted: Collection[str]
) -> TableSummary:
    sizes = []
    n_missing: Counter[str] = Counter()
    counts: dict[str, list[pa.Table]] = {name: [] for name in counted}

    def tally(table: pa.Table) -> pa.Table:
        sizes.append(len(table))
        n_missing.update({name: table[name].null_count for name in table.column_names})
        for name, parts in counts.items():
            parts.append(_count(table[name]))
            if sum(map(len, parts)) > 2 * MAX_COUNTED_VALUES:
                parts[:] = [_merge(parts)]
        return table

    sample = sample_rows(map(tally, tables), SAMPLE_CELLS // n_columns)
    return TableSummary(
        sum(sizes), n_missing, {name: _merge(counts[name]) for name in counts}, sample
    )


def _count(column: pa.ChunkedArray) -> pa.Table:
    counted = pc.value_counts(column)
    table = pa.table({"values": counted.field("values"), "counts": counted.field("counts")})
    return table.filter(pc.is_valid(table["values"]))


def _merge(parts: list[pa.Table]) -> pa.Table:
    summed = pa.concat_tables(parts).group_by("values").aggregate([("counts", "sum")])
    table = pa.table({"values": summed["values"], "counts": summed["counts_sum"]})
    ordered = table.sort_by([("counts", "descending"), ("values", "ascending")])
    return ordered.slice(0, MAX_COUNTED_VALUES)
