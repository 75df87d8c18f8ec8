"""Whole runs on a Delta table, a partitioned folder, a database and a workbook."""

import io
import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from deltalake import DeltaTable

from tests.support.commands import tfx_boost
from tests.support.delta import write_delta
from tests.support.tables import customers, run, save, undated, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.kubeflow.compiler import compile_pipeline
from tfx_boost.pipeline.local import outcome_without_running
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.scoring import score_file
from tfx_boost.serving.served_model import ServedModel


def lineage(config):
    return open_registry(load_config(config).project).state().serving.lineage


def in_cents(table):
    return table.assign(**{"monthly spend (€)": 100 * table["monthly spend (€)"]})


def test_a_delta_table_through_its_life(tmp_path):
    table, config = tmp_path / "data", write_config(tmp_path)
    write_delta(table, customers(seed=9), partition_by=["plan"])
    write_delta(table, customers(), "overwrite", partition_by=["plan"])
    first = run(config)
    assert (first.status, sum(first.rows.values())) == ("pushed", 1500)
    assert "plan" in ServedModel.load(first.model).card.inputs
    assert lineage(config)["delta"][str(table)]["version"] == 1
    assert outcome_without_running(load_config(config)).status == "no_new_data"

    write_delta(table, customers(150, seed=1))
    assert run(config).status == "pushed"
    assert DeltaTable(table).optimize.compact()["numFilesRemoved"] == 6
    assert run(config).status == "no_new_data"

    write_delta(table, in_cents(customers(100, seed=2)))
    DeltaTable(table).optimize.compact()
    refused = run(config)
    assert (refused.status, "the new rows of data" in refused.reason) == ("invalid_data", True)
    summary = score_file(first.model, table, tmp_path / "scores.csv", keep=["plan"])
    assert summary.rows == 1750


def test_updates_stop_a_run_only_if_no_choice_of_rows_explains_them(tmp_path):
    rows = undated(3000).assign(customer_id=np.arange(3000))
    spend, config = "monthly spend (€)", write_config(tmp_path)

    def run_on(table):
        write_delta(tmp_path / "data", table, "overwrite")
        return run(config)

    assert run_on(rows).status == "pushed"
    for is_chosen in (rows[spend].isna() | (rows[spend] < 5), rows.churn == "yes"):
        rows = rows.assign(age=rows.age + is_chosen)
        outcome = run_on(rows)
        assert outcome.status == "pushed", outcome.reason
    is_backfilled = rows.index < 400
    for wrong in (100 * rows[spend], np.nan):
        refused = run_on(rows.assign(**{spend: rows[spend].mask(is_backfilled, wrong)}))
        assert (refused.status, "the updated rows" in refused.reason) == ("invalid_data", True)
    assert (
        "400 copies of other rows"
        in run_on(pd.concat([rows, rows[:400]], ignore_index=True)).reason
    )


def test_partitions_that_arrive_together_are_one_span(tmp_path):
    config = write_config(tmp_path, retraining={"settle_seconds": 0})
    for seed in range(2):
        undated(seed=seed).to_parquet(tmp_path / "data", partition_cols=["plan"], index=False)
        outcome = run(config)
        assert outcome.status == "pushed"
    assert "plan" in ServedModel.load(outcome.model).card.inputs
    assert score_file(outcome.model, tmp_path / "data/plan=pro", tmp_path / "out.csv").rows > 900


def insert(database, rows):
    with database.cursor() as cursor:
        text = io.StringIO(rows.to_csv(index=False))
        cursor.copy_expert("copy customers from stdin csv header", text)


@pytest.mark.usefixtures("warm")
def test_a_query_through_its_life_and_its_password_nowhere(tmp_path, database, monkeypatch):
    database.execute(
        'create table customers (age int, "monthly spend (€)" numeric(8, 2), plan text, '
        "joined date, churn text)"
    )
    insert(database, customers())
    monkeypatch.setenv("SECRET", database.password)
    monkeypatch.delenv("PGPASSWORD")
    address = database.address.replace("@", ":${SECRET}@")
    query = "select * from customers order by random()"
    config = write_config(tmp_path, data={"database": address, "query": query})

    first = run(config)
    assert first.status == "pushed"
    assert run(config).status == "no_new_data"
    save(customers(), tmp_path / "twin" / "data" / "all.csv")
    assert run(write_config(tmp_path / "twin")).rows == first.rows
    insert(database, in_cents(customers(100, seed=2)))
    refused = run(config)
    assert (refused.status, "new rows of data.query" in refused.reason) == ("invalid_data", True)
    database.execute("drop table customers")
    failed = tfx_boost("run", config, "--json")
    assert 'relation "customers" does not exist' in json.loads(failed.stdout)["reason"]

    places = ["output=s3://bucket/out", "kubeflow.image=image"]
    compile_pipeline(load_config(config, places), tmp_path / "pipeline.yaml")
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in written if b"Pa55" in path.read_bytes()]


@pytest.fixture(scope="module")
def from_csv(tmp_path_factory):
    rows, folder = customers(400), tmp_path_factory.mktemp("csv")
    save(rows, folder / "data" / "all.csv")
    return rows, ServedModel.load(run(write_config(folder)).model).predict(rows)["prediction"]


@pytest.mark.parametrize("kind", ["sqlite", "xlsx"])
def test_init_run_and_predict_give_what_they_give_from_csv(tmp_path, kind, from_csv):
    rows, expected = from_csv
    if kind == "sqlite":
        table = ["shop.db", "--query", "select * from customers"]
        with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
            rows.to_sql("customers", connection, index=False)
    else:
        table = ["shop.xlsx"]
        rows.to_excel(tmp_path / "shop.xlsx", index=False)
    quick = ["--set", "trainer={n_trees: 20, max_depth: 3, learning_rate: 0.3}"]
    assert tfx_boost("init", *table, "--label", "churn", *quick, cwd=tmp_path).returncode == 0
    model = run(tmp_path / "shop.yaml").model
    assert tfx_boost("predict", model, *table, "--out", "scores.csv", cwd=tmp_path).returncode == 0
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "scores.csv")["prediction"], expected)
