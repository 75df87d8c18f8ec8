"""Rows that a run keeps decoded are those of the files."""

import pyarrow as pa
import pytest

from tfx_boost.examples import decoded, parts
from tfx_boost.examples.decoded import DECODED

TABLE = pa.table(
    {
        "a.b": pa.array([1.5, None, 3.0, 4.0] * 300, pa.float32()),
        "text": ["x", "é", None, ""] * 300,
        "count": range(1200),
    }
)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """Three row groups of 400 rows."""
    monkeypatch.setattr(parts, "batch_rows", lambda _: 400)
    writer = parts.PartWriter(tmp_path, "train")
    for start in range(0, len(TABLE), 400):
        writer.write(0, TABLE.slice(start, 400))
    writer.close()
    return parts.list_parts(tmp_path, "train")[0]


def read(path, columns=None, groups=None):
    return pa.concat_tables(parts.read_plain(path, columns, groups))


def test_rows_that_were_read_whole_need_their_file_no_more_until_the_run_ends(path):
    with DECODED.keeping():
        assert read(path) == TABLE
        path.unlink()
        assert read(path, ["count", "a.b"], [1, 2]) == TABLE.select(["count", "a.b"])[400:]
    with pytest.raises(FileNotFoundError):
        read(path, groups=[1])


def test_kept_groups_mix_with_others_and_some_columns_never_stand_for_all(path):
    with DECODED.keeping():
        read(path, ["text"], [0])
        read(path, groups=[1])
        assert read(path, ["text"]) == TABLE.select(["text"])
        assert read(path) == TABLE


def test_nothing_stays_of_a_table_that_is_too_large(path, monkeypatch):
    monkeypatch.setattr(decoded, "MOST_BYTES", TABLE.nbytes // 2)
    with DECODED.keeping():
        assert read(path) == TABLE
        assert [DECODED.get(str(path), group) for group in range(3)] == [None] * 3
