"""Messages, as real HTTP and SMTP servers get them."""

import errno
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.inboxes import TOKEN, mail_server, taken, webhook
from tests.support.tables import write_config
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.evaluation.results import Check
from tfx_boost.pipeline.lost_runs import tell_if_lost
from tfx_boost.registry import announcements, delivery
from tfx_boost.registry.failures import recording_errors
from tfx_boost.registry.notification import as_plain_text, check_addresses, notify
from tfx_boost.registry.record import Record


@pytest.fixture(scope="module")
def hook():
    with webhook() as server:
        yield server


@pytest.fixture
def telling(tmp_path, monkeypatch):
    def config(**addresses):
        for name, address in addresses.items():
            monkeypatch.setenv(name, address)
        return load_config(write_config(tmp_path, notify=[f"${{{it}}}" for it in addresses]))

    return config


def test_users_text_reaches_a_webhook_and_a_mailbox_as_text(hook, telling):
    with mail_server() as mail:
        config = telling(HOOK=hook.address, MAIL=mail.address)
        body = "größe <!channel> @everyone [x](y) <script> \x1b[0m"
        assert notify(config, "churn:\nBcc: x", body) == []
    (posted,), (mailed,) = taken(hook), taken(mail)
    assert posted["title"] == mailed["subject"] == "churn: Bcc: x"
    assert not re.search(r"[<>@\[\]\x1b]", posted["message"])
    page = mailed.get_body(["html"]).get_content()
    assert "größe" in page
    assert "<script" not in page


@given(st.text())
def test_no_text_keeps_what_makes_a_tag_a_mention_or_a_link(text):
    assert not set(as_plain_text(f"<@{text}>[*]").encode()) & set(b"<>@[]*\x1b\r")


def test_each_failure_is_a_note_without_the_address(hook, telling, capfd):
    addresses = {"FAILS": f"{hook.address}/fail", "WRONG": f"nothing://{TOKEN}", "UNSET": ""}
    config = telling(**addresses, WORKS=hook.address)
    assert [re.search(r"\{(\w+)", it)[1] for it in check_addresses(config)] == ["WRONG", "UNSET"]
    assert taken(hook) == []
    notes = notify(config, "subject", "body")
    assert [re.search(r"\{(\w+)", note)[1] for note in notes] == list(addresses)
    assert len(taken(hook)) == 1
    assert TOKEN not in "".join([*notes, *capfd.readouterr()])


def test_a_delivery_that_hangs_is_given_up(hook, telling, monkeypatch):
    monkeypatch.setattr(delivery, "SECONDS", 2)
    (note,) = notify(telling(HANGS=f"{hook.address}/hang?rto=600"), "subject", "body")
    assert "no answer within 2 seconds" in note


@pytest.mark.parametrize(
    "written",
    [f"slack://{TOKEN}", f'["slack://{TOKEN}"]', f"[{{url: {TOKEN}}}]", f"[json://{TOKEN}/${{X}}]"],
)
def test_an_address_in_the_config_is_refused_and_not_quoted(tmp_path, written):
    path = write_config(tmp_path)
    with pytest.raises(ConfigError) as typed:
        load_config(path, [f"notify={written}"])
    path.write_text(f"{path.read_text()}notify: {written}\n")
    with pytest.raises(ConfigError) as stored:
        load_config(path)
    assert TOKEN not in f"{typed.value}{stored.value}"


def test_an_address_may_not_go_into_the_compiled_pipeline(tmp_path):
    with pytest.raises(ConfigError, match=r"kubeflow\.secrets"):
        load_config(write_config(tmp_path, notify="${URL}", kubeflow={"env": {"URL": TOKEN}}))


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (DataError("Line 3 has Ada Lovelace."), "The data is absent or malformed"),
        (KeyError("Ada Lovelace"), "KeyError"),
        (OSError(errno.ENOSPC, "Ada Lovelace"), "No space left"),
    ],
)
def test_an_error_is_told_by_its_kind_alone(hook, telling, error, words):
    with pytest.raises(type(error)), recording_errors(telling(HOOK=hook.address)):
        raise error
    (posted,) = taken(hook)
    assert words in posted["message"]
    assert "entry 1" in posted["message"]
    assert "Ada" not in str(posted)


@given(st.text(max_size=8), st.text(max_size=8))
def test_a_verdict_names_columns_and_no_values(tmp_path_factory, before, after):
    value = f"{before}Lovelace{after}"
    message = f"auc is 0.5 on the 40 rows where name is {value}."
    check = Check(status="failed", message=message, metric="auc", slice_key={"name": value})
    reason = f"The model's input 'age' has a label such as {value!r}, {value!r}. {message}"
    config = load_config(write_config(tmp_path_factory.getbasetemp(), notify="${URL}"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(announcements, "notify", lambda _, *message: message)
        record = Record(status="not_blessed", reason=reason)
        _, body = announcements.announce(
            config.project, record, checks=[check], columns=["age", "name"]
        )
    assert body.splitlines()[0] == (
        "The model's input 'age' has a label such as '...', '...'. "
        "The gate on auc failed in a slice of 'name'."
    )


def test_a_schedule_tells_only_of_runs_that_could_not(hook, telling, tmp_path):
    known, path = telling(HOOK=hook.address), tmp_path / "churn.yaml"
    for code in (0, 1, 3, -9):
        tell_if_lost(code, path, [], known)
    path.write_text("label: [")
    tell_if_lost(1, path, [], known)
    killed, unread = taken(hook)
    assert "signal 9" in killed["message"]
    assert "cannot be loaded" in unread["message"]
