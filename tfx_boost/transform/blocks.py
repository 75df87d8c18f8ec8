"""Raw columns side by side, in one tensor for each type.

TensorFlow pays for every argument of every function when it traces, saves, loads and runs it. In
blocks, a wide table costs no more ops or arguments than a narrow one.
"""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from tfx_boost.config.data import ColumnType
from tfx_boost.errors import DataError

Blocks = dict[ColumnType, tf.Tensor]
"""Each of shape (columns of that type, rows), so that a column is copied in one piece."""


def raw_dtype(kind: ColumnType) -> tf.DType:
    """What callers give: numbers as float64 with NaN for missing, the rest as strings."""
    return tf.float64 if kind in ("integer", "float") else tf.string


def names_by_type(inputs: dict[str, ColumnType]) -> dict[ColumnType, list[str]]:
    names: dict[ColumnType, list[str]] = {}
    for name, kind in inputs.items():
        names.setdefault(kind, []).append(name)
    return names


def places_in_blocks(inputs: dict[str, ColumnType]) -> dict[str, int]:
    groups = names_by_type(inputs).values()
    return {name: place for names in groups for place, name in enumerate(names)}


def block_specs(inputs: dict[str, ColumnType]) -> dict[ColumnType, tf.TensorSpec]:
    return {
        kind: tf.TensorSpec([len(names), None], raw_dtype(kind))
        for kind, names in names_by_type(inputs).items()
    }


def pick(block: tf.Tensor, places: list[int]) -> tf.Tensor:
    """Some columns of a block."""
    return block if places == list(range(block.shape[0] or 0)) else tf.gather(block, places)


def narrow(blocks: Blocks, inputs: dict[str, ColumnType], kept: dict[str, ColumnType]) -> Blocks:
    """From the blocks of `inputs`, those of some of them."""
    places = places_in_blocks(inputs)
    return {
        kind: pick(blocks[kind], [places[name] for name in names])
        for kind, names in names_by_type(kept).items()
    }


def stack(columns: dict[str, tf.Tensor], inputs: dict[str, ColumnType]) -> Blocks:
    return {
        kind: tf.stack([columns[name] for name in names])
        for kind, names in names_by_type(inputs).items()
    }


def unstack(blocks: Blocks, inputs: dict[str, ColumnType]) -> dict[str, tf.Tensor]:
    columns: dict[str, tf.Tensor] = {}
    for kind, names in names_by_type(inputs).items():
        columns.update(zip(names, tf.unstack(blocks[kind], len(names)), strict=True))
    return {name: columns[name] for name in inputs}


def table_blocks(table: pa.Table, inputs: dict[str, ColumnType]) -> Blocks:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    if absent := inputs.keys() - columns.keys():
        raise DataError(f"The model needs columns that the data lacks: {sorted(absent)}.")
    return {
        kind: _texts([columns[name] for name in names])
        if raw_dtype(kind) == tf.string
        else tf.constant(np.stack([_numbers(name, columns[name]) for name in names]))
        for kind, names in names_by_type(inputs).items()
    }


def _numbers(name: str, column: pa.ChunkedArray) -> np.ndarray:
    try:
        return column.cast(pa.float64(), safe=False).to_numpy()
    except pa.ArrowInvalid as error:
        raise DataError(f"The model needs numbers in {name!r}: {error}") from error


def _texts(columns: list[pa.ChunkedArray]) -> tf.Tensor:
    # Through the distinct values, so that no Python object is made per row.
    chunks = [chunk for column in columns for chunk in column.cast(pa.string()).chunks]
    encoded = pa.chunked_array(chunks, pa.string()).dictionary_encode().combine_chunks()
    words = tf.constant([*encoded.dictionary.to_pylist(), ""], tf.string)
    indices = encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()
    return tf.gather(words, indices.reshape(len(columns), -1))
