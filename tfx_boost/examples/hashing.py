"""The hash that places a row. Stored recipes depend on it, so it must never change.

Each value becomes 64 bits: the CRC-32 of a text's UTF-8, the IEEE bits of a number rounded to
float32 (with -0 as 0), an exact key's two's complement, or `MISSING`. Starting from 0, the state
takes them in column order as `state = mix(state xor value)`.
"""

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags, whole

Hashes = NDArray[np.uint64]

MISSING = np.uint64(0x8000_0000_0000_0001)


def mix(state: Hashes) -> Hashes:
    """One step of SplitMix64."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state ^= state >> np.uint64(30)
    state *= np.uint64(0xBF58476D1CE4E5B9)
    state ^= state >> np.uint64(27)
    state *= np.uint64(0x94D049BB133111EB)
    state ^= state >> np.uint64(31)
    return state


def value_bits(column: pa.ChunkedArray, exact: bool = False) -> Hashes:
    """Unless `exact`, integers count as floats, so that a column may turn into floats later."""
    values = whole(column)
    if values.null_count == len(values):
        return np.full(len(values), MISSING)
    if pa.types.is_string(values.type):
        encoded = values.cast(pa.binary()).dictionary_encode()
        distinct = encoded.dictionary.to_numpy(zero_copy_only=False)
        checksums = np.fromiter(map(zlib.crc32, distinct), np.uint64, len(distinct))
        bits = checksums[np.asarray(pc.fill_null(encoded.indices, 0))]
    elif exact and pa.types.is_integer(values.type):
        bits = np.asarray(pc.fill_null(values, 0)).astype(np.uint64)
    else:
        numbers = values.to_numpy(zero_copy_only=False)
        is_single = numbers.dtype == np.float32
        rounded = numbers if is_single else numbers.astype(np.float64).astype(np.float32)
        bits = (rounded + np.float32(0)).view(np.uint32).astype(np.uint64)
    return np.where(flags(values.is_null()), MISSING, bits) if values.null_count else bits


def combine(columns: Iterable[Hashes], n_rows: int) -> Hashes:
    state = np.zeros(n_rows, np.uint64)
    for bits in columns:
        state = mix(state ^ bits)
    return state


def unit(hashes: Hashes) -> NDArray[np.float64]:
    """The top 53 bits as a number in [0, 1)."""
    return (hashes >> np.uint64(11)) * 2.0**-53


def among(hashes: Hashes, chosen: Iterable[int]) -> NDArray[np.bool_]:
    return np.isin(hashes, np.fromiter(chosen, np.uint64))
