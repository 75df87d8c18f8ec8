"""A job for worker processes. Run as a module, it is one host of a TF_CONFIG cluster."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

from tests.trainer.samples import LOGISTIC, MIXED, mixed_rows
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.storage import save_ensemble
from tfx_boost.trainer.distributed.job import Job
from tfx_boost.trainer.distributed.launch import run_job

N_ROWS = 6000
SETTINGS = [
    {"n_trees": 8, "early_stopping": True},
    {"n_trees": 3, "max_leaves": 6},
    {"n_trees": 3, "growth": "layer", "batch_size": 1000, "n_batches_per_layer": 3},
]


class Shard(list):
    """Uneven, and empty for the third worker. Each worker leaves its process id in `folder`."""

    def __init__(self, cluster, folder):
        rank, size = cluster.rank, cluster.size
        bounds = [*[0, 700, 2500, 2500][:size], N_ROWS]
        rows = np.arange(bounds[rank], bounds[rank + 1])
        super().__init__([mixed_rows(N_ROWS, LOGISTIC).take(rows)] if len(rows) else [])
        self.first_row = bounds[rank]
        Path(folder, f"pid-{rank}").write_text(str(os.getpid()))


def make_job(folder, **settings):
    return Job(
        open_shard="tests.trainer.shards.Shard",
        arguments={"folder": str(folder)},
        features=MIXED,
        task=LOGISTIC,
        settings=TrainerSettings(checkpoint_seconds=0, **settings),
        checkpoints=f"{folder}/checkpoints",
    )


def killer(folder, rank, at_round):
    def on_round(done, _):
        if done == at_round:
            os.kill(int(Path(folder, f"pid-{rank}").read_text()), signal.SIGKILL)

    return on_round


if __name__ == "__main__":
    # `make gpu` uses this module without the packages that hosts need.
    from tfx_boost.trainer.distributed.joining import joining_hosts

    folder, *victim = sys.argv[1:]
    with joining_hosts(folder) as role:
        for index, settings in enumerate(SETTINGS if role.leads else ()):
            on_round = killer(folder, victim[0], 4) if victim else lambda done, _: print(done)
            training = run_job(make_job(folder, **settings), on_round=on_round)
            save_ensemble(training.ensemble, Path(folder, f"model-{index}"))
