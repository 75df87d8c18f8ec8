"""The flat tree model that every engine yields."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.batch import Feature
from tfx_boost.model.task import Link, Task

LEAF = -1

ARRAY_TYPES = {
    "base_margin": np.float64,
    "tree_start": np.int64,
    "tree_output": np.int32,
    "feature": np.int32,
    "threshold": np.float64,
    "missing_left": np.bool_,
    "left": np.int32,
    "right": np.int32,
    "cover": np.float64,
    "gain": np.float64,
    "value": np.float64,
    "category_start": np.int64,
    "categories": np.int32,
}


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Trees whose leaves add up to a margin.

    A row's margin is `base_margin`, plus its offset if it has one, plus the `value` of the leaf
    that it reaches in each tree. At a split, NaN follows `missing_left`; a number goes left if it
    is `<= threshold` in float64; a category goes left if its code is in the node's set. A value
    that is not one of a categorical feature's codes is missing.

    Do not change the arrays in place: look-up tables are built from them once and kept.
    """

    task: Task
    link: Link
    features: tuple[Feature, ...]
    base_margin: NDArray[np.float64]
    """Shape (outputs,)."""

    tree_start: NDArray[np.int64]
    """Shape (trees + 1,). A tree's root comes first, and each node comes before its children."""
    tree_output: NDArray[np.int32]
    """Shape (trees,). The first output that the tree adds to."""

    feature: NDArray[np.int32]
    """Shape (nodes,), like the arrays below. `LEAF` marks a leaf."""
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    left: NDArray[np.int32]
    """An index into all nodes, not into the tree's."""
    right: NDArray[np.int32]
    cover: NDArray[np.float64]
    """How much training weight reached the node: the sum of its children's."""
    gain: NDArray[np.float64]
    value: NDArray[np.float64]
    """Shape (nodes, 1), or (nodes, outputs) for vector leaves. Inner nodes hold one too."""

    category_start: NDArray[np.int64]
    """Shape (nodes + 1,). Where each node's set lies in `categories`."""
    categories: NDArray[np.int32]
    """The codes that go left, ascending within a node."""

    offset_name: str | None = None
    """The exposure column, whose log is a row's offset."""
    loss_parameters: dict[str, float] = field(default_factory=dict)
    """What metrics need to know of the loss, such as `quantile`."""

    def __post_init__(self) -> None:
        # One type and layout for each array, so that each kernel is compiled once.
        for name, dtype in ARRAY_TYPES.items():
            object.__setattr__(self, name, np.require(getattr(self, name), dtype, ["C", "W"]))

    @property
    def n_trees(self) -> int:
        return len(self.tree_output)

    @property
    def n_outputs(self) -> int:
        return len(self.base_margin)

    def tree_of_node(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(self.n_trees), np.diff(self.tree_start))

    def parents(self, splits: NDArray[np.integer]) -> NDArray[np.int64]:
        """For each node, the place in `splits` of the split above it, or else `LEAF`."""
        parents = np.full(len(self.feature), LEAF)
        parents[self.left[splits]] = parents[self.right[splits]] = np.arange(len(splits))
        return parents

    def levels(self) -> Iterator[NDArray[np.integer]]:
        """The nodes at each depth: the left children of the level above, then its right ones."""
        nodes = self.tree_start[:-1]
        while len(nodes):
            yield nodes
            splits = nodes[self.feature[nodes] != LEAF]
            nodes = np.concatenate([self.left[splits], self.right[splits]])


def from_nodes(kept: NDArray, roots: NDArray, is_split: NDArray, **fields: Any) -> Ensemble:
    """An Ensemble of the `kept` nodes, numbered anew in that order.

    The `fields` that only a split needs, with its `set_size`, are given for the kept splits alone.
    """
    number = np.full(len(is_split), LEAF)
    number[kept] = np.arange(len(kept))
    fields["left"], fields["right"] = number[fields["left"]], number[fields["right"]]
    at_splits = is_split[kept]
    for name in ("feature", "left", "right", "threshold", "missing_left", "gain", "set_size"):
        at_leaves = LEAF if name in ("feature", "left", "right") else 0
        array = np.full(len(kept), at_leaves, fields[name].dtype)
        array[at_splits] = fields[name]
        fields[name] = array
    fields["category_start"] = np.append(0, np.cumsum(fields.pop("set_size")))
    return Ensemble(tree_start=np.append(number[roots], len(kept)), **fields)


Result = TypeVar("Result")


def once_per_ensemble(compute: Callable[[Ensemble], Result]) -> Callable[[Ensemble], Result]:
    """Keep the result of `compute` for as long as its Ensemble lives."""
    results: WeakKeyDictionary[Ensemble, Result] = WeakKeyDictionary()

    @wraps(compute)
    def cached(ensemble: Ensemble) -> Result:
        if ensemble not in results:
            results[ensemble] = compute(ensemble)
        return results[ensemble]

    return cached
