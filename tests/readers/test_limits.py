import gzip
import json
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfx_boost.config.data import DataSettings
from tfx_boost.config.validation import ValidationSettings
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.readers import source
from tfx_boost.readers.formats import open_sources


def tables(path):
    return list(open_sources([path], DataSettings(path="."), [])[0].tables())


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def nested_parquet(depth):
    """Arrow cannot write one this deep. `depth + 1` must take three bytes as a varint."""
    size = depth + 1
    count = bytes([size & 127 | 128, size >> 7 & 127 | 128, size >> 14])
    group, leaf = b"\x35\x00\x18\x01a\x15\x02\x00", b"\x15\x02\x25\x00\x18\x01a\x00"
    footer = b"\x15\x02\x19\xfc" + count + group * depth + leaf + b"\x16\x00\x19\x0c\x00"
    return b"PAR1" + footer + struct.pack("<I", len(footer)) + b"PAR1"


PLAIN = lines([{"a": None}] * 300)
BEYOND = {
    "deep.jsonl": (b'{"a":' * 100_000 + b"1" + b"}" * 100_000, "line 1: .* 32 levels"),
    "late.jsonl": (PLAIN + b'{"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}", "line 301: .* 32"),
    "split.jsonl": (PLAIN + b'{"a":\n' * 60_000, "line 301: .* not a JSON object"),
    "keys.jsonl": (lines({"m": {f"k{n}": 1}} for n in range(30_000)), "20,000 different keys"),
    "listed.jsonl": (lines([{"m": [{f"k{n}": 1} for n in range(30_000)]}]), "20,000 different"),
    "long.jsonl": (lines([{"k" * 2000: 1}]), "1,000 characters"),
    "deep.parquet": (nested_parquet(50_000), "32 levels"),
    "wide.svm": (b"1 2000000000:1\n", "limit is 20,000"),
    "wider.svm": (b"1 99999999999999:1\n", "limit is 20,000"),
    "huge.tfrecord": (struct.pack("<Q", 1 << 40) + b"0" * 20, "limit is 64 MB"),
}


@pytest.mark.parametrize("name", BEYOND)
def test_a_file_beyond_a_limit_is_refused(tmp_path, name):
    content, message = BEYOND[name]
    (tmp_path / name).write_bytes(content)
    with pytest.raises(DataError, match=message):
        tables(tmp_path / name)


@pytest.mark.parametrize(
    "late", [{"a": 1}, {"a": 1.5}, {"a": "NA"}, {"a": 1, "b": {"c": "[{" * 40}}]
)
def test_json_keeps_every_row_whatever_comes_after_its_first_lines(tmp_path, late):
    joined = b'{"a": 1}{"a": 1}\n'
    (tmp_path / "t.jsonl").write_bytes(joined + lines([{"a": 1}] * 300 + [late]))
    (table,) = tables(tmp_path / "t.jsonl")
    assert len(table) == 303
    assert table.to_pylist()[-1] == pa.Table.from_pylist([late]).flatten().to_pylist()[0]


def test_the_fields_of_parquet_structs_count_as_columns(tmp_path, monkeypatch):
    fields = [pa.array([1], kind) for kind in (pa.int8(), pa.timestamp("ms", "UTC"), pa.uint32())]
    struct = pa.StructArray.from_arrays(fields, ["a", "b", "c"])
    pq.write_table(pa.table({"text": ["x"], "s": struct, "list": [[1]]}), tmp_path / "t.parquet")
    monkeypatch.setattr("tfx_boost.readers.parquet_footer.MAX_COLUMNS", 5)
    assert tables(tmp_path / "t.parquet")[0].num_columns == 5
    monkeypatch.setattr("tfx_boost.readers.parquet_footer.MAX_COLUMNS", 4)
    with pytest.raises(DataError, match="limit of 4 columns"):
        tables(tmp_path / "t.parquet")


def test_a_long_text_that_parquet_stores_once_makes_batches_short(tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_boost.readers.parquet.BATCH_BYTES", 100_000)
    pq.write_table(pa.table({"text": ["x" * 1000] * 1000}), tmp_path / "t.parquet")
    assert max(map(len, tables(tmp_path / "t.parquet"))) <= 100


def test_examples_with_ever_new_names_are_refused_before_they_are_decoded(tmp_path):
    import tensorflow as tf

    with tf.io.TFRecordWriter(str(tmp_path / "t.tfrecord")) as writer:
        for row in range(11_000):
            example = tf.train.Example()
            for name in "ab":
                example.features.feature[f"{name}{row}"].int64_list.value.append(1)
            writer.write(example.SerializeToString())
    with pytest.raises(DataError, match="limit is 20,000"):
        tables(tmp_path / "t.tfrecord")


def test_a_compressed_bomb_is_refused_and_a_small_repetitive_file_is_not(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "_SAMPLED_BYTES", 8 << 10)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,1\n" * 100_000))
    assert sum(map(len, tables(tmp_path / "t.csv.gz"))) == 100_000
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,1\n" * 4_000_000))
    with pytest.raises(DataError, match="500 times its size"):
        tables(tmp_path / "t.csv.gz")


@pytest.mark.parametrize("depth", [0, 40, 5000])
def test_a_schema_too_large_or_too_deep_is_refused(tmp_path, depth):
    from tfx_boost.validation.schema import write_schema

    text = "feature { struct_domain {" * depth + "}}" * depth if depth else "#" * (33 << 20)
    (tmp_path / "schema.pbtxt").write_text(text)
    settings = ValidationSettings(schema_path=str(tmp_path / "schema.pbtxt"))
    with pytest.raises(ConfigError, match="limit of 32 levels" if depth else "limit of 32 MB"):
        write_schema(tmp_path, tmp_path, settings)
