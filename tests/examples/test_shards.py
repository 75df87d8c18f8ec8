import numpy as np
import pyarrow as pa
import pytest

from tests.support.shards import stored
from tfx_boost.examples import parts, shards
from tfx_boost.examples.sampling import sample_rows

TABLE = pa.table({"place": np.arange(50_000), "other": np.zeros(50_000, np.float32)})


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(shards, "batch_rows", lambda _: 100)


def places(tables):
    return pa.concat_tables(tables)["place"].to_numpy()


@pytest.mark.parametrize("part_rows", [333, 50_000])
def test_shards_and_samples_do_not_depend_on_the_files(tmp_path, part_rows):
    rows = stored(TABLE, tmp_path, part_rows=part_rows)
    assert [len(shard.rows) for shard in rows.shards()[:2]] == [793, 794]
    assert (places(it for shard in rows.shards() for it in shard.read()) == range(50_000)).all()
    for size in (1, 500, 60_000):
        assert rows.sample(["place"], size).equals(sample_rows([TABLE.select(["place"])], size))


def test_windows_cover_a_long_table_and_read_little_of_it(tmp_path, monkeypatch):
    rows, opened = stored(TABLE, tmp_path, part_rows=100), []
    monkeypatch.setattr(
        shards, "read_plain", lambda *given: opened.append(1) or parts.read_plain(*given)
    )
    found = places(rows.windows())
    assert len(opened) < 100 < len(rows.groups) / 4
    assert len(set(found)) == len(found) == 64 * 25
    assert np.diff([0, *found, 50_000]).max() < 2 * 50_000 / 64
    assert len(places(rows.windows(fewest=9000))) >= 9000
    assert len(places(rows.windows(fewest=50_000))) == 50_000
