import pickle
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from tensorflow_metadata.proto.v0.statistics_pb2 import CommonStatistics, FeatureNameStatistics

from tests.support.gate import Gate
from tfx_boost.validation.columns import by_column
from tfx_boost.validation.statistics import read_statistics
from tfx_boost.validation.summaries import CategorySummary, NumberSummary, TableSummary


def described(summary):
    features = summary.describe().features
    return {
        it.path.step[0]: it.num_stats if it.HasField("num_stats") else it.string_stats
        for it in features
    }


@pytest.mark.parametrize("seed", range(3))
def test_merged_summaries_of_uneven_shards_match_numpy(seed):
    rng, n_rows = np.random.default_rng(seed), 300_000
    x = np.sort(rng.normal(1e4, 1, n_rows)).astype(np.float32)
    codes, is_late = rng.integers(0, 500, n_rows), np.arange(n_rows) > 200_000
    ids = pa.array(np.arange(n_rows)).cast(pa.string())
    table = pa.table({"x": x, "late": pa.array(x, mask=~is_late), "code": codes, "id": ids})
    merged, edges = (
        TableSummary(),
        sorted([0, 0, 9, 130_000, *rng.integers(130_000, 160_000, 2), n_rows]),
    )
    for index, (start, stop) in enumerate(pairwise(edges)):
        summary = TableSummary(["code"], index)
        summary.add(table[start:stop])
        merged.merge(pickle.loads(pickle.dumps(summary)))
    found = described(merged)
    for name, values in (("x", x.astype(float)), ("late", x[is_late].astype(float))):
        it = found[name]
        expected = values.mean(), values.std(), values.min(), values.max(), n_rows - len(values)
        assert (it.mean, it.std_dev, it.min, it.max, it.common_stats.num_missing) == pytest.approx(
            expected
        )
        ranks = values.searchsorted([bucket.low_value for bucket in it.histograms[1].buckets])
        assert ranks / len(values) == pytest.approx(np.arange(100) / 100, abs=0.02)
    counts = {int(it.label): it.sample_count for it in found["code"].rank_histogram.buckets}
    assert counts == dict(enumerate(np.bincount(codes)))
    assert found["id"].unique == pytest.approx(n_rows, rel=0.03)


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
