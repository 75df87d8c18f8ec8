import base64
import json
import struct
from datetime import date, datetime, timezone
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from tests.support.delta import write_delta
from tests.support.reading import read_fetched, write
from tfx_boost.errors import ConfigError, DataError

BASE85 = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~"
Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def rows_of(location, **retraining):
    values, _ = read_fetched({"path": str(location)}, **retraining)
    return sorted(zip(*(values[name] for name in sorted(values)), strict=True))


def commit(table, *actions):
    log = table / "_delta_log"
    path = log / f"{len(list(log.glob('*.json'))):020}.json"
    path.write_text("\n".join(map(json.dumps, actions)))


def first_action(table, kind):
    lines = (table / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[kind] for action in map(json.loads, lines) if kind in action)


def features(*names):
    versions = {"minReaderVersion": 3, "minWriterVersion": 7}
    return {"protocol": versions | {"readerFeatures": names, "writerFeatures": names}}


@pytest.mark.parametrize("is_remote", [False, True])
def test_only_the_current_rows_are_read(tmp_path, bucket, is_remote):
    table = f"{bucket}/lake/table" if is_remote else tmp_path / "table"
    options = {"storage_options": {"allow_http": "true"}, "partition_by": ["region"]}
    write_delta(table, {"a": [1, 2], "region": ["north", "south"]}, **options)
    write_delta(table, {"a": [3, 4, 5], "region": ["north", "a b/ü", None]}, "overwrite", **options)
    DeltaTable(table, storage_options=options["storage_options"]).delete("a = 3")
    assert rows_of(table) == [(4, "a b/ü"), (5, None)]
    for part in (f"{table}/region=north", f"{table}/*/*.parquet", str(table).rpartition("/")[0]):
        with pytest.raises(DataError, match=r"table is a Delta Lake table.*exactly that folder"):
            rows_of(part)


def test_deletion_vectors_are_applied(tmp_path):
    write_delta(tmp_path, {"a": list(range(6))})
    file, deleted = first_action(tmp_path, "add"), (1, 4)
    # One Roaring bitmap of one array container, as the protocol lays it out.
    bitmap = struct.pack("<IQIIIHHI2H", 1681511377, 1, 0, 12346, 1, 0, 1, 16, *deleted)
    text = base64.b85encode(bitmap).decode().translate(str.maketrans(BASE85, Z85))
    vector = {"storageType": "i", "pathOrInlineDv": text, "sizeInBytes": 36, "cardinality": 2}
    commit(tmp_path, features("deletionVectors"))
    removal = {"path": file["path"], "dataChange": True}
    commit(tmp_path, {"remove": removal}, {"add": file | {"deletionVector": vector}})
    assert rows_of(tmp_path) == [(0,), (2,), (3,), (5,)]


def test_an_unknown_feature_is_refused_by_name(tmp_path):
    write_delta(tmp_path, {"a": [1]})
    commit(tmp_path, features("timeMachine"))
    with pytest.raises(DataError, match="timeMachine"):
        rows_of(tmp_path)


def test_values_arrive_as_they_do_from_parquet(tmp_path):
    table = pa.table(
        {
            'Odd "name".x': ["02102", None],
            "price": pa.array([Decimal("12.34"), None], pa.decimal128(10, 2)),
            "key": pa.array([Decimal(2**60 + 1), Decimal(1)], pa.decimal128(20, 0)),
            "day": [date(1, 1, 1), date(9999, 12, 31)],
            "at": [datetime(1500, 6, 1, 9, 30, tzinfo=timezone.utc), None],
            "flag": [True, False],
            "home": [{"city": "Oslo", "place": {"floor": 2}}, None],
            "tags": [["a", "b"], []],
        }
    )
    write_delta(tmp_path / "delta", table)
    pq.write_table(table, tmp_path / "t.parquet")
    values, reader = read_fetched({"path": str(tmp_path / "delta")})
    assert values == read_fetched({"path": str(tmp_path / "t.parquet")})[0]
    assert values["day"] == ["0001-01-01", "9999-12-31"]
    assert values["key"] == [2**60 + 1, 1]
    assert "'tags'" in next(iter(reader.notes))


def test_sparks_far_timestamps_do_not_wrap_round(tmp_path):
    table = pa.table({"until": [datetime(9999, 12, 31, tzinfo=timezone.utc)]})
    write_delta(tmp_path, table)
    pq.write_table(table, tmp_path / "spark.parquet", flavor="spark")
    size = (tmp_path / "spark.parquet").stat().st_size
    commit(
        tmp_path, {"add": first_action(tmp_path, "add") | {"path": "spark.parquet", "size": size}}
    )
    assert rows_of(tmp_path) == [("9999-12-31",)] * 2


def test_a_window_takes_the_newest_periods(tmp_path):
    rows = {"year": [2023, 2024, 2024, 2024], "month": [12, 2, 10, 10], "region": list("aaab")}
    write_delta(tmp_path / "dated", rows | {"x": [1, 2, 3, 4]}, partition_by=list(rows)[::-1])
    assert sorted(row[2] for row in rows_of(tmp_path / "dated", window=2)) == [2, 3, 4]
    write_delta(tmp_path / "undated", rows, partition_by=["region"])
    with pytest.raises(ConfigError, match="partitioned by a date"):
        rows_of(tmp_path / "undated", window=2)


@pytest.mark.parametrize("inside", ["", "data", "data/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "kind"),
    [("metadata/00001-a.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_table_formats_are_refused_by_name(tmp_path, marker, kind, inside):
    write(tmp_path, "{}", marker)
    (tmp_path / "data").mkdir()
    pq.write_table(pa.table({"a": [1]}), tmp_path / "data" / "0.parquet")
    with pytest.raises(DataError, match=f"is an Apache {kind} table"):
        rows_of(tmp_path / inside)
