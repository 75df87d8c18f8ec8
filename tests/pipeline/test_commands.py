"""The installed commands, each in a process of its own."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.support.commands import command, environment, tfx_boost
from tests.support.tables import REPOSITORY, save, undated, write_config
from tests.support.warm import warm_starts

CENSUS = REPOSITORY / "pipeline" / "census.yaml"
REFUSE_NETWORK = """
import os, sys
def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        os._exit(99)
sys.addaudithook(refuse)
from tfx_boost.cli import main
main()
"""


@pytest.fixture(scope="module")
def census(tmp_path_factory):
    output = tmp_path_factory.mktemp("census")
    arguments = ("run", CENSUS, "--output", output, "--json")
    return output, command(sys.executable, "-c", REFUSE_NETWORK, *arguments, NO_GCE_CHECK="false")


def test_census_goes_from_csv_to_a_pushed_model_offline_and_quietly(census):
    output, ran = census
    assert ran.returncode == 0, ran.stderr
    result = json.loads(ran.stdout)
    assert " ".join(result) == (
        "status reason model rows metrics intervals confidence positive threshold seconds report "
        "staged"
    )
    assert (result["positive"], result["threshold"]) == (">50K", 0.5)
    assert (result["status"], result["model"]) == ("pushed", str(output / "serving" / "1"))
    assert result["metrics"]["auc"] > 0.92
    assert "100 trees" in ran.stderr
    assert len(ran.stderr.splitlines()) < 35


def test_a_second_run_finds_nothing_new_without_importing_tensorflow(census):
    arguments = ("run", CENSUS, "--output", census[0], "--json")
    ran = tfx_boost(*arguments, PYTHONPROFILEIMPORTTIME="1")
    assert (ran.returncode, json.loads(ran.stdout)["status"]) == (0, "no_new_data")
    assert not {"tensorflow", "numpy"} & set(ran.stderr.split())


def test_predict_scores_each_row_in_order_and_explains_it(census, tmp_path):
    rows = pd.read_csv(REPOSITORY / "data" / "census.csv", nrows=2000)
    save(rows.drop(columns="income").iloc[:, ::-1], tmp_path / "rows.csv")
    serving = census[0] / "serving"
    options = ("--out", "out.csv", "--explain", "--reasons", "2")
    ran = tfx_boost("predict", serving, "rows.csv", *options, cwd=tmp_path)
    assert (ran.returncode, ran.stderr) == (0, "")
    scored = pd.read_csv(tmp_path / "out.csv")
    assert set(scored.prediction) == {"<=50K", ">50K"}
    rich = scored["probability_>50K"]
    assert roc_auc_score(rows.income == ">50K", rich) > 0.92
    margins = scored.filter(like="shap_").sum(axis=1)
    np.testing.assert_allclose(1 / (1 + np.exp(-margins)), rich, atol=1e-5)
    sizes = scored.filter(like="shap_").drop(columns="shap_base").abs()
    assert list("shap_" + scored.reason_1) == list(sizes.idxmax(axis=1))
    assert set(scored.model_version) == {1}


def test_history_rollback_and_accept_answer_for_the_census_run(census):
    where = (CENSUS, "--set", f"output={census[0]}")
    assert "1 (serving)" in tfx_boost("history", *where).stdout
    assert "already being served" in tfx_boost("rollback", *where, 1).stderr
    (entry,) = json.loads(tfx_boost("history", *where, "--json").stdout)
    assert (entry["status"], entry["version"], entry["serving"]) == ("pushed", 1, True)


def test_a_terminal_that_lacks_a_letter_fails_no_command(census, tmp_path):
    (output := tmp_path / "größe").symlink_to(census[0])
    arguments = ("run", CENSUS, "--output", output)
    shown, printed = (tfx_boost(*arguments, *f, PYTHONIOENCODING="ascii") for f in ([], ["--json"]))
    assert (shown.returncode, printed.returncode) == (0, 0)
    assert json.loads(printed.stdout)["model"] == str(output / "serving" / "1")


def test_init_writes_a_pipeline_for_the_real_tfx_cli(tmp_path):
    save(undated(), tmp_path / "my customers.csv")
    assert tfx_boost("init", "my customers.csv", "--label", "churn", cwd=tmp_path).returncode == 0
    assert (
        "already exists"
        in tfx_boost("init", "my customers.csv", "--label", "x", cwd=tmp_path).stderr
    )
    runner, serving = tmp_path / "my-customers_runner.py", tmp_path / "runs/my-customers/serving"

    def tfx(*arguments):
        ran = command("tfx", *arguments, "--engine", "local", LOCAL_HOME=str(tmp_path / "tfx"))
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    with warm_starts():
        tfx("pipeline", "create", "--pipeline_path", runner)
    assert not serving.exists()
    assert "Pushed." in tfx("run", "create", "--pipeline_name", "my-customers")
    assert (serving / "1" / "saved_model.pb").exists()


@pytest.mark.usefixtures("warm")
def test_two_runs_at_once_push_one_version_after_a_third_was_killed(tmp_path):
    save(undated(), tmp_path / "rows.csv")
    arguments = ["tfx-boost", "run", "--data", "rows.csv", "--label", "churn", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

    def start():
        return subprocess.Popen(arguments, cwd=tmp_path, env=environment(), **pipes)

    with start() as killed:
        assert any(line.startswith("Transform") for line in killed.stderr)
        killed.kill()
    results = [json.loads(process.communicate()[0]) for process in [start(), start()]]
    assert sorted(result["status"] for result in results) == ["no_new_data", "pushed"]
    assert (
        "1 (serving)" in tfx_boost("history", tmp_path / "runs/rows-churn/last-command.yaml").stdout
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["run"], 2, "give a CONFIG"),
        (["run", "absent.yaml"], 1, "Cannot read the config absent.yaml"),
        (["run", "churn.yaml", "--set", "trainer.n_tree=5"], 1, "Did you mean 'n_trees'?"),
        (["run", "--data", "absent.csv", "--label", "y"], 1, "absent.csv does not exist"),
        (["run", "--data", "empty.csv", "--label", "y"], 1, "empty.csv"),
        (["predict", ".", "empty.csv", "--out", "x.csv"], 1, "holds no model"),
        (["predict", ".", "empty.csv", "--out", "ftp://x/y.csv"], 1, "neither a path nor"),
        (["kubeflow", "compile", "churn.yaml", "--out", "x.yaml"], 1, "`kubeflow.image`"),
    ],
)
def test_bad_input_gets_one_message_and_no_traceback(tmp_path, arguments, code, message):
    write_config(tmp_path)
    (tmp_path / "empty.csv").touch()
    ran = tfx_boost(*arguments, cwd=tmp_path)
    assert (ran.returncode, ran.stdout) == (code, "")
    assert message in ran.stderr.splitlines()[-1]
    assert "Traceback" not in ran.stderr
