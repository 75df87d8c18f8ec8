"""One pipeline with `push: manual` and `notify`, from its first run to a rollback."""

import io
import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.commands import tfx_boost
from tests.support.inboxes import TOKEN, taken, webhook
from tests.support.tables import customers, run, save, write_config
from tfx_boost.config.loading import load_config
from tfx_boost.pipeline.display import plain_console, show_outcome
from tfx_boost.pipeline.local import outcome_without_running
from tfx_boost.serving.layout import complete_versions

OTHER_DECISION = ("decision={positive: 'no', min_precision: 0.9999}",)


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """By step: what it gave, the messages that it sent, and the versions after it."""
    folder = tmp_path_factory.mktemp("approval")
    config = write_config(folder, push="manual", notify=["${HOOK}"], serving="models")
    steps = SimpleNamespace(folder=folder)
    with webhook() as hook, pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOOK", hook.address)
        patch.setenv("TFX_BOOST_USER", "operator")

        def step(name, result):
            versions = complete_versions(folder / "models")
            setattr(steps, name, SimpleNamespace(gave=result, sent=taken(hook), versions=versions))

        save(customers(), folder / "data" / "1.csv")
        step("first", run(config))
        step("again", run(config))
        step("automatic", outcome_without_running(load_config(config, ["push=auto"])))
        step("promoted", tfx_boost("promote", folder / "out", 1, "--reason", "Fine, @all"))
        step("repeated", outcome_without_running(load_config(config, ["push=auto", "notify=[]"])))
        patch.setenv("HOOK", f"{hook.address}/fail")
        step("other", run(config, "push=auto", *OTHER_DECISION))
        patch.setenv("HOOK", hook.address)
        step("rolled_back", tfx_boost("rollback", folder / "out", 1, "--reason", "Too\nstrict"))
        save(customers(plans=("Lovelace", "Hopper")), folder / "data" / "2.csv")
        step("broken", run(config))
        step("history", tfx_boost("history", folder / "out"))
        step("entries", json.loads(tfx_boost("history", config, "--json").stdout))
    return steps


def shown(outcome):
    show_outcome(outcome, plain_console(text := io.StringIO()))
    return text.getvalue()


def test_a_blessed_model_is_staged_and_told_once(story):
    outcome, (message,) = story.first.gave, story.first.sent
    assert (outcome.status, outcome.exit_code, outcome.staged) == ("staged", 0, 1)
    assert story.first.versions == []
    assert Path(outcome.model, "saved_model.pb").exists()
    assert "<h1>Staged" in Path(outcome.report).read_text("utf-8")
    assert "staged as entry 1" in message["title"]
    assert outcome.report in message["message"]


def test_the_same_data_waits_for_the_promotion_unless_pushes_are_automatic_again(story):
    assert (story.again.gave.status, story.again.gave.staged) == ("no_new_data", 1)
    assert story.again.sent == []
    assert story.automatic.gave is None


def test_a_promotion_counts_as_the_push_of_that_data(story):
    assert (story.promoted.gave.returncode, story.promoted.versions) == (0, [1])
    (message,) = story.promoted.sent
    assert "By: operator on" in message["message"]
    assert "Reason: Fine, \N{FULLWIDTH COMMERCIAL AT}all" in message["message"]
    assert story.repeated.gave.metrics == story.first.gave.metrics


def test_a_failed_delivery_is_only_a_note(story):
    assert (story.other.gave.status, story.other.versions) == ("pushed", [1, 2])
    assert "No message was sent to ${HOOK}" in shown(story.other.gave)


def test_the_terminal_has_intervals_and_a_target_that_was_not_assured(story):
    outcome = story.other.gave
    text, (low, high) = shown(outcome), outcome.intervals["auc"]
    assert low < outcome.metrics["auc"] < high
    for words in (f"{low:.4f} to {high:.4f}", "95% intervals", "1 is ideal"):
        assert words in text
    assert text.count("No threshold assured the min_precision of 0.9999") == 1


def test_a_rollback_and_the_history_say_that_the_positive_class_changes(story):
    back = "The positive class changes from 'no'"
    assert back in story.rolled_back.gave.stdout
    assert ["rolled back" in message["title"] for message in story.rolled_back.sent] == [True]
    history = story.history.gave.stdout
    assert history.count(back) == history.count("The positive class changes from 'yes'") == 1
    assert ": Too\n       strict" in history


def test_every_record_says_who_acted(story):
    entries = story.entries.gave
    statuses = ["staged", "promoted", "pushed", "rolled_back", "invalid_data"]
    assert [entry["status"] for entry in entries] == statuses
    assert {entry["actor"]["user"] for entry in entries} == {"operator"}


def test_a_refusal_is_told_without_the_values_that_the_terminal_shows(story):
    (message,) = story.broken.sent
    assert "Lovelace" in story.broken.gave.reason
    assert "unseen categories in column 'plan'" in message["message"]
    assert "Lovelace" not in str(message)


def test_no_file_holds_the_address(story):
    files = [path for path in story.folder.rglob("*") if path.is_file()]
    assert story.folder / "out" / "metadata.db" in files
    assert not [path for path in files if TOKEN.encode() in path.read_bytes()]
