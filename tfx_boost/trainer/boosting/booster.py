"""Adds trees to a model one round at a time, and keeps every row's margin up to date."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.threads import run_ranges, run_tasks
from tfx_boost.trainer.boosting.gradients import Gradients
from tfx_boost.trainer.grower.grower import Grower, Tree
from tfx_boost.trainer.grower.layout import lay_out
from tfx_boost.trainer.grower.pruning import prune
from tfx_boost.trainer.jit import kernel
from tfx_boost.trainer.losses.quantiles import leaf_quantiles
from tfx_boost.trainer.losses.shares import ClassShares
from tfx_boost.trainer.preparation.data import TrainingData, monotone_directions
from tfx_boost.trainer.preparation.encoding import ordered_columns
from tfx_boost.trainer.preparation.rows import BinnedRows
from tfx_boost.trainer.recipe import Recipe
from tfx_boost.trainer.sampling import key_for

_PART_ROWS = 2**17
_MOST_SPREAD_ROWS = 2**17
_FOREST_WORDS = 2**24
"""Bounds the memory of a forest's growers, each of which has its own copy of the rows' words."""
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
        self, data: TrainingData, recipe: Recipe, held_out: NDArray[np.bool_] | None = None
    ) -> None:
        rows, task, targets = data.rows, data.goal.task, data.targets
        self.recipe, self._cluster = recipe, rows.cluster
        if held_out is not None:
            weight = np.where(held_out, 0.0, 1.0 if targets.weight is None else targets.weight)
            targets = replace(targets, weight=weight)
        self._weight = np.empty(0) if targets.weight is None else targets.weight
        is_weighted = targets.weight is not None
        self.cover_unit = self._cluster.maximum(self._weight) / 2**_COVER_BITS if is_weighted else 1

        fits_shares = recipe.is_forest and task.is_classifier
        self._loss = (
            ClassShares(targets, task.n_classes) if fits_shares else data.goal.over(targets)
        )
        is_centred = rows.base is None and (recipe.settings.center_bias or recipe.is_forest)
        self.constant = self._loss.best_constant() if is_centred else np.zeros(task.n_outputs)
        self.margins = np.repeat(self.constant[:, None], len(rows), axis=1)
        """Shape (outputs, rows). In a forest, the trees' sum and not yet their mean."""
        for start in (rows.base_margins, rows.offset):
            if start is not None:
                self.margins += start
        self._fitted_margins = self.margins.copy() if recipe.is_forest else self.margins
        n_growers, threads_each = _share_threads(recipe, task.n_outputs, rows)
        grower_recipe = replace(recipe, n_threads=threads_each)
        self._own_gradients = [
            Gradients(self._loss, grower_recipe if recipe.is_forest else recipe, task.n_outputs)
            for _ in range(n_growers if recipe.is_forest else 1)
        ]
        self._gradients = self._own_gradients[0]

        extra = list(ordered_columns(rows, task, targets.weight))
        self.columns = (*rows.columns, *(column for column, _ in extra))
        bins = np.vstack([rows.bins, *(bins for _, bins in extra)]) if extra else rows.bins
        layout = lay_out(self.columns, bins, recipe.n_threads)
        is_per_class = recipe.multiclass == "per_class"
        shape = (1, 1) if is_per_class else (task.n_outputs, len(self._gradients.words))
        monotone = monotone_directions(rows.features, task, recipe.settings)
        idles = recipe.is_forest or recipe.row_subsample < 1 or not self._weight.all()
        self._growers = [
            Grower(layout, grower_recipe, shape, self._loss.max_step, monotone, idles, rows.cluster)
            for _ in range(n_growers)
        ]
        self._ahead: list[Grower] = []
        self._base_trees = 0 if rows.base is None else rows.base.n_trees
        self.rounds: list[list[GrownTree]] = []

    def add_round(self) -> None:
        if self.recipe.is_forest:
            self.rounds.append([self._finish(self._next_in_forest(), 0)])
        else:
            grow = self._grow_by_layers if self.recipe.growth == "layer" else self._grow_whole
            self.rounds.append(grow(self._key(len(self.rounds))))

    def _key(self, round_index: int) -> int:
        return key_for(self.recipe.settings.seed, self._base_trees, round_index)

    def _next_in_forest(self) -> Grower:
        """A forest's trees do not depend on each other, so all growers work ahead at once."""

        def grow(index: int) -> None:
            grower, gradients = self._growers[index], self._own_gradients[index]
            key = self._key(len(self.rounds) + index)
            scales = gradients.update(self._fitted_margins, key)
            grower.plant(key_for(key, 0))
            grower.grow(gradients.words, *scales[0])

        if not self._ahead:
            self._ahead = self._growers[: self.recipe.n_trees - len(self.rounds)]
            run_tasks(grow, len(self._ahead), len(self._ahead))
        return self._ahead.pop(0)

    def _grow_whole(self, key: int) -> list[GrownTree]:
        scales = self._gradients.update(self._fitted_margins, key)
        idle, grown = list(self._growers), {}

        def grow(output: int) -> None:
            grower = idle.pop()
            grower.plant(key_for(key, output))
            grower.grow(self._words(output), *scales[output])
            grown[output] = self._finish(grower, output)
            idle.append(grower)

        run_tasks(grow, len(scales), len(self._growers))
        return [grown[output] for output in range(len(scales))]

    def _finish(self, grower: Grower, output: int) -> GrownTree:
        """Prune a whole tree, and add it to the margins."""
        tree = grower.tree
        if self.recipe.settings.pruning == "post":
            heir = prune(tree, self.recipe.settings.min_loss_reduction)
            grower.leaf_of[:] = heir[grower.leaf_of]
        if self._loss.leaf_quantile is not None:
            tree.values[:] = self._quantile_values(grower, 0.0)
        return GrownTree(tree.copy(), output, self._add_steps(grower, tree.values, output))

    def _grow_by_layers(self, key: int) -> list[GrownTree]:
        growing = dict(enumerate(self._growers))
        for output, grower in growing.items():
            grower.plant(key_for(key, output))
        for depth in range(self.recipe.max_depth):
            scales = self._gradients.update(self.margins, key_for(key, "layer", depth))
            for output, grower in list(growing.items()):
                if new_nodes := grower.grow(self._words(output), *scales[output]):
                    self._add_layer(grower, new_nodes, output)
                else:
                    del growing[output]
            if not growing:
                break
        grown = []
        for output, grower in enumerate(self._growers):
            tree, steps = grower.tree, np.zeros_like(grower.tree.values)
            if self.recipe.settings.pruning == "post":
                heir = prune(tree, self.recipe.settings.min_loss_reduction)
                self._add_steps(grower, tree.values[heir] - tree.values, output)
                grower.leaf_of[:] = heir[grower.leaf_of]
            grown.append(GrownTree(tree.copy(), output, self._add_steps(grower, steps, output)))
        return grown

    def _add_layer(self, grower: Grower, new_nodes: range, output: int) -> None:
        """Move the rows of each new leaf by the step from its parent's value to its own."""
        tree, new = grower.tree, slice(new_nodes.start, None)
        before = tree.values[tree.nodes["parent"]]
        if self._loss.leaf_quantile is not None:
            tree.values[new] = self._quantile_values(grower, before)[new]
        steps = tree.values - before
        steps[: new_nodes.start] = 0
        self._add_steps(grower, steps, output)

    def _words(self, output: int) -> NDArray[np.int64]:
        words = self._gradients.words
        return words[output : output + 1] if self.recipe.multiclass == "per_class" else words

    def _quantile_values(self, grower: Grower, origin: float | np.ndarray) -> NDArray[np.float64]:
        targets, nodes, quantile = self._loss.targets, grower.tree.nodes, self._loss.leaf_quantile
        assert quantile is not None
        residuals = targets.label - self.margins[0]
        steps = leaf_quantiles(
            residuals, grower.leaf_of, len(nodes), targets.weight, quantile, self._cluster
        )
        values = origin + self.recipe.learning_rate * steps[:, None]
        return values.clip(nodes["lowest"][:, None], nodes["highest"][:, None])

    def _add_steps(self, grower: Grower, steps: np.ndarray, output: int) -> NDArray[np.int64]:
        """Add to each row's margin the `steps` of its leaf. Return the leaves' covers."""
        parts = [np.zeros(len(steps), np.int64)]
        margins, per_weight = self.margins[output : output + steps.shape[1]], 1 / self.cover_unit

        def add_part(start: int, stop: int) -> None:
            parts.append(covers := np.zeros(len(steps), np.int64))
            leaves, weight = grower.leaf_of[start:stop], self._weight[start:stop]
            _add_steps(leaves, steps, margins, start, weight, per_weight, covers)

        run_ranges(add_part, len(grower.leaf_of), _PART_ROWS, self.recipe.n_threads)
        return sum(parts[1:], parts[0])


