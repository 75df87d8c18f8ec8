import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from tests.support.reading import read, read_fetched, write
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.errors import DataError
from tfx_boost.examples.reading import read_split
from tfx_boost.examples.writing import write_examples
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


def test_a_fault_among_small_files_names_its_own(tmp_path):
    for name, values in {"a": [1.5, 2.5], "b": [1.5, 2.5, 1e300], "c": [1.5]}.items():
        pq.write_table(
            pa.table({"x": values, "y": [1] * len(values)}), tmp_path / f"{name}.parquet"
        )
    with pytest.raises(DataError, match=r"b\.parquet, row 3"):
        read(tmp_path, label="y")


def test_small_parquet_files_are_split_as_csv_files_are(tmp_path):
    """Only they are joined. Their rows repeat so much that each file's copies are counted."""
    random, results = np.random.default_rng(0), []
    frames = [
        pd.DataFrame({"x": random.integers(0, 3, n), "y": random.choice(["a", "b", None], n)})
        for n in (300, 1, 200, 150, 100)
    ]
    for kind in ("csv", "parquet"):
        info, data = None, DataSettings(path=str(tmp_path / kind))
        (tmp_path / kind).mkdir()
        for n_files in (3, 5):
            for index, frame in enumerate(frames[:n_files]):
                getattr(frame, f"to_{kind}")(tmp_path / kind / f"{index}.{kind}", index=False)
            out = tmp_path / f"{kind}{n_files}"
            info = write_examples(out, data, SplitSettings(random=True), label="y", previous=info)
        spans = [(span.parts, span.rows, span.unlabelled) for span in info.spans]
        results.append((spans, pa.concat_tables(read_split(out, "eval")).to_pydict()))
    assert results[0] == results[1]
    assert len(results[0][0]) == 2


def test_a_window_takes_the_newest_times_of_every_region(tmp_path):
    values, _ = read_fetched({"path": str(partitioned(tmp_path / "t"))}, window=2)
    assert sorted(values["x"]) == [0, 1, 3]
