"""Tells a snapshot's rows from those that the serving model's run read, in whatever order.

A run leaves the sorted 64-bit hashes of its rows' values in a file, and those of their ids in
another. They are compared a range at a time, to bound the memory.
"""

import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags, plain_values, read_ahead
from tfx_boost.examples.entities import is_id_name
from tfx_boost.examples.hashing import Hashes, mix, value_bits
from tfx_boost.readers.snapshot import Snapshot

RowHashes = tuple[Hashes, Hashes]
"""Of some rows' values, and of their ids, if they have any."""

ROWS_AT_ONCE = 1 << 20
_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.0|\.\d*[1-9])?(e[-+]\d\d)?$"


@dataclass(frozen=True)
class HashedRows:
    """Files with a hash of each row in the snapshot's order: of its values, and of its id."""

    n_rows: int
    digest: str
    """From the sum of the values' hashes, which no order changes."""
    values: Path
    ids: Path
    id_column: str | None


@dataclass(frozen=True)
class Comparison:
    n_known: int
    n_repeats: int
    """How many hashes equal one before them."""
    new_rows: Path
    """A byte for each row, which is 1 if it is not known."""


def hash_rows(snapshot: Snapshot) -> HashedRows:
    first = next(snapshot.tables(), None)
    id_column = find_id_column(first) if first else None
    hashes = (hash_table(table, id_column) for table in read_ahead(snapshot.tables()))
    return save_hashes(hashes, id_column, snapshot.path)


def hash_table(table: pa.Table, id_column: str | None) -> RowHashes:
    hashes, ids = np.zeros(len(table), np.uint64), np.empty(0, np.uint64)
    for name, column in zip(table.column_names, table.columns, strict=True):
        hashes += (cells := _cell_hashes(name, column))
        ids = cells if name == id_column else ids
    return mix(hashes), ids


def save_hashes(found: Iterable[RowHashes], id_column: str | None, folder: Path) -> HashedRows:
    values, ids, n_rows, total = folder / "values", folder / "ids", 0, 0
    with values.open("wb") as values_file, ids.open("wb") as ids_file:
        for hashes, of_ids in found:
            hashes.tofile(values_file)
            of_ids.tofile(ids_file)
            n_rows, total = n_rows + len(hashes), total + int(hashes.sum())
    return HashedRows(n_rows, f"{n_rows}:{total % 2**64:016x}", values, ids, id_column)


def compare_hashes(path: Path, earlier: Path | None, out: Path) -> Comparison:
    """Sorts the hashes in `path` to `out`, and looks them up in such a file, if it is there."""
    n_rows, marks = path.stat().st_size // 8, path.with_suffix(".new")
    n_known = n_repeats = 0
    marks.touch()
    with out.open("wb") as file:
        for ends, hashes, places in _ranges(path, n_rows):
            if earlier and earlier.exists():
                order = np.argsort(hashes, kind="stable")
                hashes, places = hashes[order], places[order]
                is_new = _are_new(hashes, _mapped(earlier), ends)
                np.memmap(marks, bool, "r+", shape=n_rows)[places] = is_new
                n_known += int((~is_new).sum())
            else:
                hashes = np.sort(hashes)
            hashes.tofile(file)
            n_repeats += int((hashes[1:] == hashes[:-1]).sum())
    return Comparison(n_known, n_repeats, marks)


def _mapped(path: Path) -> Hashes:
    return np.memmap(path, "<u8", "r")


def _ranges(path: Path, n_rows: int) -> Iterator[tuple[Hashes, Hashes, NDArray[np.uint64]]]:
    """Ranges of hashes, each with its lowest and highest, its hashes, and their rows."""
    n_ranges = -(-n_rows // ROWS_AT_ONCE)
    lows = [(index << 64) // n_ranges for index in range(n_ranges)]
    files = [path.with_suffix(f".{index}") for index in range(n_ranges)]
    for start in range(0, n_rows, ROWS_AT_ONCE):
        hashes = np.fromfile(path, "<u8", ROWS_AT_ONCE, offset=8 * start)
        # Sorting 16 bits takes one pass.
        ranges = (np.array(lows, np.uint64).searchsorted(hashes, "right") - 1).astype(np.uint16)
        order = np.argsort(ranges, kind="stable")
        pairs = np.column_stack([hashes[order], (start + order).astype(np.uint64)])
        ends = np.bincount(ranges, minlength=n_ranges).cumsum()
        for file, own in zip(files, np.split(pairs, ends[:-1]), strict=True):
            with file.open("ab") as stream:
                own.tofile(stream)
    for file, low, end in zip(files, lows, [*lows[1:], 1 << 64], strict=False):
        hashes, places = np.fromfile(file, "<u8").reshape(-1, 2).T
        file.unlink()
        yield np.array([low, end - 1], np.uint64), hashes, places


def _are_new(hashes: Hashes, earlier: Hashes, ends: Hashes) -> NDArray[np.bool_]:
    """Both are sorted. Of equal rows, as many are known as there were before."""
    earlier = earlier[earlier.searchsorted(ends[0]) : earlier.searchsorted(ends[1], "right")]
    copy = np.arange(len(hashes)) - hashes.searchsorted(hashes)
    return np.asarray(copy >= earlier.searchsorted(hashes, "right") - earlier.searchsorted(hashes))


def find_id_column(table: pa.Table) -> str | None:
    for name, column in zip(table.column_names, table.columns, strict=True):
        if is_id_name(name) and len(np.unique(_cell_hashes(name, column))) == len(table):
            return str(name)
    return None


def _cell_hashes(name: str, column: pa.ChunkedArray) -> Hashes:
    """A number has one hash as an integer, a float or text, as batches may differ in that."""
    values = plain_values(column)
    if values is None or values.null_count == len(values):
        bits = np.zeros(len(column), np.uint64)
        values = pa.nulls(len(column))
    elif pa.types.is_string(values.type):
        encoded = values.dictionary_encode()
        texts = encoded.dictionary
        bits, is_number = value_bits(pa.chunked_array([texts])), _are_numbers(texts)
        bits[is_number] = _number_bits(texts.filter(pa.array(is_number)).cast(pa.float64()))
        bits = bits[np.asarray(encoded.indices.fill_null(0))]
    elif pa.types.is_temporal(values.type):
        bits = _number_bits(values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()))
    else:
        bits = _number_bits(values)
    if values.null_count:
        bits = np.where(flags(values.is_null()), np.uint64(2**64 - 1), bits)
    return mix(bits ^ mix(np.array([zlib.crc32(name.encode())], np.uint64)))


def _are_numbers(texts: pa.Array) -> NDArray[np.bool_]:
    return flags(pc.match_substring_regex(texts, _NUMBER))


def _number_bits(values: pa.Array) -> Hashes:
    if pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False).astype(np.float64, copy=False).view(np.uint64)
    whole_numbers = np.asarray(values.cast(pa.int64()).fill_null(0))
    bits = whole_numbers.astype(np.float64).view(np.uint64)
    return np.where(np.abs(whole_numbers) < 2**53, bits, whole_numbers.view(np.uint64))
