"""Writes a stream of tables to a CSV or Parquet file, whole or not at all."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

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
    ending = ending_of(out)
    try:
        with replacing(out) as partial, ExitStack() as stack:
            compression = "gzip" if ending == ".csv.gz" else None
            sink = stack.enter_context(pa.output_stream(partial, compression))
            open_writer = pq.ParquetWriter if ending == ".parquet" else pyarrow.csv.CSVWriter
            writer = None
            for table in tables if ending == ".parquet" else map(_for_spreadsheets, tables):
                writer = writer or stack.enter_context(open_writer(sink, table.schema))
                writer.write_table(table)
    except OSError as error:
        raise DataError(f"Cannot write {out}: {error.strerror or error}") from error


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
