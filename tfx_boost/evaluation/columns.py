"""Raw columns as codes: by distinct value, or by range."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.evaluation.wording import MISSING, cell

_ISO_DATE = r"^\d{4}-\d\d-\d\d($|[ T])"


def is_numeric(column: pa.Array | pa.ChunkedArray | pa.Field) -> bool:
    return pa.types.is_integer(column.type) or pa.types.is_floating(column.type)


def is_ordered(values: pa.Array | pa.ChunkedArray) -> bool:
    """Whether these are numbers or ISO dates."""
    return is_numeric(values) or pc.all(pc.match_substring_regex(values, _ISO_DATE)).as_py()


def distinct_values(column: pa.ChunkedArray) -> tuple[NDArray[np.intp], pa.Array]:
    """Each row's index into the sorted distinct values, of which null is always the last."""
    values = pc.unique(column).drop_null()
    values = values.take(pc.sort_indices(values))
    codes = pc.index_in(column, value_set=values).fill_null(len(values))
    return codes.to_numpy().astype(np.intp), pa.concat_arrays([values, pa.nulls(1, values.type)])


def levels(
    column: pa.ChunkedArray,
    *,
    n_ranges: int,
    most_values: float,
    stands_for: NDArray[np.float64] | None = None,
) -> tuple[NDArray[np.intp], list[str]]:
    """Each row's level, and the levels' names. Missing is a level of its own, the last.

    Numbers or dates of more than `most_values` values are cut into ranges of about equal size.
    Otherwise each value is a level.
    """
    codes, values = distinct_values(column)
    n_values = len(values) - 1
    if n_values <= most_values or not is_ordered(values):
        return codes, [cell(value) for value in values.to_pylist()]

    counts = np.bincount(codes, stands_for, minlength=n_values + 1)[:-1]
    # Going by the middle of each value's rows gives a very common value a range of its own.
    share = (counts.cumsum() - counts / 2) / counts.sum()
    _, first, level = np.unique(np.floor(share * n_ranges), return_index=True, return_inverse=True)
    last = np.r_[first[1:], n_values] - 1
    ends = zip(values.take(first).to_pylist(), values.take(last).to_pylist(), strict=True)
    names = [cell(low) if low == high else f"{cell(low)} to {cell(high)}" for low, high in ends]
    return np.r_[level, len(names)][codes], [*names, MISSING]
