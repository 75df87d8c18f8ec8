"""Writes a stream of tables to a CSV or Parquet file, whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from upath import UPath

from tfx_boost.contract.arrays import read_ahead
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.storage.atomic import replacing

ENDINGS = (".csv", ".csv.gz", ".parquet")

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_HARMLESS = r"^\s*[+\-](\d*\.?\d+([eE][+\-]?\d+)?)?\s*$"  # A signed number, or a sign alone.


def ending_of(out: Path) -> str:
    for ending in ENDINGS:
        if out.name.lower().endswith(ending):
            return ending
    raise ConfigError(f"Cannot write {out}: its name must end in one of {', '.join(ENDINGS)}.")


def write_tables(tables: Iterable[pa.Table], out: Path) -> None:
    """An earlier file at `out` is replaced only once the last table is written."""
    with _writing(out) as partial:
        _encode(tables, partial, ending_of(out))


@dataclass(frozen=True)
class Piece:
    """Some of the output's rows, in its format but without a header."""

    path: UPath
    schema: pa.Schema


def write_piece(tables: Iterable[pa.Table], path: UPath) -> Piece | None:
    """None if there are no tables."""
    with tempfile.TemporaryDirectory() as folder:
        local = Path(folder, path.name)
        schema = _encode(tables, local, ending_of(local), has_header=False)
        path.fs.put_file(str(local), path.path)
    return None if schema is None else Piece(path, schema)


def join_pieces(pieces: Sequence[Piece], out: Path) -> None:
    """As `write_tables` would have written their tables. Text is only copied."""
    if (ending := ending_of(out)) == ".parquet":
        write_tables(read_ahead(_stored_tables(pieces)), out)
        return
    with _writing(out) as partial:
        _encode([pieces[0].schema.empty_table()], partial, ending)
        for piece in pieces:  # A gzip file may have many members.
            with piece.path.open("rb") as text, partial.open("ab") as stream:
                shutil.copyfileobj(text, stream, 1 << 24)


def _stored_tables(pieces: Iterable[Piece]) -> Iterator[pa.Table]:
    for piece in pieces:
        with piece.path.open("rb") as stream:
            file = pq.ParquetFile(stream)
            yield from map(file.read_row_group, range(file.num_row_groups))


@contextmanager
def _writing(out: Path) -> Iterator[Path]:
    try:
        with replacing(out) as partial:
            yield partial
    except OSError as error:
        raise DataError(f"Cannot write {out}: {error.strerror or error}") from error


def _encode(
    tables: Iterable[pa.Table], target: Path, ending: str, has_header: bool = True
) -> pa.Schema | None:
    """Returns the tables' schema."""
    schema = writer = None
    with ExitStack() as stack:
        compression = "gzip" if ending == ".csv.gz" else None
        sink = stack.enter_context(pa.output_stream(target, compression))
        options = pyarrow.csv.WriteOptions(include_header=has_header)
        for table in tables:
            schema = table.schema
            if ending == ".parquet":
                writer = writer or stack.enter_context(pq.ParquetWriter(sink, schema))
                writer.write_table(table)
            else:
                pyarrow.csv.write_csv(_for_spreadsheets(table), sink, options)
                options.include_header = False
    return schema


def _for_spreadsheets(table: pa.Table) -> pa.Table:
    columns = [_defuse(it) if pa.types.is_string(it.type) else it for it in table.columns]
    return pa.table(columns, names=_defuse(pa.array(table.column_names)).to_pylist())


def _defuse(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = pc.match_substring_regex(text, _FORMULA)
    if not pc.any(risky).as_py():
        return text
    risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
    return pc.if_else(risky, pc.binary_join_element_wise("'", text, ""), text)
