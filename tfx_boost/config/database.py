"""A database's address, which may name environment variables and never holds a password."""

import re
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo

from tfx_boost.config.section import anchor

QUERY = "data.query"
"""What messages and records call a query's rows."""
SQLITE = "sqlite:///"
POSTGRESQL = re.compile(r"postgres(ql)?(\+\w+)?://")
VARIABLE = re.compile(r"\$\{(\w+)\}")

_PASSWORD = re.compile(r"://[^:@/]*:(.+)@|[?&](?:ssl)?password=([^&]+)", re.DOTALL | re.IGNORECASE)


def origin_of(text: str, query: str | None) -> dict[str, str]:
    """The settings of `data` that a command's table and query stand for."""
    if query:
        return {"database": text, "query": query}
    is_database = POSTGRESQL.match(text) or VARIABLE.fullmatch(text) or text.startswith("sqlite:")
    return {"database" if is_database else "path": text}


def passwords(address: str) -> list[str]:
    return [before or after for before, after in _PASSWORD.findall(address)]


def secret_variables(address: str) -> set[str]:
    """The environment variables that may hold this address's password."""
    found = map(VARIABLE.fullmatch, [address, *passwords(address)])
    return {"PGPASSWORD", *(match[1] for match in found if match)}


def _check_address(address: str, info: ValidationInfo) -> str:
    # No message may quote the address, which is wrong and so may hold a password anywhere.
    if not all(map(VARIABLE.fullmatch, passwords(address))):
        raise ValueError(
            "the address holds a password, which would be stored with every model. Take it out "
            "and set PGPASSWORD, or write ${NAME} for another environment variable"
        )
    if POSTGRESQL.match(address) or VARIABLE.fullmatch(address):
        return address
    if address.startswith(SQLITE) or not re.search("[:=@]", address):
        file = address.removeprefix(SQLITE)
        return SQLITE + (file if VARIABLE.match(file) else anchor(file, info, written=address))
    raise ValueError(
        "only postgresql://user@host/name and sqlite:///file can be read. Export a table of "
        "another database as Parquet"
    )


Database = Annotated[str, AfterValidator(_check_address)]
