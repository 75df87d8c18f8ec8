"""The Trainer on several workers, each of which reads its own rows of the Examples."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.support.commands import tfx_boost
from tests.support.tables import QUICK, run, save, undated, write_config
from tests.support.warm import warm_starts
from tests.trainer.samples import assert_same_model
from tests.trainer.test_distributed import free_address
from tfx_boost.serving.served_model import ServedModel


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """A config, and the model that one process makes of it."""
    folder = tmp_path_factory.mktemp("workers")
    save(undated(), folder / "data" / "1.csv")
    config = write_config(folder, trainer=QUICK | {"early_stopping": True, "row_subsample": 0.7})
    return config, ServedModel.load(run(config).model).ensemble


def test_local_workers_push_the_same_model(alone, tmp_path):
    config, expected = alone
    outcome = run(config, "trainer.workers=2", f"output={tmp_path}")
    assert_same_model(ServedModel.load(outcome.model).ensemble, expected)


def run_on_two_hosts(config, output, *flags, exit_code=0, **variables):
    cluster = {"worker": [free_address(), free_address()]}

    def host(index):
        place = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
        line = "run", config, "--json", "--output", output, *flags
        return tfx_boost(*line, TF_CONFIG=place, **variables)

    with ThreadPoolExecutor(2) as pool:
        leader, helper = pool.map(host, range(2))
    assert leader.returncode == helper.returncode == exit_code, leader.stderr + helper.stderr
    return json.loads(leader.stdout)


@pytest.mark.usefixtures("warm")
def test_hosts_may_share_only_a_bucket(alone, s3, bucket, tmp_path):
    config, expected = alone
    run_on_two_hosts(config, bucket, "--set", "trainer.checkpoint_seconds=0", HOME=str(tmp_path))
    s3.get(f"{bucket}/serving/1", str(tmp_path / "model"), recursive=True)
    assert_same_model(ServedModel.load(tmp_path / "model").ensemble, expected)
    assert not [name for name in s3.find(bucket) if ".scratch" in name or ".hosts" in name]


def test_hosts_run_the_same_command_and_all_end_even_if_nothing_is_trained(alone, tmp_path):
    config, expected = alone
    run_on_both = partial(run_on_two_hosts, config, tmp_path)
    assert_same_model(ServedModel.load(run_on_both()["model"]).ensemble, expected)
    assert run_on_both()["status"] == "no_new_data"
    stump = ["--set", "trainer.n_trees=1", "--set", "trainer.max_depth=1"]
    with warm_starts():
        assert run_on_both(*stump, exit_code=3)["status"] == "not_blessed"
