"""A Delta Lake table's current rows, through the `deltalake` library."""

import contextlib
import ctypes
import json
import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from tfx_boost.errors import ConfigError, DataError, TfxBoostError
from tfx_boost.readers.snapshot import gathered, left_out_note, quoted
from tfx_boost.storage.partitions import period_of, time_keys

_SESSION = {
    # One thread keeps the order of the rows, and with it the model, the same in every run.
    "datafusion.execution.target_partitions": "1",
    # Spark's timestamps would otherwise wrap round outside 1677 to 2262.
    "datafusion.execution.parquet.coerce_int96": "us",
}


def delta_tables(
    location: str, version: int | None, window: int | None, notes: list[str]
) -> Iterator[pa.Table]:
    """With a `window`, only the rows of that many of the newest partitions."""
    with explaining(location):
        table = open_delta(location, version)
        yield from gathered(delta_rows(table, newest(table, window) if window else "true", notes))


def delta_rows(table: Any, where: str, notes: list[str]) -> pa.RecordBatchReader:
    from deltalake import QueryBuilder

    columns = ", ".join(_selected(json.loads(table.schema().to_json()), "", "", notes))
    query = QueryBuilder(_SESSION).register("delta", table)
    return imported(query.execute(f"select {columns} from delta where {where}"))


def open_delta(location: str, version: int | None = None, *, log_only: bool = False) -> Any:
    from deltalake import DeltaTable

    # As for other files, an endpoint such as MinIO's may be plain HTTP.
    is_plain = os.environ.get("AWS_ENDPOINT_URL", "").startswith("http://")
    options = {"allow_http": "true"} if is_plain and location.startswith("s3://") else None
    with explaining(location):
        return DeltaTable(location, version, options, without_files=log_only)


@contextlib.contextmanager
def explaining(location: str) -> Iterator[None]:
    try:
        yield
    except TfxBoostError:
        raise
    except Exception as error:  # The library raises plain exceptions too.
        raise DataError(f"The Delta Lake table {location} cannot be read: {error}") from None


def _selected(struct: dict[str, Any], parent: str, prefix: str, notes: list[str]) -> Iterator[str]:
    """An expression for each column, with `a.b` for each field of a struct."""
    for field in struct["fields"]:
        name, kind = prefix + field["name"], field["type"]
        value = f"get_field({parent}, {_text(field['name'])})" if parent else quoted(name)
        if isinstance(kind, dict) and kind["type"] == "struct":
            yield from _selected(kind, value, f"{name}.", notes)
        elif isinstance(kind, dict) or kind == "variant":
            notes.append(left_out_note(name, kind["type"] if isinstance(kind, dict) else kind))
        else:
            yield f"{value} as {quoted(name)}"


def newest(table: Any, window: int) -> str:
    partitions = table.partitions()
    if not partitions or not (keys := time_keys(partitions)):
        raise ConfigError(
            "`retraining.window` needs a Delta Lake table that is partitioned by a date, or by "
            "columns such as `year` and `month`. Without it, a run takes the whole table."
        )
    by_period = {period_of(partition, keys): partition for partition in partitions}
    return " or ".join(
        " and ".join(
            f"{quoted(key)} = {_text(value)}" if value else f"{quoted(key)} is null"
            for key, value in by_period[period].items()
            if key in keys
        )
        for period in sorted(by_period)[-window:]
    )


def _text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def imported(stream: Any) -> pa.RecordBatchReader:
    """`RecordBatchReader.from_stream`, which Arrow 10 lacks, as it does views of text."""
    from arro3.core import DataType, Schema

    plain = {DataType.string_view(): DataType.string(), DataType.binary_view(): DataType.binary()}
    fields = map(stream.schema.field, range(len(stream.schema)))
    schema = Schema([field.with_type(plain.get(field.type, field.type)) for field in fields])
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = stream.__arrow_c_stream__(schema.__arrow_c_schema__())
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"arrow_array_stream")
    return pa.RecordBatchReader._import_from_c(address)
