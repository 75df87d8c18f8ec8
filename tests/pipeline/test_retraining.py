"""The whole pipeline, run after run, in this process."""

import logging
import shutil
import sqlite3

import numpy as np
import pyarrow as pa
import pytest

from tests.support.commands import tfx_boost
from tests.support.tables import customers, run, save, write_config
from tfx_boost.components import conclusion
from tfx_boost.config.loading import load_config
from tfx_boost.errors import TfxBoostError
from tfx_boost.pipeline.local import outcome_without_running
from tfx_boost.registry.decisions import accept, roll_back
from tfx_boost.registry.registry import open_registry
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.storage.run_folder import TEMPORARY

STUMP = ("trainer.n_trees=1", "trainer.max_depth=1")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    save(customers(), folder / "data" / "1.csv")
    return folder, run(write_config(folder))


@pytest.fixture
def config(first_run, tmp_path):
    """A project of its own, in which version 1 is being served."""
    for part in ("data", "out/serving", "out/registry"):
        shutil.copytree(first_run[0] / part, tmp_path / part)
    return write_config(tmp_path)


def registry_of(config):
    return open_registry(load_config(config).project)


def history(config):
    return [record.status for record in registry_of(config).newest_first()][::-1]


def test_the_first_run_pushes_and_ml_metadata_has_its_lineage(first_run):
    folder, outcome = first_run
    assert (outcome.status, outcome.model) == ("pushed", str(folder / "out/serving/1"))
    assert sum(outcome.rows.values()) == 1500
    assert outcome.metrics["auc"] > 0.85
    assert list(outcome.seconds)[:3] == ["Baseline", "ExampleGen", "StatisticsGen"]
    with sqlite3.connect(folder / "out/metadata.db") as database:
        rows = database.execute("SELECT name FROM Type WHERE id IN (SELECT type_id FROM Artifact)")
        types = {name for (name,) in rows}
    standard = {"Examples", "ExampleStatistics", "Schema", "ExampleAnomalies", "TransformGraph"}
    assert types >= standard | {"Model", "ModelEvaluation", "ModelBlessing", "PushedModel"}


def test_with_nothing_new_every_node_passes(config):
    outcome = run(config)
    assert (outcome.status, outcome.exit_code) == ("no_new_data", 0)
    assert history(config) == ["pushed"]


def test_old_artifacts_are_pruned_and_nothing_else_in_the_output_folder(config):
    artifacts = config.parent / "out" / "artifacts"
    for number in "123":
        (artifacts / "mlflow" / "models" / number).mkdir(parents=True)
    # Another pipeline's, or those of a database that is gone.
    (theirs := artifacts / "Baseline" / "baseline" / "1").mkdir(parents=True)
    log_filters = []
    for _ in range(2):
        run(config, "retraining.keep_artifacts=1")
        log_filters.append(list(logging.getLogger("absl").filters))
    assert log_filters[0] == log_filters[1]  # Nor do they pile up in a process.
    assert len(list(artifacts.glob("Baseline/baseline/*"))) == 2
    assert list(theirs.iterdir()) == []
    assert len(list(artifacts.glob("mlflow/models/*"))) == 3


def test_the_next_run_deletes_the_rows_that_a_killed_step_left(config):
    examples = config.parent / "out/artifacts/ExampleGen/examples/1"
    (left := examples / f"{TEMPORARY}0").mkdir(parents=True)
    (left / "rows.arrow").touch()
    assert run(config).status == "no_new_data"
    assert (examples.exists(), left.exists()) == (True, False)


def test_a_worse_model_is_refused_until_accepted(config):
    refused = run(config, *STUMP)
    assert (refused.status, refused.exit_code, refused.model) == ("not_blessed", 3, None)
    assert "serving model" in refused.reason
    assert run(config, *STUMP).status == "not_blessed"
    assert registry_of(config).serving.versions() == [1]
    accept(registry_of(config))
    assert run(config, *STUMP).status == "pushed"
    assert history(config) == ["pushed", "not_blessed", "not_blessed", "accepted", "pushed"]


def test_without_the_serving_folder_the_gates_hold_and_serving_resumes(config):
    serving = registry_of(config).serving
    shutil.rmtree(serving.path)
    assert outcome_without_running(load_config(config)) is None
    idle = run(config)
    assert (idle.status, idle.model) == ("no_new_data", str(serving[2]))
    assert "served again" in idle.notes[0]
    shutil.rmtree(serving.path)
    assert "worse than the serving model" in run(config, *STUMP).reason
    assert serving.versions() == [3]


def test_a_damaged_model_is_named_and_blocks_only_until_accepted(config):
    registry = registry_of(config)
    for model in (registry.serving[1], registry.folder(1) / "model"):
        (model / "assets.extra" / "card.json").write_text("{")
    (config.parent / "rows.csv").write_text("age\n1\n")
    ran = tfx_boost("predict", registry.serving[1], "rows.csv", "--out", "a.csv", cwd=config.parent)
    assert "card.json is damaged" in ran.stderr
    assert "card.json is damaged" in run(config).reason
    assert accept(registry).gates == ["damaged_baseline"]
    assert run(config).status == "pushed"


@pytest.mark.parametrize("damage", ["overwritten", "truncated", "table dropped"])
def test_a_damaged_metadata_database_is_set_aside(config, first_run, damage):
    whole, database = (
        (first_run[0] / "out/metadata.db").read_bytes(),
        config.parent / "out/metadata.db",
    )
    database.write_bytes(
        {"overwritten": b"x" * 999, "truncated": whole[:20_000]}.get(damage, whole)
    )
    if damage == "table dropped":
        sqlite3.connect(database).executescript("DROP TABLE Event")
    assert "metadata.db was damaged" in run(config).notes[0]


