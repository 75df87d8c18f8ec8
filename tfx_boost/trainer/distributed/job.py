"""What the first worker tells the others to train."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from pydantic import BaseModel

from tfx_boost.config.section import import_function
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.storage import load_ensemble
from tfx_boost.model.task import Task
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.preparation.sparse_bins import Thinned
from tfx_boost.trainer.training import Training, train


class Shard(Protocol):
    """One worker's run of consecutive rows."""

    first_row: int

    def __iter__(self) -> Iterator[Batch]: ...


class Job(BaseModel):
    """Every path must name the same file on all hosts."""

    open_shard: str
    """The import path of a function `(rank, size, **arguments) -> Shard`."""
    arguments: dict[str, Any]
    features: list[Feature]
    task: Task
    settings: TrainerSettings
    classes: list[str] = []
    base: Path | None = None
    """The file of an Ensemble to continue from."""
    checkpoints: Path | None = None
    """A folder that outlives the run."""

    def run(
        self, cluster: Cluster, shard: Shard | None = None, on_round: Progress | None = None
    ) -> Training:
        """Do this worker's part. `shard` is its rows, if they are open already."""
        if shard is None:
            shard = import_function(self.open_shard)(cluster.rank, cluster.size, **self.arguments)
        seconds = self.settings.checkpoint_seconds
        return train(
            Thinned(shard) if self.settings.engine == "native" else shard,
            self.features,
            self.task,
            self.settings,
            classes=self.classes,
            base=load_ensemble(self.base) if self.base else None,
            on_round=on_round,
            cluster=replace(cluster, first_row=shard.first_row),
            checkpoints=Checkpoints(self.checkpoints, seconds) if self.checkpoints else None,
        )


def announce(cluster: Cluster, job: Job | None = None) -> Job | None:
    """Give every worker the first one's `job`. None tells them that there are no more."""
    text = job.model_dump_json().encode() if job else b""
    text = cluster.concatenate(np.frombuffer(text, np.uint8)).tobytes()
    return Job.model_validate_json(text) if text else None


def serve(cluster: Cluster) -> None:
    """Do what the first worker announces, until it has no more."""
    while job := announce(cluster):
        job.run(cluster)
