"""Adds trees to a model one round at a time, and keeps every row's margin up to date."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.threads import run_tasks
from tfx_boost.trainer.additive.fitting import fit_additive
from tfx_boost.trainer.boosting.devices import device_type
from tfx_boost.trainer.boosting.origin import fitted_targets, origin_of
from tfx_boost.trainer.grower.allocation import allocate
from tfx_boost.trainer.grower.grower import Grower
from tfx_boost.trainer.grower.pruning import prune
from tfx_boost.trainer.grower.tree import Tree
from tfx_boost.trainer.losses.quantiles import leaf_quantiles
from tfx_boost.trainer.losses.shares import ClassShares
from tfx_boost.trainer.preparation.data import TrainingData, monotone_directions
from tfx_boost.trainer.preparation.encoding import ordered_columns
from tfx_boost.trainer.preparation.resolution import within_reach
from tfx_boost.trainer.resolved_settings import ResolvedSettings
from tfx_boost.trainer.sampling import key_for

_COVER_BITS = 30


@dataclass(frozen=True, eq=False)
class GrownTree:
    tree: Tree
    output: int
    """The first that it adds to."""
    covers: NDArray[np.int64]
    """The weight of this worker's rows in each leaf, in steps of `Booster.cover_unit`."""


class Booster:
    """Rows that are `held_out` teach the trees nothing, but their margins are kept too.

    A forest is grown in the same way, with every tree fitted at the starting margins.
    """

    def __init__(
        self, data: TrainingData, settings: ResolvedSettings, held_out: NDArray | None = None
    ) -> None:
        rows, task, targets = data.rows, data.task, fitted_targets(data, held_out)
        self.settings, self._cluster = settings, rows.cluster
        if settings.is_forest and targets.weight is not None:
            targets = replace(targets, weight=within_reach(targets.weight, rows.cluster))
        weight = targets.weight
        self.cover_unit = 1 if weight is None else self._cluster.maximum(weight) / 2**_COVER_BITS

        self.columns, bins = rows.with_columns(list(ordered_columns(rows, task, weight)))

        fits_shares = settings.is_forest and task.is_classifier
        self._loss = (
            ClassShares(targets, task.n_classes) if fits_shares else data.objective.over(targets)
        )
        targets = self._loss.targets  # A loss may keep its labels in another form.
        device = device_type(settings.device)(self.columns, bins, targets, settings, task.n_outputs)

        self.constant, start = origin_of(data, self._loss, settings)
        if settings.additive_start:
            start = (
                start + settings.additive_start * fit_additive(data, settings, held_out).margins()
            )
        self.margins = device.margins(start, self.cover_unit)
        """In a forest, the trees' sum and not yet their mean."""
        if settings.is_forest:
            fitted, growers = device.margins(start, self.cover_unit), range(device.n_growers)
            self._own_gradients = [device.gradients(self._loss, fitted) for _ in growers]
        else:
            self._own_gradients = [device.gradients(self._loss, self.margins)] * device.n_growers
        self._gradients = self._own_gradients[0]

        is_per_class = settings.multiclass == "per_class"
        shape = (1, 1) if is_per_class else (task.n_outputs, len(self._gradients.packed))
        monotone = monotone_directions(rows.features, task, settings)
        has_idle_rows = settings.is_sampled or (weight is not None and not weight.all())
        needs = device.grower_settings, shape, self._loss.max_step, monotone, has_idle_rows
        self._growers = [
            device.grower(allocate(device.layout, *needs, self._cluster), gradients.packed)
            for gradients in self._own_gradients
        ]
        self._ahead: list[Grower] = []
        self._base_trees = 0 if rows.base is None else rows.base.n_trees
        self.rounds: list[list[GrownTree]] = []

    def add_round(self) -> None:
        if self.settings.is_forest:
            self.rounds.append([self._finish(self._next_in_forest(), 0)])
        else:
            grow = self._grow_by_layers if self.settings.growth == "layer" else self._grow_whole
            self.rounds.append(grow(self._key(len(self.rounds))))

    def _key(self, round_index: int) -> int:
        return key_for(self.settings.seed, self._base_trees, round_index)

    def _next_in_forest(self) -> Grower:
        """A forest's trees do not depend on each other, so all growers work ahead at once."""

        def grow(index: int) -> None:
            grower, gradients = self._growers[index], self._own_gradients[index]
            key = self._key(len(self.rounds) + index)
            scales = gradients.update(key)
            grower.start_tree(key_for(key, 0))
            grower.grow(0, *scales[0])

        if not self._ahead:
            self._ahead = self._growers[: self.settings.n_trees - len(self.rounds)]
            run_tasks(grow, len(self._ahead), len(self._ahead))
        return self._ahead.pop(0)

    def _grow_whole(self, key: int) -> list[GrownTree]:
        scales = self._gradients.update(key)
        idle, grown = list(self._growers), {}

        def grow(output: int) -> None:
            grower = idle.pop()
            grower.start_tree(key_for(key, output))
            grower.grow(output, *scales[output])
            grown[output] = self._finish(grower, output)
            idle.append(grower)

        run_tasks(grow, len(scales), len(self._growers))
        return [grown[output] for output in range(len(scales))]

    def _finish(self, grower: Grower, output: int) -> GrownTree:
        """Prune a whole tree, and add it to the margins."""
        tree = grower.tree
        if self.settings.pruning == "post":
            ancestors = prune(tree, self.settings.min_loss_reduction)
            grower.follow_pruning(ancestors)
        if self._loss.leaf_quantile is not None:
            tree.values[:] = self._quantile_values(grower, 0.0)
        return GrownTree(tree.copy(), output, self.margins.add(grower, tree.values, output))

    def _grow_by_layers(self, key: int) -> list[GrownTree]:
        growing = dict(enumerate(self._growers))
        for output, grower in growing.items():
            grower.start_tree(key_for(key, output))
        for depth in range(self.settings.max_depth):
            scales = self._gradients.update(key_for(key, "layer", depth))
            for output, grower in list(growing.items()):
                if new_nodes := grower.grow(output, *scales[output]):
                    self._add_layer(grower, new_nodes, output)
                else:
                    del growing[output]
            if not growing:
                break
        grown = []
        for output, grower in enumerate(self._growers):
            tree, steps = grower.tree, np.zeros_like(grower.tree.values)
            if self.settings.pruning == "post":
                ancestors = prune(tree, self.settings.min_loss_reduction)
                self.margins.add(grower, tree.values[ancestors] - tree.values, output)
                grower.follow_pruning(ancestors)
            grown.append(GrownTree(tree.copy(), output, self.margins.add(grower, steps, output)))
        return grown

    def _add_layer(self, grower: Grower, new_nodes: range, output: int) -> None:
        """Move the rows of each new leaf by the step from its parent's value to its own."""
        tree, new = grower.tree, slice(new_nodes.start, None)
        before = tree.values[tree.nodes["parent"]]
        if self._loss.leaf_quantile is not None:
            tree.values[new] = self._quantile_values(grower, before)[new]
        steps = tree.values - before
        steps[: new_nodes.start] = 0
        self.margins.add(grower, steps, output)

    def _quantile_values(self, grower: Grower, origin: float | np.ndarray) -> NDArray[np.float64]:
        targets, nodes, quantile = self._loss.targets, grower.tree.nodes, self._loss.leaf_quantile
        assert quantile is not None
        residuals = targets.label - self.margins.read()[0]
        steps = leaf_quantiles(
            residuals, grower.leaves(), len(nodes), targets.weight, quantile, self._cluster
        )
        values = origin + self.settings.learning_rate * steps[:, None]
        return values.clip(nodes["lowest"][:, None], nodes["highest"][:, None])
