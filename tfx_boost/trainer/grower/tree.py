"""A grown tree, in terms of bins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.grower.workspace import NODE, SPLIT


@dataclass(frozen=True, eq=False)
class Tree:
    """Children of splits that were not made are still among its nodes."""

    nodes: np.ndarray
    splits: np.ndarray
    values: NDArray[np.float64]

    def copy(self) -> "Tree":
        return join_trees([self])


def join_trees(trees: Sequence[Tree]) -> Tree:
    """The trees' arrays end to end. Records are copied as bytes, which is ten times faster."""
    return Tree(
        np.frombuffer(bytearray().join([tree.nodes.view(np.uint8).data for tree in trees]), NODE),
        np.frombuffer(bytearray().join([tree.splits.view(np.uint8).data for tree in trees]), SPLIT),
        np.concatenate([tree.values for tree in trees]),
    )
