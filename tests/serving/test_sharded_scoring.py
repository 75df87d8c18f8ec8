"""Scoring by shards gives the rows, the warnings and the errors of one stream."""

import os
import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from tests.analysis.models import make_model, make_table
from tests.support.beam import TWO_PROCESSES, die_once
from tfx_boost.errors import DataError
from tfx_boost.readers import dividing
from tfx_boost.serving.scoring import score_file
from tfx_boost.sharding.workers import Workers

TABLE = make_table(1200).drop(["y", "weight", "years"])
LINES = TABLE.to_pandas().to_csv(index=False).splitlines(keepends=True)


@dataclass(frozen=True)
class Features:
    """Unlike `make_model`'s own, it can be pickled. In another process it may kill that once."""

    marker: Path | None = None
    home: int = os.getpid()

    def __call__(self, table):
        if self.marker and os.getpid() != self.home:
            die_once(self.marker)
        return make_model().transform(table)


MODEL = replace(make_model(), transform=Features())


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(dividing, "SHARD_BYTES", 6000)


@pytest.fixture
def without_beam(monkeypatch):
    def in_a_loop(_, function, shards):
        return (pickle.loads(pickle.dumps(function(shard))) for shard in shards)

    monkeypatch.setattr(Workers, "map", in_a_loop)


def content(path):
    return pq.read_table(path) if path.suffix == ".parquet" else pa.input_stream(path).read()


def assert_same(source, folder, out, model=MODEL, shared=None, **options):
    outs = [folder / name / out for name in ("here", "sharded")]
    here = score_file(model, source, outs[0], **options)
    sharded = score_file(model, source, outs[1], beam_args=TWO_PROCESSES, shared=shared, **options)
    assert content(outs[1]) == content(outs[0])
    assert (sharded.rows, sharded.warnings) == (here.rows, here.warnings)
    assert list(outs[1].parent.iterdir()) == [outs[1]]
    return here, sharded


@pytest.mark.parametrize("out", ["out.csv", "out.csv.gz", "out.parquet"])
@pytest.mark.parametrize("keep", [[], ["query"], ["query", "city", "noise"]])
def test_files_of_several_kinds_and_sizes(tmp_path, without_beam, out, keep):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "0.csv").write_text(LINES[0])
    (folder / "1.csv").write_text("".join(LINES).replace("Pune", '"=Pu\nne"'))
    pq.write_table(TABLE, folder / "2.parquet", row_group_size=100)
    TABLE.to_pandas().to_json(folder / "3.jsonl", orient="records", lines=True)
    pyarrow.csv.write_csv(TABLE[:5], folder / "4.csv")
    here, sharded = assert_same(folder, tmp_path, out, keep=keep, reasons=1)
    assert (here.rows, here.notes) == (3605, sharded.notes)
    assert "=Pu" in here.warnings[0]


def test_blank_rows_count_except_at_the_end_wherever_the_cuts_fall(tmp_path, without_beam):
    blanks = [",,,,\n"] * 3000
    (tmp_path / "in.csv").write_text("".join([*LINES[:600], *blanks, *LINES[600:], *blanks]))
    assert assert_same(tmp_path / "in.csv", tmp_path, "out.csv")[0].rows == 4200


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([*LINES[:900], "abc,1,Lima,1,1\n", *LINES[900:]], "line 901: 'abc'"),
        (LINES[:1], "has no rows"),
        (["x,gap,city,noise\n", *["1,2,Lima,3\n"] * 3000, "3000,6000,,9000\n"], "line 3002"),
    ],
    ids=["a bad value", "no rows", "a row of totals"],
)
def test_an_error_is_the_same_and_leaves_nothing(tmp_path, without_beam, lines, message):
    (source := tmp_path / "in.csv").write_text("".join(lines))
    for beam_args in ([], TWO_PROCESSES):
        with pytest.raises(DataError, match=message):
            score_file(MODEL, source, tmp_path / "out.csv", beam_args=beam_args)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.usefixtures("warm")
def test_on_beam_from_a_bucket_though_a_worker_is_killed(tmp_path, s3, bucket):
    s3.pipe(f"{bucket}/in.csv", "".join(LINES).encode())
    model = replace(MODEL, transform=Features(tmp_path / "died"))
    assert_same(f"{bucket}/in.csv", tmp_path, "out.csv", model, bucket, explain=True)
    assert (tmp_path / "died").exists()
    assert len(s3.find(bucket)) == 1
