"""What a model is fitted to, and the margins from which it starts."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.trainer.losses.loss import Loss, LossTargets
from tfx_boost.trainer.preparation.data import TrainingData


def fitted_targets(data: TrainingData, held_out: NDArray[np.bool_] | None) -> LossTargets:
    """All rows, with a weight of zero for those that are held out."""
    targets = data.targets
    if held_out is None:
        return targets
    weight = 1.0 if targets.weight is None else targets.weight
    return replace(targets, weight=np.where(held_out, 0.0, weight))


def origin_of(
    data: TrainingData, loss: Loss, settings: TrainerSettings
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The model's constant, and the rows' margins with it, their offsets and an earlier model."""
    rows, n_outputs = data.rows, data.task.n_outputs
    is_centred = rows.base is None and (settings.center_bias or settings.learner != "boosting")
    constant = loss.best_constant() if is_centred else np.zeros(n_outputs)
    margins = np.broadcast_to(constant[:, None], (n_outputs, len(rows)))
    for added in (rows.base_margins, rows.offset):
        margins = margins if added is None else margins + added
    return constant, margins
