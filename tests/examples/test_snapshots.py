"""Queries and Delta tables: which rows are new, in whatever order they come."""

import sqlite3
from collections import Counter
from contextlib import closing
from itertools import count
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.examples import row_identity
from tfx_boost.examples.info import ROW_HASHES
from tfx_boost.examples.reading import read_all, read_split
from tfx_boost.examples.writing import write_examples
from tfx_boost.readers.snapshot import Snapshot


def orders(n_rows, start=0):
    random = np.random.default_rng(start)
    columns = {f"x{n}": random.integers(0, 300 + 40 * n, n_rows) for n in range(9)}
    ids = np.arange(start, start + n_rows)
    return pd.DataFrame({"order_id": ids, "n": ids * 7.5, **columns, "y": ids % 2})


class Project:
    def __init__(self, folder):
        self.folder, self.uri, self.info, self._runs = folder, None, None, count()

    def run(self, frame, order="random()"):
        with closing(sqlite3.connect(self.folder / "shop.db")) as connection:
            frame.to_sql("orders", connection, if_exists="replace", index=False)
        query = f"select * from orders order by {order}"
        data = DataSettings(database=str(self.folder / "shop.db"), query=query)
        hashes, self.uri = self.uri and self.uri / ROW_HASHES, self.folder / str(next(self._runs))
        self.info = write_examples(
            self.uri, data, SplitSettings(), label="y", previous=self.info, previous_hashes=hashes
        )
        return self

    def held_out(self):
        return sorted(pa.concat_tables(read_split(self.uri, "eval"))["n"].to_pylist())

    def spans(self):
        return {
            span.name: sorted(
                pa.concat_tables(read_all(self.uri, None, span.parts))["n"].to_pylist()
            )
            for span in self.info.spans
        }


@pytest.mark.parametrize("kind", ["id", "no id", "days", "customers"])
@pytest.mark.parametrize("n_rows", [5000, 140_000])
def test_the_order_of_rows_changes_neither_the_split_nor_the_digest(tmp_path_factory, n_rows, kind):
    frame = orders(n_rows).drop(columns=[] if kind in ("id", "days") else ["order_id"])
    if kind == "days":
        frame["day"] = (
            pd.Timestamp(2024, 1, 1) + pd.to_timedelta(frame.index * 400 // n_rows, "D")
        ).astype(str)
    if kind == "customers":
        frame = frame.iloc[frame.index // 4].reset_index(drop=True).assign(n=frame["n"])
        frame["customer_id"] = frame.index // 4
    first, second = (
        Project(tmp_path_factory.mktemp("shop")).run(frame, order) for order in ("n", "x3, x1")
    )
    assert first.info.files[0].digest == second.info.files[0].digest
    assert first.info.recipe == second.info.recipe
    assert first.held_out() == second.held_out()


@pytest.mark.parametrize("dropped", [[], ["order_id"]])
def test_new_rows_are_a_span(tmp_path, dropped):
    old, new = orders(1000).drop(columns=dropped), orders(100, 1000).drop(columns=dropped)
    project = Project(tmp_path).run(old)
    held_out = project.held_out()
    assert project.run(pd.concat([old, new])).spans() == {"the new rows of data.query": list(new.n)}
    assert project.held_out()[: len(held_out)] == held_out


def test_updated_rows_are_a_span_and_part_of_all_known_ones(tmp_path):
    old, new = orders(1000), orders(100, 1000)
    updated = old.assign(y=np.where(old.index < 200, 1, old.y))
    spans = Project(tmp_path).run(old).run(pd.concat([updated, new])).spans()
    assert spans == {
        "the updated rows of data.query": list(old.n[:200:2]),
        "data.query": list(old.n),
        "the new rows of data.query": list(new.n),
    }


def test_without_an_id_a_table_with_many_updates_is_checked_whole(tmp_path):
    old = orders(1000).drop(columns="order_id")
    updated = old.assign(y=np.where(old.index < 200, 1, old.y))
    assert Project(tmp_path).run(old).run(updated).spans() == {"data.query": list(old.n)}


def hashed(folder, *batches):
    snapshot = Snapshot("rows", folder)
    snapshot.write(map(pa.table, batches))
    return row_identity.hash_rows(snapshot)


ROWS = st.lists(st.integers(0, 12), min_size=1, max_size=40)


@given(before=ROWS, now=ROWS)
def test_new_rows_are_the_difference_of_two_multisets(tmp_path_factory, before, now):
    folder = tmp_path_factory.mktemp("rows")
    with mock.patch.object(row_identity, "ROWS_AT_ONCE", 7):
        earlier = None
        for name, values in {"before": before, "now": now}.items():
            rows = hashed(folder / name, {"a": values})
            found = row_identity.compare_hashes(rows.values, earlier, folder / f"{name}.u64")
            earlier = folder / f"{name}.u64"
    new = Counter(np.array(now)[np.fromfile(found.new_rows, bool)].tolist())
    assert new == Counter(now) - Counter(before)
    assert found.n_known == len(now) - new.total()


def test_the_digest_sees_every_value_but_no_batch(tmp_path):
    tables = [
        [{"a": [1, 2], "b": ["x", None]}, {"a": [2.5], "b": [None]}],
        [{"b": [None, None, "x"], "a": ["2.5", "2", "1"]}],
        [{"a": [1, 2, 2.5], "b": [None, "x", None]}],
        [{"a": [1, 2, 2.5000001], "b": ["x", None, None]}],
        [{"a": [1, 2, 2.5], "c": ["x", None, None]}],
    ]
    digests = [hashed(tmp_path / str(n), *batches).digest for n, batches in enumerate(tables)]
    assert digests[0] == digests[1]
    assert len(set(digests)) == len(tables) - 1
