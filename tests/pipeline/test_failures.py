"""What the commands record and print when things go wrong. None of this trains a model."""

import json
import re

import pytest

from tests.support.commands import tfx_boost
from tests.support.tables import write_config
from tfx_boost.pipeline.display import plain_console, show_outcome
from tfx_boost.pipeline.work_folder import new_log
from tfx_boost.registry.outcome import Outcome

CONTROLS = "a\x1b]0;title\x07\x9b2J\r\u202eb"


def has_controls(text):
    return re.search("[\x07\x1b\x9b\r\u202e]", text)


def test_an_error_is_printed_as_json_and_recorded_without_control_characters(tmp_path):
    config = write_config(tmp_path, data={"path": CONTROLS})
    for _ in range(2):
        ran = tfx_boost("run", config, "--json")
    result = json.loads(ran.stdout)
    assert (ran.returncode, result["status"], result["model"]) == (1, "error", None)
    assert "does not exist" in result["reason"]
    history = tfx_boost("history", config).stdout
    assert re.search(r"error +2 runs in a row\n.*does not exist", history)
    assert r"a\x1b]0" in ran.stderr
    assert not has_controls(ran.stderr + history)


def test_a_config_error_is_printed_as_json(tmp_path):
    ran = tfx_boost("run", write_config(tmp_path, lable="y"), "--json")
    assert (ran.returncode, json.loads(ran.stdout)["status"]) == (1, "error")


@pytest.mark.parametrize(
    "arguments",
    [["history", "churn.yaml", CONTROLS], ["history", "churn.yaml", "--set", f"output={CONTROLS}"]],
)
def test_no_command_echoes_control_characters(tmp_path, arguments):
    write_config(tmp_path)
    ran = tfx_boost(*arguments, cwd=tmp_path)
    assert "title" in ran.stdout + ran.stderr
    assert not has_controls(ran.stdout + ran.stderr)


def test_an_outcome_shows_no_control_characters(capsys):
    texts = dict.fromkeys(("reason", "model", "report"), CONTROLS)
    rows = {"train": 1, "eval": 1}
    outcome = Outcome(status="pushed", notes=[CONTROLS], metrics={CONTROLS: 1}, rows=rows, **texts)
    show_outcome(outcome, plain_console())
    assert not has_controls(capsys.readouterr().out)


def test_only_our_own_logs_are_pruned(tmp_path):
    names = ["tfx-boost-1.log", "tfx-boost-20260102-000000.log", "tfx-boost-cron.log"]
    for name in [*names, "tfx-boost-20260101-000000.log"]:
        (tmp_path / name).touch()
    new_log(tmp_path, keep=1)
    assert sorted(path.name for path in tmp_path.iterdir()) == names
