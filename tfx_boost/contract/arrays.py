"""Small operations on Arrow data that the readers and writers share."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.config.data import ColumnType

T = TypeVar("T")

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "integer": pa.int64(),
    "float": pa.float32(),
    "text": pa.string(),
    "date": pa.string(),
}
BATCH_BYTES = 64 << 20


def batch_rows(n_columns: int) -> int:
    """How many rows to handle at once, so that a wide batch is no heavier than a narrow one."""
    return max(256, min(1 << 16, (1 << 23) // max(n_columns, 1)))


def whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def flags(mask: pa.Array) -> NDArray[np.bool_]:
    """A boolean array in NumPy, with null as false."""
    return np.asarray(pc.fill_null(mask, False).to_numpy(zero_copy_only=False))


def without(values: pa.Array, unwanted: pa.Array) -> pa.Array:
    """`values` with null where `unwanted` is true."""
    if not pc.any(unwanted).as_py():
        return values
    return pc.if_else(pc.fill_null(unwanted, False), pa.scalar(None, values.type), values)


def as_numbers(column: pa.Array | pa.ChunkedArray) -> NDArray[np.float64]:
    """With NaN for null. Texts are numbered as they first appear."""
    values = whole(column) if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_string(values.type):
        values = values.dictionary_encode().indices
    return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def finite_float32(values: pa.Array) -> pa.Array | None:
    """Floats without gaps, rounded, or else None. NumPy is quicker than Arrow on short arrays."""
    if values.null_count or values.type not in (pa.float32(), pa.float64()):
        return None
    with np.errstate(over="ignore"):
        rounded = values.to_numpy().astype(np.float32, copy=False)
    return pa.array(rounded) if np.isfinite(rounded).all() else None


def read_arrow(path: Path) -> pa.Table:
    """A file that `write_arrow` wrote, mapped into memory."""
    return pa.ipc.open_file(pa.memory_map(str(path))).read_all()


def write_arrow(table: pa.Table, path: Path) -> None:
    with pa.ipc.new_file(str(path), table.schema) as writer:
        writer.write_table(table)


def ranks(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each value's place in (0, 1). Equal values share theirs, and NaN comes last."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[inverse] / len(values)


def text_bytes(texts: pa.Array) -> NDArray[np.uint8]:
    """The UTF-8 of all the texts, end to end. One scan of it is far quicker than one of each."""
    if texts.null_count == len(texts):
        return np.empty(0, np.uint8)
    _, offsets, data = texts.buffers()
    ends = np.frombuffer(offsets, np.int32)[texts.offset :]
    return np.frombuffer(data, np.uint8)[ends[0] : ends[len(texts)]]


def holds(texts: pa.Array, character: str) -> bool:
    """Whether any of the texts holds an ASCII character."""
    return bool((text_bytes(texts) == ord(character)).any())


def conform(table: pa.Table, types: dict[str, ColumnType]) -> pa.Table:
    """Exactly these columns in these types, with null for a column that the table lacks."""
    if table.schema.names == list(types) and table.schema.types == list(
        map(ARROW_TYPES.get, types.values())
    ):
        return table
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = {}
    for name, kind in types.items():
        column, wanted = present.get(name), ARROW_TYPES[kind]
        if column is None or column.null_count == len(table):
            columns[name] = pa.nulls(len(table), wanted)
        else:
            columns[name] = column if column.type == wanted else column.cast(wanted, safe=False)
    return pa.table(columns)


def as_list_batch(table: pa.Table) -> pa.RecordBatch:
    """The layout that TFX's components read: a list of one value, or null, in each cell."""
    columns, complete = [], pa.array(np.arange(len(table) + 1))
    for column in table.columns:
        values, offsets = whole(column), complete
        if values.null_count:
            absent = flags(values.is_null())
            offsets = pa.array(np.append(0, np.cumsum(~absent)), mask=np.append(absent, False))
            values = values.drop_null()
        if pa.types.is_string(values.type):
            values = values.cast(pa.large_binary())
        columns.append(pa.LargeListArray.from_arrays(offsets, values))
    return pa.RecordBatch.from_arrays(columns, table.column_names)


def from_lists(lists: pa.Array) -> pa.Array | None:
    """The one value of each list and null for an empty one, or None if a list holds several."""
    values, lengths = lists.flatten(), np.diff(lists.offsets.to_numpy())
    if lists.null_count:
        lengths = lengths * flags(lists.is_valid())
    if (lengths > 1).any():
        return None
    if len(values) == len(lists):
        return values
    return values.take(pa.array(np.cumsum(lengths) - 1, mask=lengths == 0))


def plain_values(column: pa.ChunkedArray) -> pa.Array | None:
    """The column as numbers, text, booleans or dates, or None if it holds something else."""
    values = whole(column)
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        values = from_lists(values)
    if values is None:
        return None
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    kind = values.type
    if pa.types.is_float16(kind):
        return pa.array(values.to_numpy(zero_copy_only=False).astype(np.float32))
    if pa.types.is_decimal(kind):
        # A warehouse's keys are often decimals, and too long for a float.
        return values.cast(pa.int64()) if _are_whole(values) else values.cast(pa.float64())
    if kind == pa.uint64() and (pc.max(values).as_py() or 0) >= 2**63:
        return values.cast(pa.string())
    if pa.types.is_duration(kind):
        return pa.array(values.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))
    if pa.types.is_primitive(kind) or pa.types.is_null(kind) or kind == pa.string():
        return values
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return values.cast(pa.string())
    return None


def _are_whole(decimals: pa.Array) -> bool:
    ends = pc.min_max(decimals).values()
    return decimals.type.scale == 0 and all(abs(end.as_py() or 0) < 2**63 for end in ends)


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The items, each made in another thread while the caller works on the one before."""
    iterator = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, iterator, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, iterator, None)
            yield item
