"""What the first worker tells the others to do."""

import io
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Protocol

from pydantic import BaseModel, Field, TypeAdapter

from tfx_boost.config.section import import_function
from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.storage import load_ensemble
from tfx_boost.model.task import Task
from tfx_boost.storage.location import locate
from tfx_boost.trainer.boosting.checkpoints import Checkpoints
from tfx_boost.trainer.boosting.rounds import Progress
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.preparation.sparse_bins import Thinned
from tfx_boost.trainer.training import Training, train
from tfx_boost.trainer.tuning.result import Tuning


class Shard(Protocol):
    """One worker's run of consecutive rows."""

    first_row: int

    def __iter__(self) -> Iterator[Batch]: ...


@dataclass(frozen=True)
class _Checked:
    """Reading may take minutes, in which a worker would not learn that another is lost."""

    batches: Iterable[Batch]
    check: Callable[[], None]

    def __iter__(self) -> Iterator[Batch]:
        for batch in self.batches:
            self.check()
            yield batch


class _Work(BaseModel):
    open_shard: str
    """The import path of a function `(cluster, **arguments, **folders) -> Shard`."""
    arguments: dict[str, Any]
    folders: dict[str, Path] = {}
    """On the first worker's disk. Hosts that do not share it are sent a copy."""
    features: list[Feature]
    task: Task
    settings: TrainerSettings
    classes: list[str] = []

    def _open(self, cluster: Cluster, shard: Shard | None) -> tuple[Iterable[Batch], Cluster]:
        if shard is None:
            shard = import_function(self.open_shard)(cluster, **self.arguments, **self.folders)
        return _Checked(shard, cluster.check), replace(cluster, first_row=shard.first_row)


class Job(_Work):
    """The training of one model."""

    kind: Literal["training"] = "training"
    base: Path | None = None
    """The file of an Ensemble to continue from, which is sent as `folders` are."""
    checkpoints: str | None = None
    """A folder that outlives the run, on a disk or in a bucket."""

    def run(
        self, cluster: Cluster, shard: Shard | None = None, on_round: Progress | None = None
    ) -> Training:
        """Do this worker's part. `shard` is its rows, if they are open already."""
        batches, cluster = self._open(cluster, shard)
        folder, seconds = self.checkpoints, self.settings.checkpoint_seconds
        return train(
            Thinned(batches) if self.settings.engine == "native" else batches,
            self.features,
            self.task,
            self.settings,
            classes=self.classes,
            base=load_ensemble(self.base) if self.base else None,
            on_round=on_round,
            cluster=cluster,
            checkpoints=Checkpoints(locate(folder), seconds) if folder else None,
        )


class Search(_Work):
    """A Tuner's search. The first worker chooses the trials, and all train each on their rows."""

    kind: Literal["search"] = "search"
    tuner: TunerSettings
    by_time: bool = False
    journal: str | None = None

    def lead(
        self, cluster: Cluster, shard: Shard | None = None, on_trial: Progress | None = None
    ) -> Tuning:
        # Only a run that tunes should pay for importing the Gaussian process.
        from tfx_boost.trainer.tuning.search import tune

        batches, cluster = self._open(cluster, shard)
        return tune(
            batches,
            self.features,
            self.task,
            self.settings,
            self.tuner,
            classes=self.classes,
            by_time=self.by_time,
            journal=locate(self.journal) if self.journal else None,
            on_trial=on_trial,
            cluster=cluster,
        )

    def run(self, cluster: Cluster) -> None:
        """Do the part of any worker but the first."""
        from tfx_boost.trainer.tuning.cross_validation import CrossValidation

        batches, cluster = self._open(cluster, None)
        CrossValidation(
            batches,
            self.features,
            self.task,
            self.settings,
            self.tuner.folds,
            self.classes,
            self.by_time,
            cluster,
        ).follow()


_ANY_WORK: TypeAdapter[Job | Search] = TypeAdapter(
    Annotated[Job | Search, Field(discriminator="kind")]
)


def announce(cluster: Cluster, work: Job | Search, sends_files: bool = False) -> None:
    """Have the workers that `serve` do their part of `work`."""
    archive = io.BytesIO()
    if sends_files:
        with zipfile.ZipFile(archive, "w", strict_timestamps=False) as files:
            for name, root in _files_of(work).items():
                for path in (root, *root.rglob("*")):
                    files.write(path, name / path.relative_to(root))
    cluster.broadcast(work.model_dump_json().encode())
    cluster.broadcast(archive.getvalue())


def serve(cluster: Cluster) -> None:
    """Do what the first worker announces. It ends by an error, when that worker has left."""
    while True:
        work = _ANY_WORK.validate_json(cluster.broadcast())
        with tempfile.TemporaryDirectory() as scratch:
            if archive := cluster.broadcast():
                zipfile.ZipFile(io.BytesIO(archive)).extractall(scratch)
                work.folders = {name: Path(scratch, name) for name in work.folders}
                if isinstance(work, Job) and work.base:
                    work.base = Path(scratch, work.base.name)
            work.run(cluster)


def _files_of(work: Job | Search) -> dict[str, Path]:
    base = work.base if isinstance(work, Job) else None
    return work.folders | ({base.name: base} if base else {})
