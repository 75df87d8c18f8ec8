"""What the reader needs from a file of any format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.errors import DataError
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.totals import TotalWord
from tfx_boost.storage.files import compression_of

MAX_COLUMNS = 20_000
MAX_DEPTH = 32
MAX_EXPANSION = 500

_SAMPLED_BYTES = 512 << 10

Runs = list[tuple[DataFile, int]]
"""The files that a table's rows are from, in order, each with its number of rows."""


class Source(ABC):
    """One file, as tables of values that are not yet typed."""

    typed = False
    """Whether the format tells text from numbers, so that "12" is meant as text."""
    has_header = True
    """Whether every table holds all the columns. Otherwise one may appear at any row."""
    keeps_floats = False
    """Whether a float stays one although it is whole, since requests will have it so."""
    separator: str | None = None
    decimal: str | None = None
    """The decimal mark, if the format settles it and the settings do not."""
    is_in_memory = False
    may_have_totals = False
    keeps_blank_rows = False
    """Whether a row without any value counts, as it does where each row gets a score."""

    def __init__(self, file: DataFile, settings: DataSettings) -> None:
        self.file, self.name, self.path, self.settings = file, file.name, file.path, settings
        self.notes: list[str] = []
        self.total_word = TotalWord()
        """Of the rows read so far."""

    @abstractmethod
    def tables(self) -> Iterator[pa.Table]: ...

    def runs(self, n_rows: int) -> Runs:
        return [(self.file, n_rows)]

    def place(self, row: int) -> str:
        """Where the row with this index stands, as an editor would show it."""
        return f"{self.name}, row {row + 1}"

    def open(self) -> pa.NativeFile:
        return pa.input_stream(str(self.path), compression=compression_of(self.path))

    def check_width(self, n_columns: int) -> None:
        check_width(self.name, n_columns)

    def check_expansion(self) -> None:
        """Refuses a compressed file whose start expands as no real table does."""
        if (compression := compression_of(self.path)) is None:
            return
        most, expanded = MAX_EXPANSION * _SAMPLED_BYTES, 0
        # Reading it properly will say what is wrong with a file that cannot be read.
        with suppress(OSError, pa.ArrowException), self.path.open("rb") as file:
            stream = pa.CompressedInputStream(
                pa.BufferReader(file.read(_SAMPLED_BYTES)), compression
            )
            while expanded <= most and (block := stream.read(1 << 20)):
                expanded += len(block)
        if expanded > most:
            raise DataError(
                f"{self.name} expands to more than the limit of {MAX_EXPANSION} times its size. "
                "If it really is a table, decompress it first."
            )


def check_width(name: str, n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise DataError(
            f"{name} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Leave out those that the model does not need."
        )


def flattened(table: pa.Table) -> pa.Table:
    """The table with a column `a.b` for each field of a struct."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table