def _share_threads(recipe: Recipe, n_outputs: int, rows: BinnedRows) -> tuple[int, int]:
    """How many growers there are, and the threads of each.

    Threads gain little by sharing small nodes, so where they can, each grows a tree of its own.
    """
    n_trees, n_threads = n_outputs if recipe.multiclass == "per_class" else 1, recipe.n_threads
    if recipe.growth == "layer":
        return n_trees, n_threads
    if rows.cluster.size > 1:
        return 1, n_threads
    if recipe.is_forest:
        n_growers = min(max(_FOREST_WORDS // (n_outputs * len(rows)), 1), n_threads)
        return n_growers, n_threads // n_growers
    is_spread = len(rows) <= _MOST_SPREAD_ROWS and n_trees >= 2 * n_threads
    return (n_threads, 1) if is_spread else (1, n_threads)


@kernel
def _add_steps(
    leaves: np.ndarray,
    steps: np.ndarray,
    margins: np.ndarray,
    start: int,
    weight: np.ndarray,
    per_weight: float,
    covers: np.ndarray,
) -> None:
    for output in range(len(margins)):
        margin = margins[output][start:]
        for row in range(len(leaves)):
            margin[row] += steps[leaves[row], output]
    for row in range(len(leaves)):
        covers[leaves[row]] += int(np.ceil(weight[row] * per_weight)) if len(weight) else 1
