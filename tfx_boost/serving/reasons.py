"""Each row's strongest columns, as columns of a scored table."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfx_boost.serving.attribution import Floats


def reason_arrays(
    table: pa.Table, columns: list[str], shap: Floats, count: int, sides: pa.Array | None
) -> dict[str, pa.Array]:
    """`reason_<n>` and its parts, from `shap` of shape (rows, columns).

    `sides` holds a model's two classes. A negative value speaks for the first, and a positive one
    for the second. A column that contributes nothing is no reason, and its cells are empty.
    """
    rows, sizes, names = np.arange(len(shap)), np.abs(shap), pa.array(columns)
    arrays = {}
    for rank in range(1, min(count, len(columns)) + 1):
        strongest = sizes.argmax(axis=1)
        contribution, is_none = shap[rows, strongest], sizes[rows, strongest] == 0
        sizes[rows, strongest] = 0
        name = f"reason_{rank}"
        arrays[name] = names.take(pa.array(strongest, mask=is_none))
        arrays[f"{name}_value"] = _cells(table, columns, strongest, is_none)
        arrays[f"{name}_contribution"] = pa.array(contribution, mask=is_none)
        if sides is not None:
            side = (contribution > 0).astype(np.int8)
            arrays[f"{name}_favors"] = sides.take(pa.array(side, mask=is_none))
    return arrays


def _cells(
    table: pa.Table, columns: list[str], chosen: NDArray[np.intp], is_none: NDArray[np.bool_]
) -> pa.Array:
    """Each row's value in its chosen column, as text. Only those cells are converted."""
    order = np.argsort(chosen, kind="stable")
    indices, starts = np.unique(chosen[order], return_index=True)
    parts = [pa.nulls(0, pa.string())]
    for index, rows in zip(indices, np.split(order, starts[1:]), strict=False):
        if table.schema.get_field_index(columns[index]) < 0:  # A feature made from no column.
            parts.append(pa.nulls(len(rows), pa.string()))
        else:
            parts += table[columns[index]].take(rows).cast(pa.string()).chunks
    return pa.concat_arrays(parts).take(pa.array(np.argsort(order), mask=is_none))
