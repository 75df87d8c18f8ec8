"""What only other rows, or another file, can tell."""

import pyarrow as pa
import pytest

from tests.support.reading import read, read_fetched, write
from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.config.retraining import RetrainingSettings
from tfx_boost.errors import DataError
from tfx_boost.examples.arrivals import describe_files
from tfx_boost.examples.fetching import fetched
from tfx_boost.examples.spans import select_files
from tfx_boost.examples.writing import write_examples
from tfx_boost.readers.delimited import DelimitedSource
from tfx_boost.storage.atomic import write_whole
from tfx_boost.storage.location import locate

RANKED = b"2 1:0.5\n0 2:1.5\n1 1:1 2:2\n"


def test_a_json_key_may_be_a_list_in_some_rows(tmp_path):
    rows = '{"day": 1, "tags": "a", "y": 0}\n{"day": [2], "tags": ["a", "b"], "y": 1}\n'
    path = write(tmp_path, rows, "t.jsonl")
    assert read(path)[0] == {"day": [1, 2], "y": [0, 1]}
    with pytest.raises(DataError, match="column 'tags' holds list"):
        read(path, wanted=["tags"])


def items(first):
    return "\n".join(["item,y", f"{first},0", *(f"a{n},{n % 2}" for n in range(400)), "Total,1\n"])


def test_total_is_a_category_if_an_earlier_batch_has_it(tmp_path, monkeypatch):
    whole = DelimitedSource._arrow_tables

    def in_batches(source):
        table = pa.concat_tables(whole(source))
        return (table[start : start + 100] for start in range(0, len(table), 100))

    monkeypatch.setattr(DelimitedSource, "_arrow_tables", in_batches)
    assert read(write(tmp_path, items("Total")))[0]["item"].count("Total") == 2
    with pytest.raises(DataError, match="line 403: the last row, 'Total', looks like totals"):
        read(write(tmp_path, items("Shell")))


def test_total_is_a_category_if_an_earlier_shard_has_it(tmp_path, monkeypatch):
    monkeypatch.setattr("tfx_boost.readers.dividing.SHARD_BYTES", 1000)

    def examples(first):
        data = DataSettings(path=str(write(tmp_path, items(first))))
        return write_examples(tmp_path / first, data, SplitSettings(), label="y")

    assert sum(examples("Total").rows.values()) == 402
    with pytest.raises(DataError, match="line 403: the last row, 'Total', looks like totals"):
        examples("Shell")


def test_other_query_sizes_make_other_data(tmp_path):
    data, earlier, digests = DataSettings(path=str(write(tmp_path, RANKED, "t.svm"))), [], []
    for sizes, known_rows in [("2\n1\n", 0), ("2\n1\n", 3), ("1\n2\n", 0)]:
        write(tmp_path, sizes, "t.svm.query")
        selection = select_files(data, RetrainingSettings(settle_seconds=0))
        with fetched(selection, data) as rows:
            earlier = describe_files(rows, data, earlier)
        assert earlier[0].known_rows == known_rows
        earlier[0].rows = 3
        digests.append(selection.files)
    assert digests[0] == digests[1] != digests[2]


def test_query_sizes_are_read_from_a_store(bucket):
    write_whole(locate(f"{bucket}/t.svm"), RANKED)
    write_whole(locate(f"{bucket}/t.svm.query"), b"2\n1\n")
    assert read_fetched({"path": f"{bucket}/t.svm"})[0]["qid"] == [0, 0, 1]
