"""The file beside a LibSVM file that holds each query's row count."""

import hashlib
from pathlib import Path

from tfx_boost.config.data import DataSettings
from tfx_boost.storage.atomic import read_if_there
from tfx_boost.storage.files import format_of
from tfx_boost.storage.location import locate

ENDING = ".query"


def read_query_sizes(name: str) -> bytes | None:
    """Those of the data file `name`, on this disk or in a store."""
    return read_if_there(locate(name + ENDING))


def query_sizes_digest(name: str, data: DataSettings) -> str:
    """To follow the data file's own digest. Empty if there are no sizes."""
    is_libsvm = (data.format or format_of(Path(name))) == "libsvm"
    sizes = read_query_sizes(name) if is_libsvm else None
    return "" if sizes is None else f"+{hashlib.sha256(sizes).hexdigest()}"
