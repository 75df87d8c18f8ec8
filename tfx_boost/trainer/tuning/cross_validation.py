"""Scores settings on folds of rows that are prepared once.

On several workers, the first tells the others of each call that it makes, and they make it too.
"""

import contextlib
import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np
from pydantic import BaseModel

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.errors import DeviceError, DeviceMemoryError, describe
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.runtime.threads import run_tasks, thread_count
from tfx_boost.trainer.automatic import choose_settings, is_automatic
from tfx_boost.trainer.blending import as_blend, models_of
from tfx_boost.trainer.boosting.devices import releasing_memory
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.curve import Curve, rounds_to_keep
from tfx_boost.trainer.engines.fitting import fit_with_engine
from tfx_boost.trainer.engines.job import EngineJob
from tfx_boost.trainer.preparation.data import prepare
from tfx_boost.trainer.preparation.rows import join_batches
from tfx_boost.trainer.resolved_settings import resolve_for
from tfx_boost.trainer.training import validate
from tfx_boost.trainer.tuning.folds import Fold, make_folds

_Method = Literal["as_trained", "filled", "score"]
_ROLL_CALL = 1021
"""The length of the sum by which workers learn that all of them have failed a trial."""


class _Call(BaseModel):
    method: _Method
    settings: TrainerSettings


def spoils_only_its_trial(error: Exception) -> bool:
    """Going on without a GPU's or a host's trial would end with another model than elsewhere."""
    is_of_the_machine = isinstance(error, DeviceError | WorkerError)
    return isinstance(error, ValueError | ArithmeticError | MemoryError) and not is_of_the_machine


class CrossValidation:
    def __init__(
        self,
        batches: Iterable[Batch],
        features: Sequence[Feature],
        task: Task,
        settings: TrainerSettings,
        n_folds: int,
        classes: Sequence[str] = (),
        by_time: bool = False,
        cluster: Cluster = ALONE,
    ) -> None:
        self._batches, self._by_time, self._cluster = batches, by_time, cluster
        data = prepare(batches, features, task, settings, classes=classes, cluster=cluster)
        self._data = data
        self._folds = make_folds(
            data.targets,
            data.rows.position,
            n_folds,
            stratified=task.is_classifier,
            by_time=by_time,
        )
        # Workers must make their sums in one order.
        self._most_at_once = len(self._folds) if cluster.size == 1 else 1
        self._weights = [data.targets.total(fold.held_out) for fold in self._folds]
        self.metric, self.weight_unit = data.objective.over(data.targets).name, data.weight_unit
        self.digest = self._digest()
        """Changes if the rows do, or how the workers share them."""

    def follow(self) -> None:
        """Make the first worker's calls, until it dismisses the others."""
        while message := self._cluster.broadcast():
            call = _Call.model_validate_json(message)
            try:
                getattr(self, call.method)(call.settings)
            except Exception as error:
                if call.method != "score" or not spoils_only_its_trial(error):
                    raise

    def dismiss(self) -> None:
        self._cluster.broadcast()

    def as_trained(self, settings: TrainerSettings) -> TrainerSettings:
        """`settings` with any values that the Trainer would find by a search of its own."""
        self._tell("as_trained", settings)
        if settings.engine == "native" and is_automatic(settings):
            return choose_settings(self._data, settings, None)[0]
        return settings

    def filled(self, settings: TrainerSettings) -> TrainerSettings:
        """`settings` with the values that `score` takes for the blanks."""
        self._tell("filled", settings)
        return as_blend(models_of(self._data, settings))

    def score(self, settings: TrainerSettings) -> tuple[float, list[float], int]:
        """The held-out loss, each fold's, and the number of rounds at which they were reached."""
        self._tell("score", settings)
        try:
            return self._score(settings)
        except Exception as error:
            if spoils_only_its_trial(error):
                self._require_that_all_failed(error)
            raise

    def _tell(self, method: _Method, settings: TrainerSettings) -> None:
        if self._cluster.size > 1 and self._cluster.rank == 0:
            call = _Call(method=method, settings=settings)
            self._cluster.broadcast(call.model_dump_json().encode())

    def _require_that_all_failed(self, error: Exception) -> None:
        """A worker that failed alone has left the others in the middle of a tree."""
        with contextlib.suppress(WorkerError):
            if (self._cluster.reduce(np.ones(_ROLL_CALL, np.int64)) == self._cluster.size).all():
                return
        raise WorkerError(f"A trial failed on some hosts only: {describe(error)}") from error

    def _digest(self) -> str:
        rows, digest = self._data.rows, hashlib.sha256()
        arrays = [rows.bins, *rows.codes.values(), rows.label, rows.weight, rows.offset]
        for array in arrays + [fold.held_out for fold in self._folds]:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return self._cluster.gather(np.frombuffer(digest.digest(), np.int64)).tobytes().hex()

    def _score(self, settings: TrainerSettings) -> tuple[float, list[float], int]:
        curves = self._curves(settings)
        # One number of rounds must serve all folds. A fold that stopped stays at its last loss.
        length = max(map(len, curves))
        losses = np.array([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves])
        mean = np.average(losses, axis=0, weights=self._weights)
        stops = resolve_for(self._data, settings).early_stopping
        n_rounds = rounds_to_keep(mean) if stops else length
        n_trees = settings.n_trees if settings.blend and settings.n_trees else n_rounds
        return float(mean[n_rounds - 1]), losses[:, n_rounds - 1].tolist(), n_trees

    def _curves(self, settings: TrainerSettings) -> list[list[float]]:
        """Each fold's. They train side by side, unless a GPU turns out to lack the room."""
        n_at_once = min(thread_count(settings.n_threads), self._most_at_once)
        if n_at_once > 1:
            with contextlib.suppress(DeviceMemoryError), releasing_memory(settings.device):
                return self._train_folds(settings, n_at_once)
            self._most_at_once = 1
        return self._train_folds(settings, 1)

    def _train_folds(self, settings: TrainerSettings, n_at_once: int) -> list[list[float]]:
        curves: list[list[float]] = [[] for _ in self._folds]
        n_threads = thread_count(settings.n_threads) // n_at_once
        each = settings.model_copy(update={"n_threads": n_threads})
        rows = None if settings.engine == "native" else self._rows

        def run(index: int) -> None:
            curves[index] = self._curve(each, self._folds[index], rows).validation

        run_tasks(run, len(self._folds), n_at_once)
        return curves

    def _curve(self, settings: TrainerSettings, fold: Fold, rows: Batch | None) -> Curve:
        data = self._data
        if rows is not None:
            fitted, held_out = (rows.take(np.flatnonzero(m)) for m in (fold.fitted, fold.held_out))
            resolved = resolve_for(data, settings)
            job = EngineJob(fitted, held_out, data.rows.features, data.objective, resolved)
            return fit_with_engine(job)[1]
        if not self._by_time:
            return validate(data, settings, fold.held_out)
        so_far = np.flatnonzero(fold.fitted | fold.held_out)
        rows_so_far = data.rows.take(so_far)
        cluster = replace(self._cluster, first_row=self._cluster.before(len(so_far)))
        data = replace(data, rows=replace(rows_so_far, cluster=cluster))
        return validate(data, settings, fold.held_out[so_far])

    @cached_property
    def _rows(self) -> Batch:
        """Other engines make their own bins."""
        return replace(join_batches(self._batches), weight=self._data.rows.weight)
