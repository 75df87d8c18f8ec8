"""A schedule tells a check from a run."""

from tests.support.inboxes import taken, webhook
from tests.support.tables import write_config
from tfx_boost.config.loading import load_config
from tfx_boost.pipeline.lost_runs import tell_if_lost


def test_a_killed_check_is_announced_as_a_check(tmp_path, monkeypatch):
    with webhook() as hook:
        monkeypatch.setenv("HOOK", hook.address)
        path = write_config(tmp_path, notify=["${HOOK}"])
        tell_if_lost(-9, path, [], load_config(path), noun="check")
    (posted,) = taken(hook)
    assert posted["title"].endswith("the check failed")
    assert "signal 9, as when memory runs out" in posted["message"]
