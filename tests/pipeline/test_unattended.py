"""Whole runs on data that would give a wrong model or a wrong refusal."""

import os

import numpy as np
import pandas as pd
import pytest

from tests.examples.test_choice import snapshots
from tests.support.tables import customers, run, save, undated, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.registry.decisions import accept
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.served_model import ServedModel


def month(number):
    """Sales that rise from month to month, and a large branch that opens in the fifth."""
    rng = np.random.default_rng(number)
    days = np.sort(rng.integers(0, 30, 300)) + 30 * number
    branch = rng.choice(
        ["north", "south", "west" if number >= 4 else "south"], 300, p=[0.4, 0.4, 0.2]
    )
    visits = rng.gamma(4, 10, 300).round()
    sales = 3 * visits + 15 * number + 60 * (branch == "west") + rng.normal(0, 10, 300)
    day = np.datetime64("2024-01-01") + days
    return pd.DataFrame({"day": day, "branch": branch, "visits": visits, "sales": sales})


@pytest.mark.parametrize("settings", [{}, {"retraining": {"warm_start": True}}])
def test_dated_rows_are_measured_on_the_latest_and_served_from_all(tmp_path, settings):
    for number in range(5):
        save(month(number), tmp_path / "data" / f"{number}.csv")
    trainer = {
        "n_trees": 60,
        "max_depth": 3,
        "learning_rate": 0.2,
        "early_stopping": bool(settings),
    }
    config = write_config(tmp_path, label="sales", trainer=trainer, **settings)
    first = run(config)
    assert first.status == "pushed"
    assert first.metrics["rmse"] > 30  # It had not seen the new level, or the new branch.
    following = month(5)
    predicted = ServedModel.load(first.model).predict(following)["prediction"]
    assert np.sqrt(np.mean((predicted - following.sales) ** 2)) < 25

    # The served trees know every row, and would win if they were the ones compared.
    assert run(config, "trainer.seed=1").status == "pushed"
    save(following, tmp_path / "data" / "5.csv")
    if not settings:
        weak = run(config, "trainer.n_trees=5")
        assert (weak.status, "worse than the serving" in weak.reason) == ("not_blessed", True)
    assert run(config, "trainer.seed=1").status == "pushed"


def test_features_that_a_schema_drops_are_not_put_down_to_the_time(tmp_path):
    schema = tmp_path / "schema.pbtxt"
    config = write_config(tmp_path, label="sales", validation={"schema_path": schema.name})
    digests = []
    for number, deprecated in [(5, "false"), (6, "false"), (7, "true")]:
        schema.write_text(f'feature {{ name: "branch" type: BYTES deprecated: {deprecated} }}')
        save(month(number), tmp_path / "data" / f"{number}.csv")
        run(config)
        newest = max(
            (tmp_path / "out/artifacts/Trainer/model").glob("[0-9]*"), key=os.path.getmtime
        )
        digests.append(ServedModel.load(newest).card.trained_with)
    assert digests[0] == digests[1] != digests[2]


def test_recalled_customers_are_no_model(tmp_path):
    save(snapshots(), tmp_path / "data" / "all.csv")
    trainer = {"n_trees": 100, "max_depth": 8}
    config = write_config(tmp_path, label="y", features={"exclude": ["customer"]}, trainer=trainer)
    outcome = run(config)
    assert outcome.status == "not_blessed"
    assert outcome.metrics["auc"] < 0.65


def test_a_leak_stops_the_run_until_it_is_accepted_and_can_be_removed_later(tmp_path):
    def add(seed):
        rows = customers(seed=seed)
        save(
            rows.assign(left=rows.joined.where(rows.churn == "yes")),
            tmp_path / "data" / f"{seed}.csv",
        )

    add(0)
    config = write_config(tmp_path)
    stopped = run(config)
    assert (stopped.status, "'left'" in stopped.reason) == ("invalid_data", True)
    accept(open_registry(load_config(config).project))
    assert run(config).metrics["auc"] == pytest.approx(1)
    add(1)
    assert run(config).status == "pushed"
    honest = run(config, "features.exclude=[left]")
    assert honest.status == "pushed"
    assert honest.metrics["auc"] < 0.95


def test_a_changed_label_stops_the_run(tmp_path):
    save(undated(), tmp_path / "data" / "1.csv")
    config = write_config(tmp_path)
    run(config)
    rows = undated(400, seed=1)
    swapped, unrecorded = (
        rows.churn.map({"yes": "no", "no": "yes"}),
        rows.churn.where(rows.index < 40, "no"),
    )
    for labels in (swapped, rows.churn.to_numpy()[::-1], unrecorded):
        save(rows.assign(churn=labels), tmp_path / "data" / "2.csv")
        outcome = run(config)
        assert outcome.status == "invalid_data"
        assert "Column 'churn' in 2.csv" in outcome.reason


def test_files_of_one_class_pass_and_a_lost_weight_is_named(tmp_path):
    save(undated().assign(w=1.5), tmp_path / "data" / "1.csv")
    config = write_config(tmp_path, weight="w")
    run(config)
    for label, rows in undated(seed=1).assign(w=1.5).groupby("churn"):
        save(rows, tmp_path / "data" / f"{label}.csv")
    assert run(config).status == "pushed"
    save(undated(seed=2), tmp_path / "data" / "2.csv")
    assert "Column 'w' in 2.csv" in run(config).reason


def test_a_leak_that_the_schema_drops_stops_nothing(tmp_path):
    save(undated().assign(copy=lambda rows: rows.churn), tmp_path / "data" / "1.csv")
    (tmp_path / "schema.pbtxt").write_text('feature { name: "copy" type: BYTES deprecated: true }')
    assert (
        run(write_config(tmp_path, validation={"schema_path": "schema.pbtxt"})).status == "pushed"
    )


def test_an_export_that_rounds_anew_is_compared_fairly(tmp_path):
    save(customers(), tmp_path / "data" / "all.csv")
    config = write_config(tmp_path, trainer={"n_trees": 60, "max_depth": 6})
    run(config)
    save(customers().round({"monthly spend (€)": 0}), tmp_path / "data" / "all.csv")
    outcome = run(config)
    assert (outcome.status, "level with" in outcome.reason) == ("pushed", True)
