"""A table so long that steps sample it, thin it and go over it by shard, made small."""

import numpy as np
import pytest

from tests.support.tables import customers, run, save, write_config
from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.components.scratch import begin_run_folder, using_run_folder
from tfx_boost.config.loading import load_config
from tfx_boost.evaluation import thinning
from tfx_boost.examples import parts, shards
from tfx_boost.serving.layout import ENSEMBLE_FILE, PLAN_FILE
from tfx_boost.storage.atomic import files_below, write_whole

SPEND = "monthly spend (€)"


@pytest.fixture
def columns_read(monkeypatch):
    """Makes 20,000 rows long, and lists the columns of each read."""
    read = []
    monkeypatch.setattr(shards, "batch_rows", lambda _: 200)
    monkeypatch.setattr(thinning, "MOST_ROWS", 3000)
    monkeypatch.setattr(thinning, "ROWS_OF_A_SLICE", 200)
    monkeypatch.setattr(
        shards, "read_plain", lambda *given: read.append(given[1]) or parts.read_plain(*given)
    )
    return read


def test_the_model_is_the_same_and_the_next_run_is_compared_with_it(tmp_path, request):
    save(customers(20_000), tmp_path / "data/1.csv")
    config = write_config(tmp_path, trainer={"n_trees": 5, "max_depth": 3, "learning_rate": 0.7})
    exact = run(config, f"output={tmp_path / 'exact'}")
    columns_read = request.getfixturevalue("columns_read")
    long = run(config)
    for name in (PLAN_FILE, ENSEMBLE_FILE):
        both = [(tmp_path / it / "serving/1" / name).read_bytes() for it in ("exact", "out")]
        assert both[0] == both[1]
    assert ["age", "plan", "joined", "churn"] in columns_read  # Transform's, without SPEND.
    assert long.metrics["accuracy"] == pytest.approx(exact.metrics["accuracy"])
    assert long.metrics["auc"] == pytest.approx(exact.metrics["auc"], abs=0.01)

    save(customers(2000, seed=1), tmp_path / "data/2.csv")
    assert "the serving model" in run(config).reason


def test_a_leak_still_stops_the_run(tmp_path, columns_read):
    table = customers(20_000)
    table["refund"] = np.where(table.churn == "yes", table[SPEND].fillna(1) + 1, 0)
    save(table, tmp_path / "data/1.csv")
    outcome = run(write_config(tmp_path))
    assert outcome.status == "invalid_data"
    assert "refund" in outcome.reason


def test_a_querys_row_hashes_travel_only_to_the_step_that_needs_them(tmp_path):
    def artifacts(*keys):
        for key in keys:
            (tmp_path / key).mkdir(exist_ok=True)
        return Artifacts({}, {key: tmp_path / key for key in keys})

    kubeflow = {"volumes": [{"claim": "shared", "mount": str(tmp_path)}]}
    with using_run_folder(artifacts(), artifacts("baseline")):
        write_whole(tmp_path / "baseline/serving/rows/0", b"before")
        config = load_config(write_config(tmp_path, kubeflow=kubeflow))
        begin_run_folder(config, tmp_path / "baseline", in_pods=True)
    assert files_below(tmp_path / "baseline") == ["run_folder.json"]
    with using_run_folder(artifacts("baseline"), artifacts("examples")):
        assert (tmp_path / "baseline/serving/rows/0").read_bytes() == b"before"
        write_whole(tmp_path / "examples/rows/0", b"now")
    assert not (tmp_path / "examples/rows").exists()
    with using_run_folder(artifacts("baseline", "examples"), artifacts("pushed_model")):
        assert (tmp_path / "examples/rows/0").read_bytes() == b"now"
    assert not files_below(tmp_path / "out")
