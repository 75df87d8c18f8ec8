"""A runner may start the Pusher again, as Kubeflow does after **Retry** or a lost pod."""

from unittest import mock

import pytest

from tests.support.inboxes import taken, webhook
from tests.support.tables import customers, run, save, write_config
from tfx_boost.components import conclusion, pusher


def test_a_pusher_that_runs_again_sends_its_message_once(tmp_path, monkeypatch):
    save(customers(), tmp_path / "data" / "1.csv")
    config, messages = write_config(tmp_path, notify=["${HOOK}"]), []

    def three_attempts(*arguments):
        """The first ends between the entry and the message."""
        killed = mock.patch.object(conclusion, "announce", side_effect=KeyboardInterrupt)
        with killed, pytest.raises(KeyboardInterrupt):
            conclusion.conclude(*arguments)
        for _ in range(2):
            outcome = conclusion.conclude(*arguments)
            messages.append([message["title"] for message in taken(hook)])
        return outcome

    with webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        monkeypatch.setattr(pusher, "conclude", three_attempts)
        assert run(config).status == "pushed"
    assert messages == [["churn: pushed as version 1"], []]
    assert not (tmp_path / "out/registry/outbox").exists()
