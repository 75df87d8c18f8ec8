"""Two workers with one thread each beside one process with two, and what the workers exchange.

Each worker makes its own rows, and the time is that of a round of depth 6, without binning.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import numpy as np

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.distributed.job import Job, announce
from tfx_boost.trainer.distributed.joining import joining_hosts
from tfx_boost.trainer.distributed.launch import local_workers, run_job

N_COLUMNS, BATCH_ROWS, DEPTH = 28, 125_000, 6
MODULE = "benchmarks.distributed"


class Shard(list):
    def __init__(self, cluster: Cluster, n_rows: int) -> None:
        rank, size, n_batches = cluster.rank, cluster.size, n_rows // BATCH_ROWS
        own = range(n_batches * rank // size, n_batches * (rank + 1) // size)
        super().__init__(map(make_batch, own))
        self.first_row = own.start * BATCH_ROWS


def make_batch(seed: int) -> Batch:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((BATCH_ROWS, N_COLUMNS), np.float32)
    margin = X @ np.linspace(-0.4, 0.4, N_COLUMNS) + X[:, 0] * X[:, 1]
    return Batch(X, (rng.logistic(size=BATCH_ROWS) < margin).astype(float))


def make_job(n_rows: int, n_trees: int, n_threads: int) -> Job:
    return Job(
        open_shard=f"{MODULE}:Shard",
        arguments={"n_rows": n_rows},
        features=[Feature(f"x{index}") for index in range(N_COLUMNS)],
        task=Task("logistic"),
        settings=TrainerSettings(n_trees=n_trees, max_depth=DEPTH, n_threads=n_threads),
    )


def seconds_per_round(run) -> float:
    times = []
    run(on_round=lambda *_: times.append(time.perf_counter()))
    return float(np.mean(np.diff(times)))


def on_local_workers(job: Job) -> tuple[float, list[int]]:
    """Also the size in bytes of each sum in the rounds after the first."""
    sizes, rounds = [], []
    with local_workers(2) as cluster:

        def reduce(values):
            sizes.append((len(rounds), values.nbytes))
            return cluster.reduce(values)

        announce(cluster, job)
        job.run(
            replace(cluster, reduce=reduce), None, lambda *_: rounds.append(time.perf_counter())
        )
    return float(np.mean(np.diff(rounds))), [size for done, size in sizes if 0 < done < len(rounds)]


def on_two_hosts(job: Job) -> float:
    addresses = []
    for _ in range(2):
        with socket.create_server(("127.0.0.1", 0)) as server:
            addresses.append(f"127.0.0.1:{server.getsockname()[1]}")
    leader, helper = (
        json.dumps({"cluster": {"worker": addresses}, "task": {"index": index}}) for index in (0, 1)
    )
    with tempfile.TemporaryDirectory() as output:
        command = [sys.executable, "-m", MODULE, "--help-the-leader", output]
        with subprocess.Popen(command, env={**os.environ, "TF_CONFIG": helper}):
            os.environ["TF_CONFIG"] = leader
            with joining_hosts(output):
                return seconds_per_round(lambda on_round: run_job(job, on_round=on_round))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--trees", type=int, default=25)
    parser.add_argument("--help-the-leader", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.help_the_leader:
        with joining_hosts(arguments.help_the_leader):
            return

    threaded, job = (make_job(arguments.rows, arguments.trees, n) for n in (2, 1))
    alone = seconds_per_round(lambda on_round: threaded.run(ALONE, on_round=on_round))
    local, sizes = on_local_workers(job)
    print("| Set-up | Milliseconds a round | Speed |\n|---|---|---|")
    for name, seconds in (
        ("One process, two threads", alone),
        ("Two local workers", local),
        ("Two hosts, over TLS on loopback", on_two_hosts(job)),
    ):
        print(f"| {name} | {1000 * seconds:.0f} | {alone / seconds:.0%} |")
    n_sums, megabytes = np.array([len(sizes), sum(sizes) / 1e6]) / (arguments.trees - 1)
    print(
        f"\nEach worker takes part in {n_sums:.0f} sums a round, of {megabytes:.2f} MB in all: "
        f"{megabytes / DEPTH:.2f} MB a layer on average, {max(sizes) / 1e6:.2f} MB for the widest. "
        f"With any number of hosts, none sends more than {3 * megabytes:.1f} MB a round."
    )


if __name__ == "__main__":
    main()
