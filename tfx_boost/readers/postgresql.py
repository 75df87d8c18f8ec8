"""A query's rows from PostgreSQL, streamed through ADBC in a transaction that cannot write."""

import os
import re
from collections.abc import Iterator
from urllib.parse import unquote

import adbc_driver_manager as adbc
import adbc_driver_postgresql
import pyarrow as pa

from tfx_boost.config.database import POSTGRESQL, passwords
from tfx_boost.contract.arrays import whole
from tfx_boost.contract.numbers import parse_plain
from tfx_boost.errors import DataError
from tfx_boost.readers.snapshot import gathered, left_out_note

_CONNECT_SECONDS = 30
_FINITE = (
    "case when isfinite({0}) then {0} when {0} > 'epoch' then '9999-12-31 00:00+00' "
    "when {0} < 'epoch' then '0001-01-01 00:00+00' end"
)
# The driver would give money in cents, and most types that are not listed here as raw bytes.
_EXPRESSIONS = {
    **dict.fromkeys(("smallint", "integer", "bigint", "real", "double precision"), "{0}"),
    **dict.fromkeys(("date", "timestamp without time zone", "timestamp with time zone"), _FINITE),
    "boolean": "{0}",
    "money": "{0}::numeric::text",
    "interval": "extract(epoch from {0})::float8",
}
_DECIMALS = ("numeric", "money")
_NOT_PLAIN = re.compile(r"jsonb?|bytea|record|.*\[\]")


def postgresql_tables(address: str, query: str, notes: list[str]) -> Iterator[pa.Table]:
    # libpq would take a piece of such a password for the host, and quote it in its error.
    if address.count("@") > 1 or any(re.search("[/?]", word) for word in passwords(address)):
        raise DataError(
            "In data.database, write @, / and ? in a name or password as %40, %2F, %3F."
        )
    address = POSTGRESQL.sub("postgresql://", address, 1)
    if "connect_timeout" not in address and "PGCONNECT_TIMEOUT" not in os.environ:
        address += f"{'&' if '?' in address else '?'}connect_timeout={_CONNECT_SECONDS}"
    try:
        with (
            adbc_driver_postgresql.connect(address) as database,
            adbc.AdbcConnection(database) as connection,
            adbc.AdbcStatement(connection) as statement,
        ):
            for command in ("begin transaction read only", "set local client_encoding = 'UTF8'"):
                statement.set_sql_query(command)
                statement.execute_update()
            yield from _tables(statement, re.sub(r";(\s|--[^\n']*)*$", "", query), notes)
    except (adbc.Error, OSError, pa.ArrowException) as error:
        raise DataError(_explained(error, address)) from None


def _tables(statement: adbc.AdbcStatement, query: str, notes: list[str]) -> Iterator[pa.Table]:
    def run(sql: str) -> pa.RecordBatchReader:
        statement.set_sql_query(sql)
        stream, _ = statement.execute_query()
        return pa.RecordBatchReader._import_from_c(stream.address)

    names = run(f"select * from (\n{query}\n) as q limit 0").read_all().column_names
    aliases = [f"c{index}" for index in range(len(names))]
    rows = f"(\n{query}\n) as q({', '.join(aliases)})"
    # `coalesce` turns a domain into the type below it.
    asked = ", ".join(f"pg_typeof(coalesce({alias}, null))::text" for alias in aliases)
    one_row = f"(select 1) as one left join (select * from {rows} limit 0) as q on true"
    kinds = [it[0].as_py() for it in run(f"select {asked} from {one_row}").read_all().columns]

    columns = []
    for name, alias, kind in zip(names, aliases, kinds, strict=True):
        if _NOT_PLAIN.fullmatch(kind):
            notes.append(left_out_note(name, kind))
        else:
            columns.append((name, kind, _EXPRESSIONS.get(kind, "{0}::text").format(alias)))
    selected = ", ".join(expression for *_, expression in columns)
    with run(f"select {selected} from {rows}") as reader:
        for table in gathered(reader):
            yield pa.table(
                [
                    parse_plain(whole(values)) if kind in _DECIMALS else values
                    for (_, kind, _), values in zip(columns, table.columns, strict=True)
                ],
                [name for name, *_ in columns],
            )


def _explained(error: Exception, address: str) -> str:
    message = str(error)
    for password in filter(None, [*passwords(address), os.environ.get("PGPASSWORD")]):
        message = message.replace(password, "***").replace(unquote(password), "***")
    # The rest shows the SQL round the user's query.
    if said := re.findall(r"(?:ERROR|HINT): +(.*)", message):
        rule = " It must be one SELECT." if re.search("syntax|data-modifying", said[0]) else ""
        return f"data.query failed: {'. '.join(line.rstrip('.') for line in said)}.{rule}"
    message = " ".join(message.rpartition("[libpq]")[2].split())
    hint = " Set PGPASSWORD." if "no password supplied" in message else ""
    return f"data.database cannot be read: {message.rstrip('.')}.{hint}"
