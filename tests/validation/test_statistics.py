import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0.statistics_pb2 import CommonStatistics, FeatureNameStatistics

from benchmarks import BEAM_ARGS
from tests.support.gate import Gate, month, with_april
from tfx_boost.validation.columns import by_column
from tfx_boost.validation.schema import read_schema
from tfx_boost.validation.statistics import read_statistics
from tfx_boost.validation.summaries import CategorySummary, NumberSummary


def test_beam_workers_give_the_same_statistics_schema_and_verdict(tmp_path, spring):
    april = month(4).assign(delay=lambda f: f.delay * 60)
    beam_args = [*BEAM_ARGS, "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
    ours, beam = (with_april(tmp_path, spring, april, beam_args=args) for args in ([], beam_args))
    assert beam.stops == ours.stops == {("delay", "unit_change")}
    schemas = [read_schema(gate.schema) for gate in (ours, beam)]
    for part in ("feature", "string_domain"):
        first, second = ({item.name: item for item in getattr(s, part)} for s in schemas)
        assert first == second
    expected, found = (by_column(read_statistics(gate.statistics)) for gate in (ours, beam))
    assert found["plane"].counts == expected["plane"].counts
    assert found["celsius"].quantiles == pytest.approx(expected["celsius"].quantiles, abs=1.5)


def test_statistics_of_more_rows_than_the_sample_match_numpy(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": np.sort(rng.normal(size=60_000)), "y": 1})
    frame["code"] = [f"c{code}" for code in rng.integers(0, 20_000, len(frame))]
    gate = Gate(tmp_path, {f"{n}.csv": frame[n::3] for n in range(3)})
    train, found = gate.frame("train"), by_column(read_statistics(gate.statistics))
    assert found["code"].counts == train.code.value_counts().to_dict()
    ranks = np.searchsorted(np.sort(train.x), found["x"].quantiles) / len(train)
    assert ranks == pytest.approx(np.linspace(0, 1, 101), abs=0.02)


def test_summaries_of_many_batches_match_numpy():
    rng = np.random.default_rng(0)
    numbers, codes = NumberSummary(rng), CategorySummary()
    values = np.sort(rng.normal(1e4, 1, 400_000)).astype(np.float32)
    texts = np.where(rng.random(len(values)) < 0.3, "common", np.arange(len(values)).astype(str))
    for rows in [*np.split(np.arange(len(values)), 8), []]:
        numbers.add(pa.array(np.append(values[rows], np.float32("inf"))))
        codes.add(pa.array(texts[rows], pa.string()))
    feature, common = FeatureNameStatistics(), CommonStatistics(num_non_missing=len(values))
    numbers.describe(feature, common)
    found, exact = feature.num_stats, values.astype(float)
    expected = (exact.mean(), exact.std(), exact.min(), np.inf)
    assert (found.mean, found.std_dev, found.min, found.max) == pytest.approx(expected)
    codes.describe(feature, common)
    assert feature.string_stats.unique == pytest.approx(len(set(texts)), rel=0.03)
    assert feature.string_stats.top_values[0].frequency == (texts == "common").sum()
