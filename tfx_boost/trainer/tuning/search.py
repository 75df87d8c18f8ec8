"""Searches for the trainer settings with the lowest cross-validated loss."""

import hashlib
import math
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from upath import UPath

from tfx_boost.config.trainer import OF_THE_MACHINE, TrainerSettings
from tfx_boost.config.tuner import TunerSettings
from tfx_boost.errors import ConfigError
from tfx_boost.model.batch import Batch, Feature
from tfx_boost.model.task import Task
from tfx_boost.trainer.boosting.devices import releasing_memory
from tfx_boost.trainer.cluster import ALONE, Cluster
from tfx_boost.trainer.tuning.cross_validation import CrossValidation, spoils_only_its_trial
from tfx_boost.trainer.tuning.journal import Journal, read_journal
from tfx_boost.trainer.tuning.learners import Candidate, candidates
from tfx_boost.trainer.tuning.proposals import best_of, propose, trials_of
from tfx_boost.trainer.tuning.result import LossSlice, Trial, Tuning
from tfx_boost.trainer.tuning.space import Values
from tfx_boost.trainer.tuning.surrogate import Surrogate


def tune(
    batches: Iterable[Batch],
    features: Sequence[Feature],
    task: Task,
    trainer: TrainerSettings,
    tuner: TunerSettings,
    *,
    classes: Sequence[str] = (),
    by_time: bool = False,
    journal: Path | UPath | None = None,
    on_trial: Callable[[int, int], None] | None = None,
    cluster: Cluster = ALONE,
) -> Tuning:
    """Search on the training rows, whose positions are times if `by_time`.

    A `journal` file lets an interrupted search resume. The other workers of a `cluster` must
    `follow` a CrossValidation of their own rows.
    """
    setting = _setting(features, task, trainer, by_time)
    prepare_folds = partial(
        CrossValidation, batches, features, task, trainer, tuner.folds, classes, by_time, cluster
    )
    with releasing_memory(trainer.device):
        return _search(prepare_folds, setting, trainer, tuner, journal, on_trial)


def _search(
    prepare_folds: Callable[[], CrossValidation],
    setting: object,
    trainer: TrainerSettings,
    tuner: TunerSettings,
    journal: Path | UPath | None,
    on_trial: Callable[[int, int], None] | None,
) -> Tuning:
    started = time.perf_counter()
    folds = prepare_folds()
    candidates(trainer, tuner)  # A faulty section is refused before any training.
    key = _digest(setting, tuner.model_dump(exclude={"every", "trials", "minutes"}), folds.digest)
    log = read_journal(journal, key) if journal else None
    log = log or Journal(key=key, start=folds.as_trained(trainer))
    kinds = candidates(trainer, tuner, folds.weight_unit, log.start)
    trials = log.trials = log.trials[: tuner.trials]
    notes = [f"The search resumed after trial {len(trials)}."] if trials else []

    def settings_of(index: int, values: Values) -> TrainerSettings:
        if index == 0:
            return log.start.model_copy(update=trainer.model_dump(include=OF_THE_MACHINE))
        return next(kind for kind in kinds if kind.owns(values)).settings(values)

    while len(trials) < tuner.trials:
        if trials and sum(trial.seconds for trial in trials) >= 60 * (tuner.minutes or math.inf):
            notes.append(f"The tuner's time ran out after trial {len(trials)}.")
            break
        values = propose(kinds, trials, tuner) if trials else _first_values(kinds, folds, log.start)
        if values is None:
            notes.append(f"The tuner had tried every setting of its space by trial {len(trials)}.")
            break
        trial = _run_trial(folds, values, lambda values: settings_of(len(trials), values))
        trial.seconds, started = time.perf_counter() - started, time.perf_counter()
        trials.append(trial)
        if journal:
            log.write(journal)
        if on_trial:
            on_trial(len(trials), tuner.trials)

    scores = [math.inf if trial.score is None else trial.score for trial in trials]
    best = scores.index(min(scores))
    if trials[best].score is None:
        raise ConfigError(f"Every trial of the tuner failed. The first: {trials[0].error}")
    if best and log.start != trainer and not _is_clearly_better(trials[best], trials[0]):
        notes.append(f"The tuner kept the default model: trial {best + 1} led it only by noise.")
        best = 0
    if failed := [trial for trial in trials if trial.error]:
        notes.append(f"{len(failed)} of the tuner's trials failed. The first: {failed[0].error}")
    final = settings_of(best, trials[best].settings)
    if final.engine == "native":  # For a set number of trees, it might fill the blanks otherwise.
        final = folds.filled(final)
    folds.dismiss()
    rounds = {"n_trees": trials[best].n_trees, "early_stopping": False}
    given = _portable(trainer)
    changed = {name: value for name, value in _portable(final).items() if value != given[name]}
    return Tuning(
        metric=folds.metric,
        trials=trials,
        best=best,
        best_settings=changed | rounds,
        surrogate=_slices(kinds, trials, trials[best]),
        notes=notes,
        fingerprint=_fingerprint(setting, tuner),
    )


