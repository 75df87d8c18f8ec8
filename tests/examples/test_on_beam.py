"""ExampleGen and the statistics on Beam's multi-process runner."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.beam import TWO_PROCESSES, die_once
from tests.support.sharding import Outcome, tiny_shards
from tests.support.tables import REPOSITORY
from tfx_boost.examples import sides, typed_table
from tfx_boost.examples.batches import ShardReader
from tfx_boost.validation import statistics

CENSUS = REPOSITORY / "data" / "census.csv"


@dataclass(frozen=True)
class DyingReader(ShardReader):
    def run(self, shard, state):
        outcome = super().run(shard, state)
        if shard[0].section.is_last:
            die_once(Path(str(self.folder)).parents[2] / "died reading")
        return outcome


class DyingSplitter(sides._Splitter):
    def _sides(self, shard, survey):
        yield from super()._sides(shard, survey)
        die_once(Path(str(self.root)).parent / "died writing")


@pytest.mark.usefixtures("warm")
def test_all_files_are_the_same_though_workers_are_killed(tmp_path, monkeypatch):
    def files(beam_args):
        with tiny_shards(1 << 20, 10_000):
            outcome = Outcome(tmp_path, {"path": str(CENSUS)}, None, beam_args, "income")
        statistics.write_statistics(outcome.uri, outcome.uri / "statistics", beam_args)
        return outcome.files

    monkeypatch.setattr(statistics, "SHARD_BATCHES", 0.1)
    expected = files([])
    monkeypatch.setattr(typed_table, "ShardReader", DyingReader)
    monkeypatch.setattr(sides, "_Splitter", DyingSplitter)
    assert files(TWO_PROCESSES) == expected
    assert len(list(tmp_path.glob("died *"))) == 2
    assert "Split-train/part-00002.parquet" in expected
