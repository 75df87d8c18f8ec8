"""Files in, columns out."""

import pyarrow as pa

from tfx_boost.config.data import DataSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.contract.arrays import conform
from tfx_boost.examples.fetching import fetched
from tfx_boost.examples.spans import select_files
from tfx_boost.readers.reader import open_table
from tfx_boost.storage.files import list_files


def write(folder, content, name="table.csv"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path, stored=None, wanted=None, label=None, **settings):
    settings = DataSettings(path=str(path), **settings)
    reader = open_table(list_files(str(path)), settings, stored, wanted, label=label)
    values = {}
    for table in reader:
        for name, column in table.to_pydict().items():
            values.setdefault(name, []).extend(column)
    return values, reader.types


def read_column(folder, texts, **settings):
    lines = ["x|other"] + [f"{text}|1" for text in texts]
    values, types = read(write(folder, "\n".join(lines)), separator="|", **settings)
    return values["x"], types["x"]


def read_fetched(data, **retraining):
    """The rows of any origin, and the reader."""
    data = DataSettings(**data)
    with fetched(
        select_files(data, RetrainingSettings(settle_seconds=0, **retraining)), data
    ) as it:
        reader = open_table(it.files, data)
        tables = list(reader)
    return pa.concat_tables(conform(table, reader.types) for table in tables).to_pydict(), reader