def reused(
    previous: Tuning | None,
    features: Sequence[Feature],
    task: Task,
    trainer: TrainerSettings,
    tuner: TunerSettings,
    by_time: bool = False,
) -> Tuning | None:
    """The serving model's result once more, if `tuner.every` allows it and no setting is new."""
    fingerprint = _fingerprint(_setting(features, task, trainer, by_time), tuner)
    if not previous or previous.fingerprint != fingerprint or previous.n_reuses + 1 >= tuner.every:
        return None
    note = "The tuner did not search: the settings are the best of its last search."
    return previous.model_copy(update={"n_reuses": previous.n_reuses + 1, "notes": [note]})


def _setting(
    features: Sequence[Feature], task: Task, trainer: TrainerSettings, by_time: bool
) -> object:
    return task, [feature.name for feature in features], _portable(trainer), by_time


def _fingerprint(setting: object, tuner: TunerSettings) -> str:
    return _digest(setting, tuner.model_dump(exclude={"every"}))


def _is_clearly_better(trial: Trial, default: Trial) -> bool:
    """The best of many trials owes some of its lead to luck, so it needs two standard errors."""
    if default.score is None:
        return True
    leads = np.subtract(default.fold_scores, trial.fold_scores)
    return bool(leads.mean() > 2 * leads.std(ddof=1) / math.sqrt(len(leads)))


def _first_values(kinds: list[Candidate], folds: CrossValidation, start: TrainerSettings) -> Values:
    """Where the `trainer` section lies among the settings that are searched."""
    label = {name: getattr(start, name) for name in kinds[0].label}
    own = (kind.values_of(folds.filled(start)) for kind in kinds if kind.owns(label))
    return next(own, label)


def _run_trial(
    folds: CrossValidation, values: Values, settings_of: Callable[[Values], TrainerSettings]
) -> Trial:
    try:
        score, fold_scores, n_trees = folds.score(settings_of(values))
    except Exception as error:
        if not spoils_only_its_trial(error):
            raise
        return Trial(settings=values, error=str(error) or type(error).__name__)
    if not math.isfinite(score):
        return Trial(settings=values, error=f"The loss was {score}.")
    return Trial(settings=values, score=score, fold_scores=fold_scores, n_trees=n_trees)


def _slices(kinds: list[Candidate], trials: list[Trial], best: Trial) -> list[LossSlice]:
    """Round the best of the trials that lie in the winning candidate's space."""
    for kind in kinds:
        own = trials_of(kind, trials)
        if kind.owns(best.settings) and len(own) > 2 and (centre := best_of(own)):
            return Surrogate(kind.space, own).slices(centre)
    return []


def _portable(settings: TrainerSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude=OF_THE_MACHINE)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
