"""Checks a Parquet file's footer before Arrow reads it: a deep schema overflows Arrow's stack.

The footer is in Thrift's compact protocol, and starts with a version and the schema's elements.
"""

import contextlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tfx_boost.errors import DataError
from tfx_boost.readers.data_file import Section
from tfx_boost.readers.source import MAX_COLUMNS, MAX_DEPTH

MAX_FOOTER_BYTES = 128 << 20

_ARROWS_FIRST_READ = 1 << 16
_BYTE, _INTEGERS, _BINARY, _STRUCT = 3, (4, 5, 6), 8, 12
_NUM_CHILDREN = 5
_VERSION_FIELD, _SCHEMA_FIELD = 0x15, 0x19


def check_footer(path: Path, section: Section | None = None) -> None:
    size = path.stat().st_size
    if section:
        section.require(size - _ARROWS_FIRST_READ, size)
    with path.open("rb", buffering=0) as file:
        file.seek(max(size - 8, 0))
        length = int.from_bytes(file.read(4), "little")
        if file.read() != b"PAR1" or length > size - 8:
            return  # Arrow will say what is wrong with it.
        if length > MAX_FOOTER_BYTES:
            raise DataError(
                f"{path} has more metadata than the limit of {MAX_FOOTER_BYTES >> 20} MB. Write "
                "it with larger row groups, or as several files."
            )
        if section:
            section.require(size - 8 - length, size)
        file.seek(size - 8 - length)
        footer = file.read(length)
    to_come: list[int] = []  # Of each group that is open, how many children.
    n_leaves = 0
    for n_children in _children_by_element(iter(footer)):
        while to_come and to_come[-1] == 0:
            to_come.pop()
        if to_come:
            to_come[-1] -= 1
        if n_children:
            to_come.append(n_children)
        else:
            n_leaves += 1
        if len(to_come) > MAX_DEPTH:
            raise DataError(
                f"{path} is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
            )
        if n_leaves > MAX_COLUMNS:
            raise DataError(
                f"{path} has more than the limit of {MAX_COLUMNS:,} columns. Leave out those "
                "that the model does not need."
            )


def _children_by_element(footer: Iterator[int]) -> Iterator[int]:
    with contextlib.suppress(StopIteration, RecursionError, ValueError):
        if next(footer) != _VERSION_FIELD or not _varint(footer) or next(footer) != _SCHEMA_FIELD:
            return
        short_length = next(footer) >> 4
        for _ in range(_varint(footer) if short_length == 15 else short_length):
            yield _integer_fields(footer).get(_NUM_CHILDREN, 0)


def _integer_fields(footer: Iterator[int]) -> dict[int, int]:
    """Reads one struct. Its integers are zigzag-coded, and none that matters is negative."""
    found, field = {}, 0
    while header := next(footer):
        step, kind = divmod(header, 16)
        field = field + step if step else _varint(footer) // 2
        if kind in _INTEGERS:
            found[field] = _varint(footer) // 2
        elif kind == _STRUCT:
            _integer_fields(footer)
        elif kind in (_BYTE, _BINARY):
            bytes(islice(footer, _varint(footer) if kind == _BINARY else 1))
    return found


def _varint(footer: Iterator[int]) -> int:
    value = 0
    for shift in range(0, 70, 7):
        value |= ((byte := next(footer)) & 127) << shift
        if byte < 128:
            break
    return value
