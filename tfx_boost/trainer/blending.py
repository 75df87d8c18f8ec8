"""Blends of models: their weights, and their sum as one Ensemble.

A model's steps are what it adds to the margins from which all start. A blend adds the weighted sum
of its models' steps, so it is again a sum of trees.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from tfx_boost.config.trainer import OF_THE_TREES, TrainerSettings
from tfx_boost.model.ensemble import Ensemble
from tfx_boost.trainer.additive.fitting import fit_additive
from tfx_boost.trainer.additive.trees import additive_trees
from tfx_boost.trainer.boosting.origin import fitted_targets, origin_of
from tfx_boost.trainer.preparation.continuation import append_trees
from tfx_boost.trainer.preparation.data import TrainingData
from tfx_boost.trainer.resolved_settings import ResolvedSettings, resolve_for

Floats = NDArray[np.float64]

_PARTS = 6
"""Weights are multiples of one part in this many, so no model adds its trees for less."""
_DOUBLING_COST, _FREE_NODES = 0.005, 300
"""Nodes take time to predict and to explain, so twice as many must gain this share of the loss."""
_SCALES = (1.0, 0.98, 1.02, 0.96, 1.04, 1.06, 1.08)
"""The mean of models that disagree is too timid, and then their weights sum to more than 1."""


class HeldOutRows:
    """The rows of some folds, one fold after another."""

    def __init__(
        self, data: TrainingData, settings: TrainerSettings, folds: Sequence[NDArray[np.bool_]]
    ) -> None:
        rows = [np.flatnonzero(fold) for fold in folds]
        self._loss = data.objective.over(data.targets.take(np.concatenate(rows)))
        losses = (data.objective.over(fitted_targets(data, fold)) for fold in folds)
        origins = (origin_of(data, loss, settings)[1] for loss in losses)
        self.origin = np.hstack([it[:, own] for it, own in zip(origins, rows, strict=True)])

    def loss(self, steps: Floats) -> float:
        targets, margins = self._loss.targets, np.ascontiguousarray(self.origin + steps)
        return targets.total(self._loss.values(margins)) / targets.total()

    def best_weights(self, steps: Sequence[Floats], n_nodes: Sequence[int]) -> Floats:
        """Caruana's ensemble selection: each part in turn goes to the model that helps most."""
        parts, total = np.zeros(len(steps)), np.zeros(self.origin.shape)
        for count in range(1, _PARTS + 1):
            losses = np.array([self.loss((total + own) / count) for own in steps])
            sizes = ((parts * n_nodes).sum() + np.array(n_nodes)) / count + _FREE_NODES
            costs = _DOUBLING_COST * np.abs(losses) * np.log2(sizes).round(3)
            best = int(np.nanargmin(losses + costs))
            parts[best] += 1
            total = total + steps[best]
        scale = min(_SCALES, key=lambda scale: self.loss(scale * total / _PARTS))
        return scale * parts / _PARTS


def models_of(
    data: TrainingData, settings: TrainerSettings
) -> list[tuple[float, ResolvedSettings]]:
    return [(weight, resolve_for(data, own)) for weight, own in settings.models()]


def as_blend(models: Sequence[tuple[float, ResolvedSettings]]) -> TrainerSettings:
    """The first model's settings, with a blend that says how each model differs from it."""
    weight, first = models[0]
    if len(models) == 1 and weight == 1:
        return first.as_settings()
    blend = []
    for weight, model in models:
        differing = [name for name in OF_THE_TREES if getattr(model, name) != getattr(first, name)]
        blend.append(
            {"weight": weight} | {name: getattr(model.as_settings(), name) for name in differing}
        )
    return first.as_settings().model_copy(update={"blend": blend})


def join_models(
    models: Sequence[tuple[float, ResolvedSettings, Ensemble]],
    data: TrainingData,
    held_out: NDArray[np.bool_] | None,
) -> Ensemble:
    """One Ensemble of grown trees and the additive starts that they were grown from."""
    first = models[0][2]
    if len(models) == 1 and models[0][0] == 1 and not models[0][1].additive_start:
        return first
    parts = []
    if share := sum(weight * settings.additive_start for weight, settings, _ in models):
        start = additive_trees(fit_additive(data, models[0][1], held_out), data)
        parts.append(_weighted(start, share, share, share * start.base_margin))
    for weight, settings, trees in models:
        parts.append(
            _weighted(trees, weight, weight * settings.learning_rate, 0 * first.base_margin)
        )
    joined = reduce(append_trees, parts)
    return replace(joined, base_margin=joined.base_margin + first.base_margin)


def _weighted(trees: Ensemble, weight: float, rate: float, base_margin: Floats) -> Ensemble:
    """Gains are weighted by the share of each step that is taken, so that they can be compared."""
    return replace(
        trees, value=weight * trees.value, gain=rate * trees.gain, base_margin=base_margin
    )
