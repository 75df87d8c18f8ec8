import pyarrow as pa
import pyarrow.dataset as ds
import pytest

from tests.support.reading import read_fetched, write
from tfx_boost.config.data import DataSettings
from tfx_boost.readers.fetching import fetch_files
from tfx_boost.readers.reader import open_table

TABLE = {
    "x": [0, 1, 2, 3],
    "region": ["1", "north east", None, "São Paulo"],
    "store": [10, 2, 2, -1],
    "zip": ["10001", "02102", "94110", "10001"],
    "day": ["2024-01-02", "2024-01-02", "2023-12-31", "2024-02-01"],
}


def by_x(values):
    order = sorted(range(len(values["x"])), key=values["x"].__getitem__)
    return {name: [column[row] for row in order] for name, column in values.items()}


def partitioned(folder, kind="parquet"):
    keys = {"partitioning": list(TABLE)[1:], "partitioning_flavor": "hive"}
    ds.write_dataset(pa.table(TABLE), folder, format=kind, **keys)
    return folder


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("pattern", ["", "/*", "/**/part-*"])
def test_folders_are_columns(tmp_path, kind, pattern):
    values, reader = read_fetched({"path": f"{partitioned(tmp_path / 'run=3', kind)}{pattern}"})
    assert by_x(values) == TABLE
    assert list(reader.types.values()) == ["integer", "text", "integer", "text", "date"]


def test_folders_in_an_object_store_are_columns(tmp_path, s3, bucket):
    s3.put(str(partitioned(tmp_path / "t")), f"{bucket}/t", recursive=True)
    assert by_x(read_fetched({"path": f"{bucket}/t"})[0]) == TABLE


def test_a_folder_above_the_path_counts_if_the_model_needs_it(tmp_path):
    path = str(write(tmp_path, "x\n1\n", "run=3/Region=north/a.csv"))
    files = fetch_files([path], path, tmp_path)
    tables = open_table(files, DataSettings(path=path), {"x": "integer", "region": "text"})
    assert next(iter(tables)).to_pydict() == {"x": [1], "region": ["north"]}


def test_a_column_in_the_file_is_not_doubled(tmp_path):
    write(tmp_path, "x,day\n1,2024-01-02 10:00\n", "day=20240102/a.csv")
    assert read_fetched({"path": str(tmp_path)})[0] == {"x": [1], "day": ["2024-01-02T10:00:00"]}


def test_a_window_takes_the_newest_times_of_every_region(tmp_path):
    values, _ = read_fetched({"path": str(partitioned(tmp_path / "t"))}, window=2)
    assert sorted(values["x"]) == [0, 1, 3]
