"""What converting any library's trees to an Ensemble has in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import Ensemble, from_nodes
from tfx_boost.model.task import Link, Task


@dataclass(frozen=True)
class RawTree:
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
    trees: Sequence[RawTree],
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
    splits = kept[is_inner[kept]]
    all_sets = {
        root + node: np.asarray(codes, np.int32)
        for root, tree in zip(roots, trees, strict=True)
        for node, codes in tree.sets.items()
    }
    is_categorical = np.isin(splits, list(all_sets))
    sets = [all_sets[node] for node in splits[is_categorical]]
    set_size = np.zeros(len(splits), np.int64)
    set_size[is_categorical] = list(map(len, sets))
    return from_nodes(
        kept,
        roots,
        is_inner,
        task=task,
        link=link,
        features=tuple(features),
        base_margin=base_margin,
        tree_output=np.array([tree.output for tree in trees]),
        feature=joined("feature")[splits],
        threshold=np.where(is_categorical, 0, joined("threshold")[splits]),
        missing_left=joined("missing_left")[splits],
        left=left[splits],
        right=right[splits],
        gain=joined("gain")[splits],
        set_size=set_size,
        cover=cover[kept],
        value=value[kept],
        categories=np.concatenate([np.empty(0, np.int32), *sets]),
    )


def float32_boundary(threshold: NDArray[np.floating], *, inclusive: bool) -> NDArray[np.float64]:
    """The `t` for which `x <= t` exactly when `float32(x) <= threshold`, or `<` if not `inclusive`.

    XGBoost and scikit-learn round a value to float32 before they compare it.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        last = threshold.astype(np.float32)
        too_high = last > threshold if inclusive else last >= threshold
        last = np.where(too_high, np.nextafter(last, np.float32(-np.inf)), last)
        after = np.nextafter(last, np.float32(np.inf))
        middle = last.astype(np.float64) / 2 + after.astype(np.float64) / 2
        return np.where(middle.astype(np.float32) == last, middle, np.nextafter(middle, -np.inf))
