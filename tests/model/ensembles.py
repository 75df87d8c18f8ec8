"""Random Ensembles, and rows that probe their splits."""

import numpy as np
from hypothesis import strategies as st

from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.task import Task

# Neighbours in float64 that are one number in float32, and the ends of the line.
AWKWARD = [0.0, -0.0, 5e-324, 0.671, 12345.6789, 2.0**53, 2.0**53 + 2, 1e300, np.inf, -np.inf]


def random_ensemble(
    seed=0,
    *,
    n_categories=(0, 0, 0, 5),
    n_trees=5,
    max_depth=4,
    split_chance=0.8,
    n_classes=0,
    vector_leaves=False,
    empty_chance=0.0,
    zero_chance=0.0,
):
    """`n_categories` is by feature. The last chances are of zero covers and values."""
    rng = np.random.default_rng(seed)
    task = Task({0: "squared", 2: "logistic"}.get(n_classes, "softmax"), n_classes)
    thresholds = np.concatenate([rng.normal(size=30), rng.choice(AWKWARD, 4)])
    feature, children, sets, tree_start = [], [], [], [0]
    for _ in range(n_trees):
        open_nodes = [(0, None)]
        while open_nodes:  # In no particular order: only "parents first" may be relied on.
            depth, parent = open_nodes.pop(rng.integers(len(open_nodes)))
            node = len(feature)
            if parent:
                children[parent[0]][parent[1]] = node
            splits = depth < max_depth and rng.random() < split_chance
            feature.append(rng.integers(len(n_categories)) if splits else LEAF)
            children.append([LEAF, LEAF])
            size = n_categories[feature[-1]] if splits else 0
            sets.append(np.flatnonzero(rng.random(size) < rng.random()))
            if splits:
                open_nodes += [(depth + 1, (node, 0)), (depth + 1, (node, 1))]
        tree_start.append(len(feature))

    n_nodes = len(feature)
    left, right = np.reshape(children, (n_nodes, 2)).T
    cover = rng.lognormal(sigma=2, size=n_nodes) * (rng.random(n_nodes) >= empty_chance)
    for node in reversed(range(n_nodes)):
        if feature[node] != LEAF:
            cover[node] = cover[left[node]] + cover[right[node]]
    width = task.n_outputs if vector_leaves else 1
    return Ensemble(
        task=task,
        link=task.link,
        features=tuple(Feature(f"x{index}", size) for index, size in enumerate(n_categories)),
        base_margin=rng.normal(size=task.n_outputs),
        tree_start=tree_start,
        tree_output=rng.integers(task.n_outputs - width + 1, size=n_trees),
        feature=feature,
        threshold=rng.choice(thresholds, n_nodes),
        missing_left=rng.random(n_nodes) < 0.5,
        left=left,
        right=right,
        cover=cover,
        gain=rng.random(n_nodes) * (np.array(feature) != LEAF),
        value=rng.normal(size=(n_nodes, width)) * (rng.random((n_nodes, width)) >= zero_chance),
        category_start=np.cumsum([0, *map(len, sets)]),
        categories=np.concatenate([[], *sets]),
    )


def probing_rows(ensemble, n_rows, seed=0):
    """Rows on thresholds and one float either side, with missing values and unknown codes."""
    rng = np.random.default_rng(seed)
    rows = np.empty((n_rows, len(ensemble.features)))
    for index, feature in enumerate(ensemble.features):
        if size := feature.n_categories:
            usual, odd = np.arange(size), [-1, 0.5, size, 1e30, np.inf]
        else:
            on = np.append(ensemble.threshold[ensemble.feature == index], 0)
            usual = np.concatenate([on, np.nextafter(on, np.inf), np.nextafter(on, -np.inf)])
            odd = AWKWARD
        kind = rng.random(n_rows)
        others = np.where(kind < 0.9, np.nan, rng.choice(odd, n_rows))
        rows[:, index] = np.where(kind < 0.8, rng.choice(usual, n_rows), others)
    return rows


def ensembles(max_features=6, max_depth=9):
    return st.builds(
        random_ensemble,
        st.integers(0, 2**32),
        n_categories=st.lists(
            st.sampled_from([0, 0, 0, 1, 3, 70, 300]), min_size=1, max_size=max_features
        ),
        n_trees=st.sampled_from([3, 6, 1, 0]),
        max_depth=st.sampled_from([4, max_depth, 6, 2, 1, 0]),
        split_chance=st.sampled_from([0.75, 0.55]),
        n_classes=st.sampled_from([0, 2, 3]),
        vector_leaves=st.booleans(),
        empty_chance=st.sampled_from([0.0, 0.4]),
        zero_chance=st.sampled_from([0.0, 0.7]),
    )
