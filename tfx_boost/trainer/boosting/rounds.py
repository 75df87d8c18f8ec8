"""Runs boosting rounds until there are enough, or the held-out loss stops falling."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfx_boost.errors import ConfigError
from tfx_boost.trainer.boosting.booster import Booster
from tfx_boost.trainer.boosting.checkpoints import Checkpoints, Saver
from tfx_boost.trainer.boosting.monitor import Monitor, sample_rows
from tfx_boost.trainer.curve import Curve, rounds_to_keep
from tfx_boost.trainer.preparation.data import TrainingData
from tfx_boost.trainer.preparation.resolution import require_no_giants
from tfx_boost.trainer.resolved_settings import ResolvedSettings

Progress = Callable[[int, int], None]


class Rounds(NamedTuple):
    boosters: list[Booster]
    curve: Curve
    held_out_margins: list[NDArray[np.float64]]
    """For each fold, at the curve's best round."""


def run_rounds(
    data: TrainingData,
    settings: ResolvedSettings,
    folds: Sequence[NDArray[np.bool_]] = (),
    *,
    on_round: Progress | None = None,
    checkpoints: Checkpoints | None = None,
    traces_training: bool = True,
) -> Rounds:
    """Train one booster for each held-out fold, all in step, or else one on all rows."""
    task = data.task
    if settings.is_forest and task.objective not in ("squared", "logistic", "softmax"):
        raise ConfigError(f"A random forest cannot fit the objective {task.objective!r}.")
    if settings.is_forest and not task.is_classifier:  # Boosting gets to the others in later trees.
        remedy = "Correct the outliers, take the logarithm, or use boosting."
        require_no_giants(data.rows.label, "label", remedy, data.rows.cluster)
    boosters = [Booster(data, settings, fold) for fold in folds] or [Booster(data, settings)]
    held_out = [Monitor(b, data, fold) for b, fold in zip(boosters, folds, strict=False)]
    samples = []
    if traces_training:
        mask = sample_rows(data.targets, task, folds[0] if folds else None)
        samples = [Monitor(boosters[0], data, mask)]
    curve = Curve(loss=[*samples, *held_out][0].name, train=[], best_round=0)
    both = (samples, curve.train), (held_out, curve.validation)
    traces = [(monitors, losses) for monitors, losses in both if monitors]
    start = [_mean_loss(monitors) for monitors, _ in traces][-1]

    best = [monitor.margins() for monitor in held_out]
    saver = Saver(checkpoints, data, settings, boosters, curve, best) if checkpoints else None
    resumes = saver is not None and saver.restore()
    # A custom loss is known only by its changes, so it is taken up where it was left.
    shifts = [losses[-1] - _mean_loss(monitors) if resumes else 0 for monitors, losses in traces]
    stops = bool(folds) and settings.early_stopping
    while len(boosters[0].rounds) < settings.n_trees:
        if stops and curve.has_stalled(settings.patience, start):
            break
        for booster in boosters:
            booster.add_round()
        for (monitors, losses), shift in zip(traces, shifts, strict=True):
            losses.append(_mean_loss(monitors) + shift)
        if stops and curve.validation[-1] < min(curve.validation[:-1], default=np.inf):
            best[:] = [monitor.margins() for monitor in held_out]
        if saver:
            saver.save_if_due()
        if on_round:
            on_round(len(boosters[0].rounds), settings.n_trees)

    curve.best_round = rounds_to_keep(curve.validation) if stops else settings.n_trees
    if stops and data.rows.base is not None and start <= min(curve.validation):
        curve.best_round = 0
    return Rounds(boosters, curve, best if stops else [it.margins() for it in held_out])


def _mean_loss(monitors: Sequence[Monitor]) -> float:
    total = sum(monitor.measure() * monitor.weight for monitor in monitors)
    return total / sum(monitor.weight for monitor in monitors)