def test_broken_data_stops_before_training_and_accept_covers_only_that(config):
    data = config.parent / "data"
    in_months = customers(seed=1).eval("age = age * 12")
    save(in_months, data / "2.csv")
    stopped = run(config, "retraining.window=1")
    assert (stopped.status, stopped.exit_code, stopped.metrics) == ("invalid_data", 3, {})
    assert "'age'" in stopped.reason
    assert "Trainer" not in stopped.seconds

    accept(registry_of(config))
    save(in_months.assign(plan=None), data / "2.csv")
    assert "'plan'" in run(config, "retraining.window=1").reason
    save(in_months, data / "2.csv")
    assert run(config, "retraining.window=1").status == "pushed"


def test_warm_start_adds_trees_and_a_rollback_holds_the_next_push(config):
    registry = registry_of(config)
    save(
        customers(seed=1, plans=["basic", "plus", "pro"] * 4 + ["team"]),
        config.parent / "data/2.csv",
    )
    settings = ("retraining.warm_start=true", "trainer.n_trees=3", "trainer.learning_rate=0.05")
    assert run(config, *settings).status == "pushed"
    old, new = (ServedModel.load(registry.serving[version]) for version in (1, 2))
    assert new.ensemble.n_trees == old.ensemble.n_trees + 3
    rows = pa.Table.from_pandas(customers(50, seed=5).astype({"joined": str}))
    np.testing.assert_array_equal(new.features(rows), old.features(rows))

    roll_back(registry, 1)
    save(customers(seed=2), config.parent / "data/3.csv")
    assert "held since the rollback" in run(config).reason
    assert registry.serving.versions() == [1, 2, 3]


def test_a_preprocessing_fn_beside_the_config_runs_its_analyzers(tmp_path):
    save(customers(), tmp_path / "data" / "1.csv")
    (tmp_path / "churn_features.py").write_text(
        "import tensorflow_transform as tft\n"
        "def build(inputs):\n"
        "    plan = tft.compute_and_apply_vocabulary(inputs['plan'])\n"
        "    return {'age': tft.scale_to_z_score(inputs['age']), 'plan': plan}\n"
    )
    outcome = run(write_config(tmp_path, features={"preprocessing_fn": "churn_features.build"}))
    assert outcome.metrics["auc"] > 0.85
    assert list(ServedModel.load(outcome.model).card.inputs) == ["age", "plan"]


def test_a_model_is_not_pushed_over_one_that_it_was_not_compared_with(config, monkeypatch):
    serving, report_content = config.parent / "out/serving", conclusion._report_content

    def after_another_push(*arguments):
        shutil.copytree(serving / "1", serving / "2")
        return report_content(*arguments)

    monkeypatch.setattr(conclusion, "_report_content", after_another_push)
    assert "changed from 1 to 2" in run(config, "trainer.n_trees=21").reason


def test_a_serving_folder_lost_during_a_run_does_not_refuse_its_model(config, monkeypatch):
    report_content = conclusion._report_content

    def after_the_loss(*arguments):
        shutil.rmtree(config.parent / "out/serving")
        return report_content(*arguments)

    monkeypatch.setattr(conclusion, "_report_content", after_the_loss)
    run(config, "trainer.n_trees=21")
    assert history(config) == ["pushed", "restored", "pushed"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (customers().rename(columns={"churn": "Churn!"}), "churn"),
        (customers().assign(churn="no"), "'no'"),
        (customers()[:0], "no row"),
    ],
    ids=["absent label", "single class", "only a header"],
)
def test_bad_input_is_explained_and_the_serving_model_stays(config, table, message):
    save(table, config.parent / "data" / "1.csv")
    try:
        explanation = run(config).reason
    except TfxBoostError as error:
        explanation = str(error)
    assert next(registry_of(config).newest_first()).reason == explanation
    assert message in explanation
    assert registry_of(config).serving.versions() == [1]


def test_data_registry_and_serving_folder_may_be_in_s3(tmp_path, s3, bucket):
    for span in (1, 2):
        s3.put_file(
            str(save(customers(seed=span), tmp_path / "a.csv")), f"{bucket}/in/{span}/a.csv"
        )
    s3.pipe_file(f"{bucket}/in/2/_SUCCESS", b"")
    remote = {"serving": f"{bucket}/serving", "registry": f"{bucket}/registry"}
    config = write_config(tmp_path, data={"path": f"{bucket}/in/{{SPAN}}"}, **remote)
    outcome = run(config)
    assert (outcome.model, sum(outcome.rows.values())) == (f"{bucket}/serving/1", 3000)
    assert s3.exists(outcome.report)
    assert run(config).status == "no_new_data"
    s3.put_file(str(save(customers(seed=3), tmp_path / "a.csv")), f"{bucket}/in/2/a.csv")
    assert "serving model" in run(config, *STUMP).reason

    ran = tfx_boost("predict", remote["serving"], f"{bucket}/in", "--out", f"{bucket}/scores.csv")
    assert ran.returncode == 0, ran.stderr
    lines = s3.cat_file(f"{bucket}/scores.csv").splitlines()
    assert len(lines) == 1 + 3000
    assert f"with version {int(lines[-1].split(b',')[-1])}." in ran.stdout


def test_a_warm_start_that_keeps_no_tree_says_so(config):
    save(customers(seed=1), config.parent / "data" / "2.csv")
    overfit = ["trainer.learning_rate=1", "trainer.max_depth=12", "trainer.early_stopping=true"]
    outcome = run(config, "retraining.warm_start=true", *overfit)
    assert any("The warm start added no tree" in note for note in outcome.notes)
