"""Scores settings on folds of rows that are prepared once."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task
from tfx_boost.runtime.threads import run_tasks, thread_count
from tfx_boost.trainer.automatic import choose_settings, is_automatic
from tfx_boost.trainer.blending import as_blend, models_of
from tfx_boost.trainer.curve import Curve, rounds_to_keep
from tfx_boost.trainer.engines.fitting import fit_with_engine
from tfx_boost.trainer.engines.job import EngineJob
from tfx_boost.trainer.preparation.data import prepare
from tfx_boost.trainer.preparation.rows import join_batches
from tfx_boost.trainer.resolved_settings import resolve_for
from tfx_boost.trainer.training import validate
from tfx_boost.trainer.tuning.folds import Fold, make_folds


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
    ) -> None:
        self._batches, self._by_time = batches, by_time
        self._data = data = prepare(batches, features, task, settings, classes=classes)
        self._folds = make_folds(
            data.targets,
            data.rows.position,
            n_folds,
            stratified=task.is_classifier,
            by_time=by_time,
        )
        self._weights = [data.targets.total(fold.held_out) for fold in self._folds]
        self.metric, self.weight_unit = data.objective.over(data.targets).name, data.weight_unit

    def digest(self) -> str:
        """Changes if the rows do."""
        rows, digest = self._data.rows, hashlib.sha256()
        arrays = [rows.bins, *rows.codes.values(), rows.label, rows.weight, rows.offset]
        for array in arrays + [fold.held_out for fold in self._folds]:
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def as_trained(self, settings: TrainerSettings) -> TrainerSettings:
        """`settings` with any values that the Trainer would find by a search of its own."""
        if settings.engine == "native" and is_automatic(settings):
            return choose_settings(self._data, settings, None)[0]
        return settings

    def filled(self, settings: TrainerSettings) -> TrainerSettings:
        """`settings` with the values that `score` takes for the blanks."""
        return as_blend(models_of(self._data, settings))

    def score(self, settings: TrainerSettings) -> tuple[float, list[float], int]:
        """The held-out loss, each fold's, and the number of rounds at which they were reached."""
        n_threads = thread_count(settings.n_threads)
        curves: list[list[float]] = [[] for _ in self._folds]
        each = settings.model_copy(update={"n_threads": max(1, n_threads // len(self._folds))})
        rows = None if settings.engine == "native" else self._rows

        def run(index: int) -> None:
            curves[index] = self._curve(each, self._folds[index], rows).validation

        run_tasks(run, len(self._folds), n_threads)
        # One number of rounds must serve all folds. A fold that stopped stays at its last loss.
        length = max(map(len, curves))
        losses = np.array([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves])
        mean = np.average(losses, axis=0, weights=self._weights)
        stops = resolve_for(self._data, settings).early_stopping
        n_rounds = rounds_to_keep(mean) if stops else length
        n_trees = settings.n_trees if settings.blend and settings.n_trees else n_rounds
        return float(mean[n_rounds - 1]), losses[:, n_rounds - 1].tolist(), n_trees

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
        return validate(data.take(so_far), settings, fold.held_out[so_far])

    @cached_property
    def _rows(self) -> Batch:
        """Other engines make their own bins."""
        return replace(join_batches(self._batches), weight=self._data.rows.weight)
