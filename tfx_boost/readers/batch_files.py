"""Tables that one worker leaves for another, on a disk or in an object store."""

import uuid
from pathlib import Path

import pyarrow as pa
from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.contract.arrays import read_arrow, write_arrow
from tfx_boost.storage.location import locate


def store_batch(table: pa.Table, folder: UPath) -> str:
    """Under a name of its own, which nobody learns unless the shard's attempt ends well."""
    path = folder / f"{uuid.uuid4().hex}.arrow"
    if is_remote(str(path)):
        with path.open("wb") as stream, pa.ipc.new_file(stream, table.schema) as writer:
            writer.write_table(table)
    else:
        write_arrow(table, Path(str(path)))
    return str(path)


def load_batch(location: str) -> pa.Table:
    if is_remote(location):
        return pa.ipc.open_file(pa.py_buffer(locate(location).read_bytes())).read_all()
    return read_arrow(Path(location))
