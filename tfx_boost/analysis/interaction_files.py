"""Interaction values as Parquet: a line for each row, class and pair of columns with an effect."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tfx_boost.model.shap_interactions import Interactions

INTERACTIONS_FILE = "interactions.parquet"
PAIRS_FILE = "pairs.parquet"
"""Only the pairs that the report draws."""


def stored_in(
    path: Path, batches: Iterable[Interactions], columns: list[str], classes: list[str]
) -> Iterator[Interactions]:
    """Write each batch, and hand it on."""
    with ExitStack() as stack:
        writer, start = None, 0
        for batch in batches:
            table = interaction_table(batch, columns, classes, start)
            writer = writer or stack.enter_context(
                pq.ParquetWriter(path, table.schema, use_dictionary=table.column_names[:-1])
            )
            writer.write_table(table)
            start += batch.effects.shape[2]
            yield batch


def interaction_table(
    batch: Interactions, columns: list[str], classes: list[str], start: int = 0
) -> pa.Table:
    """`classes` names the outputs, if there are several. `start` numbers the first row."""

    def named(indices: np.ndarray, names: list[str]) -> pa.Array:
        return pa.DictionaryArray.from_arrays(indices.astype(np.int32), pa.array(names))

    by_row = batch.effects.transpose(2, 1, 0)
    row, output, pair = np.nonzero(by_row)
    arrays = {"row": start + row}
    if by_row.shape[1] > 1:
        arrays["class"] = named(output, classes)
    arrays["first"], arrays["second"] = (named(side[pair], columns) for side in batch.pairs)
    return pa.table(arrays | {"effect": by_row[row, output, pair]})


def read_interactions(
    path: Path, columns: list[str], classes: list[str], n_rows: int
) -> Interactions:
    stored = pq.ParquetFile(path).read()

    def indices(name: str, values: list[str]) -> np.ndarray:
        return (
            pc.index_in(stored[name].cast(pa.string()), pa.array(values))
            .to_numpy()
            .astype(np.int64)
        )

    keys = indices("first", columns) * len(columns) + indices("second", columns)
    keys, pair = np.unique(keys, return_inverse=True)
    several = "class" in stored.column_names
    effects = np.zeros((len(keys), len(classes) if several else 1, n_rows))
    output = indices("class", classes) if several else 0
    effects[pair, output, stored["row"].to_numpy()] = stored["effect"].to_numpy()
    return Interactions(np.array(np.divmod(keys, len(columns))), effects)
