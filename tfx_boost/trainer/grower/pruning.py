"""Undoes splits that gained too little, once a tree is complete."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.grower.tree import Tree


def prune(tree: Tree, min_gain: float) -> NDArray[np.uint32]:
    """Prune from the leaves upward, and return each node's surviving ancestor, or itself."""
    is_split, left, depth = (tree.nodes[name] for name in ("is_split", "left", "depth"))
    is_weak = is_split & (tree.splits["gain"] <= min_gain)
    undone = []
    for level in np.unique(depth[is_weak])[::-1]:
        nodes = np.flatnonzero(is_weak & (depth == level))
        nodes = nodes[~is_split[left[nodes]] & ~is_split[left[nodes] + 1]]
        is_split[nodes] = False
        undone.append(nodes)
    ancestors = np.arange(len(is_split), dtype=np.uint32)
    for nodes in reversed(undone):
        ancestors[left[nodes]] = ancestors[left[nodes] + 1] = ancestors[nodes]
    return ancestors
