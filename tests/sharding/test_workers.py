import functools
import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.support.beam import TWO_PROCESSES, die_once
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.sharding import workers
from tfx_boost.sharding.workers import Workers, check_options


def square(marker, shard):
    if shard == 3:
        die_once(marker)
    if shard in (6, 8):
        raise DataError(f"Shard {shard} is bad.")
    return shard * shard, os.getpid()


def always_die(shard):
    os.kill(os.getpid(), signal.SIGKILL)


def test_results_and_the_first_error_come_in_order_though_a_worker_is_killed(tmp_path):
    shared = tmp_path / "shared"
    function = functools.partial(square, tmp_path / "died")
    results = Workers(TWO_PROCESSES, str(shared)).map(function, range(10))
    squares, processes = zip(*(next(results) for _ in range(6)), strict=True)
    with pytest.raises(DataError, match=r"^Shard 6 is bad\.$") as caught:
        next(results)
    assert squares == (0, 1, 4, 9, 16, 25)
    assert caught.value.__cause__ is None
    assert os.getpid() not in processes
    assert (tmp_path / "died").exists()
    assert not list(shared.iterdir())


@pytest.mark.usefixtures("warm")
def test_a_shard_that_kills_every_worker_ends_the_run(monkeypatch):
    monkeypatch.setattr(workers, "_ATTEMPTS", 1)
    with pytest.raises(WorkerError, match="lost a worker"):
        list(Workers(TWO_PROCESSES).map(always_die, [0]))


def listening_addresses(shard):
    driver = psutil.Process(os.getpgrp())
    return {it.laddr.ip for it in driver.net_connections() if it.status == psutil.CONN_LISTEN}


@pytest.mark.usefixtures("warm")
def test_the_local_runner_listens_only_on_loopback():
    (addresses,) = Workers(TWO_PROCESSES).map(listening_addresses, [0])
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


@pytest.mark.usefixtures("warm")
def test_an_unknown_runner_is_named():
    with pytest.raises(WorkerError, match=r"Check `beam_args`.*Flunk"):
        list(Workers(["--runner=Flunk"]).map(abs, [0]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--direct_num_workers", "2", "--runer=DataflowRunner"], "--runer. Did you mean 'runner'"),
        (["direct_num_workers=2"], "'direct_num_workers=2' is no option"),
        (["--direct_num_workers=two"], "--direct_num_workers: invalid int value: 'two'"),
    ],
)
@pytest.mark.usefixtures("warm")
def test_a_mistyped_option_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        check_options(options)


def test_without_beam_args_beam_is_not_imported():
    program = (
        "import sys; from tfx_boost.sharding.workers import IN_PROCESS;"
        "assert list(IN_PROCESS.map(abs, [-1, 2])) == [1, 2] and 'apache_beam' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
