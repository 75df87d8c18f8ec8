"""Writes an additive model as trees, each of which splits on one column."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.trainer.additive.fitting import Additive
from tfx_boost.trainer.engines.conversion import RawTree, assemble
from tfx_boost.trainer.grower.workspace import MISSING_BIN
from tfx_boost.trainer.preparation.binning import BinnedColumn
from tfx_boost.trainer.preparation.data import TrainingData

Bins = NDArray[np.intp]


def additive_trees(additive: Additive, data: TrainingData) -> Ensemble:
    """A split's gain is twice the fall in the loss, as a grown tree's is at a rate of 1."""
    columns, masses = data.rows.columns, additive.index.by_column(additive.mass)
    trees: list[RawTree] = []
    shift = additive.shift.copy()
    for output, tables in enumerate(additive.tables):
        for column, table, mass in zip(
            columns, additive.index.by_column(tables), masses, strict=True
        ):
            tree = _tree(column, table, mass, output)
            # An Ensemble needs a tree, even if no column has an effect.
            if len(tree.left) > 1 or not trees:
                trees.append(replace(tree, gain=tree.gain * additive.hessian[output]))
            else:
                shift[output] += tree.value[0, 0]
    return assemble(trees, data.rows.features, data.task, data.task.link, shift)


def _tree(column: BinnedColumn, table: np.ndarray, mass: np.ndarray, output: int) -> RawTree:
    """A balanced tree over the bins that hold rows."""
    occupied = np.flatnonzero(mass)
    if column.edges is None:
        occupied = occupied[np.argsort(table[occupied], kind="stable")]
    groups, nodes = [occupied], []
    sets: dict[int, Any] = {}
    for bins in groups:  # It grows as they are split.
        cover, changes = mass[bins].sum(), np.flatnonzero(np.diff(table[bins])) + 1
        if not len(changes):
            nodes.append((LEAF, 0.0, False, cover, 0.0, table[bins[0]]))
            continue
        left, right = np.split(bins, [changes[len(changes) // 2]])
        threshold = 0.0
        if column.edges is not None and bins[0] == MISSING_BIN:
            left, right, threshold = bins[1:], bins[:1], np.inf
        elif column.edges is not None:
            threshold = column.edges[(left[-1] + right[0] - 1) // 2 - 1]
        elif _takes_missing(left, right, mass):
            # Rare categories count as missing, and would make a long set.
            left, right = right, left
        if column.category_bins is not None:
            sets[len(nodes)] = np.flatnonzero(np.isin(column.category_bins, left))
        sizes = [mass[side].sum() for side in (left, right)]
        means = [(mass[side] * table[side]).sum() / mass[side].sum() for side in (left, right)]
        gain = sizes[0] * (sizes[1] / cover) * (means[0] - means[1]) ** 2
        nodes.append((len(groups), threshold, _takes_missing(left, right, mass), cover, gain, 0.0))
        groups += [left, right]
    first, thresholds, missing_left, covers, gains, values = map(np.array, zip(*nodes, strict=True))
    return RawTree(
        left=first,
        right=first + 1,
        feature=np.full(len(nodes), column.feature),
        threshold=thresholds,
        missing_left=missing_left,
        cover=covers,
        gain=gains,
        value=values[:, None],
        output=output,
        sets=sets,
    )


def _takes_missing(side: Bins, other: Bins, mass: np.ndarray) -> bool:
    """Where training saw no missing value, it follows the majority."""
    if MISSING_BIN in side or MISSING_BIN in other:
        return MISSING_BIN in side
    return bool(mass[side].sum() > mass[other].sum())
