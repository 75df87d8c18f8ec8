import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from tests.trainer.samples import assert_same_model
from tests.trainer.shards import SETTINGS, killer, make_job
from tests.trainer.test_link import linked, on_each
from tfx_boost.errors import ConfigError
from tfx_boost.model.storage import load_ensemble, save_ensemble
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.trainer.distributed import job as job_module
from tfx_boost.trainer.distributed.joining import follow, joining_hosts
from tfx_boost.trainer.distributed.launch import Hosts, leading, run_job
from tfx_boost.trainer.distributed.watch import Ending


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def run_two_hosts(*arguments):
    """Each host's exit code, output and errors."""
    cluster = {"chief": [free_address()], "worker": [free_address()]}
    hosts = [
        subprocess.Popen(
            [sys.executable, "-m", "tests.trainer.shards", *map(str, arguments)],
            env={
                **os.environ,
                "TF_CONFIG": json.dumps({"cluster": cluster, "task": {"type": role}}),
            },
            cwd=Path(__file__).parents[2],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        for role in cluster
    ]
    try:
        streams = [host.communicate(timeout=180) for host in hosts]
    finally:
        for host in hosts:
            host.kill()
    return [(host.returncode, *said) for host, said in zip(hosts, streams, strict=True)]


def test_four_local_workers_give_the_model_of_one(tmp_path):
    one, four = (run_job(make_job(tmp_path, workers=n, **SETTINGS[2])) for n in (1, 4))
    assert len({path.read_text() for path in tmp_path.glob("pid-*")}) == 4
    assert_same_model(four.ensemble, one.ensemble)


def test_a_killed_local_worker_fails_the_run_and_a_restart_resumes(tmp_path):
    expected = run_job(make_job(tmp_path, **SETTINGS[0]))
    job, rounds = make_job(tmp_path, workers=2, **SETTINGS[0]), []
    with pytest.raises(WorkerError, match="worker 1 ended with code -9"):
        run_job(job, on_round=killer(tmp_path, 1, at_round=4))
    resumed = run_job(job, on_round=lambda done, _: rounds.append(done))
    assert rounds[0] in (4, 5)
    assert_same_model(resumed.ensemble, expected.ensemble)


def test_hosts_fail_together_and_resume_to_the_model_of_one(tmp_path):
    (code, _, errors), (helper_code, _, _) = run_two_hosts(tmp_path, 1)
    assert (code, helper_code) == (1, -9)
    assert "host 1 is gone. Run again to resume" in errors

    (code, rounds, errors), (helper_code, _, helper_errors) = run_two_hosts(tmp_path)
    assert (code, helper_code) == (0, 0), errors + helper_errors
    assert rounds.split()[0] in ("4", "5")
    for index, settings in enumerate(SETTINGS):
        expected = run_job(make_job(tmp_path, **settings)).ensemble
        assert_same_model(load_ensemble(tmp_path / f"model-{index}"), expected)


def test_a_host_without_the_first_ones_disk_is_sent_the_model_to_continue(tmp_path):
    job, base = make_job(tmp_path, n_trees=2, early_stopping=False), tmp_path / "base"
    save_ensemble(run_job(job).ensemble, base)
    job = job.model_copy(update={"base": base, "checkpoints": None})
    expected = run_job(job)

    def work(link):
        if link.cluster.rank:
            return follow(link)
        with (
            mock.patch.object(job_module, "load_ensemble", wraps=load_ensemble) as spy,
            leading(Hosts(lambda: link.cluster, share_disk=False)),
        ):
            training = run_job(job)
        link.end(Ending(exit_code=0))
        assert len({call.args[0] for call in spy.call_args_list}) == 2
        return training

    with linked(tmp_path / "hosts", 2) as links:
        training, exit_code = on_each(links, work)
    assert exit_code == 0
    assert_same_model(training.ensemble, expected.ensemble)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("{worker", "not valid"),
        ('{"cluster": {"worker": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}}', "'ps' tasks"),
        ('{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "task": {"index": 2}}', "lacks"),
        ('{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1"]}}', "HOST:PORT"),
    ],
)
def test_a_wrong_tf_config_is_named(monkeypatch, tmp_path, config, message):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(ConfigError, match=message), joining_hosts(str(tmp_path)):
        pass
