"""What converting any library's trees to an Ensemble has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.task import Link, Task


@dataclass(frozen=True)
class LibraryTree:
    """One tree under the Ensemble's rules, with its root first and the other nodes in any order.

    `left` is negative at a leaf. Only the leaves' `cover` and `value` are read.
    """

    left: NDArray[np.integer]
    right: NDArray[np.integer]
    feature: NDArray[np.integer]
    threshold: NDArray[np.float64]
    missing_left: NDArray[np.bool_]
    cover: NDArray[np.floating]
    gain: NDArray[np.floating]
    value: NDArray[np.floating]
    output: int = 0
    sets: dict[int, ArrayLike] = field(default_factory=dict)
    """For each categorical split, the codes that go left, ascending."""


def assemble(
    trees: Sequence[LibraryTree],
    features: Sequence[Feature],
    task: Task,
    link: Link,
    base_margin: NDArray,
) -> Ensemble:
    """Order the nodes, drop pruned ones, and give inner nodes their leaves' cover and mean."""

    def joined(name: str) -> NDArray:
        return np.concatenate([getattr(tree, name) for tree in trees])

    sizes = [len(tree.left) for tree in trees]
    roots = np.cumsum([0, *sizes[:-1]])
    tree_of = np.repeat(np.arange(len(trees)), sizes)
    is_inner = joined("left") >= 0
    left, right = joined("left") + roots[tree_of], joined("right") + roots[tree_of]

    levels = [roots]
    while len(parents := levels[-1][is_inner[levels[-1]]]):
        levels.append(np.concatenate([left[parents], right[parents]]))
    cover, value = joined("cover").astype(np.float64), joined("value").astype(np.float64)
    for level in reversed(levels):
        parents = level[is_inner[level]]
        a, b = left[parents], right[parents]
        total = cover[parents] = cover[a] + cover[b]
        share = np.divide(cover[a], total, out=np.full(len(a), 0.5), where=total > 0)
        value[parents] = value[b] + share[:, None] * (value[a] - value[b])

    kept = np.concatenate(levels)
    kept = kept[np.argsort(tree_of[kept], kind="stable")]
    index = np.full(len(tree_of), LEAF)
    index[kept] = np.arange(len(kept))
    splits = is_inner[kept]

    sets = {
        index[root + node]: np.asarray(codes, np.int32)
        for root, tree in zip(roots, trees, strict=True)
        for node, codes in tree.sets.items()
        if is_inner[root + node] and index[root + node] != LEAF
    }
    set_sizes = np.zeros(len(kept) + 1, np.int64)
    set_sizes[[node + 1 for node in sets]] = [len(codes) for codes in sets.values()]
    is_numeric = splits.copy()
    is_numeric[list(sets)] = False

    return Ensemble(
        task=task,
        link=link,
        features=tuple(features),
        base_margin=base_margin,
        tree_start=np.append(index[roots], len(kept)),
        tree_output=np.array([tree.output for tree in trees]),
        feature=np.where(splits, joined("feature")[kept], LEAF),
        threshold=np.where(is_numeric, joined("threshold")[kept], 0),
        missing_left=splits & joined("missing_left")[kept],
        left=np.where(splits, index[left[kept] * splits], LEAF),
        right=np.where(splits, index[right[kept] * splits], LEAF),
        cover=cover[kept],
        gain=np.where(splits, joined("gain")[kept], 0),
        value=value[kept],
        category_start=np.cumsum(set_sizes),
        categories=np.concatenate([np.empty(0, np.int32), *(sets[node] for node in sorted(sets))]),
    )


def float32_boundary(threshold: NDArray[np.floating], *, inclusive: bool) -> NDArray[np.float64]:
    """The `t` for which `x <= t` exactly when `float32(x) <= threshold`, or `<` if not `inclusive`.

    XGBoost and scikit-learn round a value to float32 before they compare it.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        last = threshold.astype(np.float32)
        too_high = last > threshold if inclusive else last >= threshold
        last = np.where(too_high, np.nextafter(last, np.float32(-np.inf)), last)
        middle = (
            last.astype(np.float64) / 2
            + np.nextafter(last, np.float32(np.inf)).astype(np.float64) / 2
        )
        return np.where(middle.astype(np.float32) == last, middle, np.nextafter(middle, -np.inf))
