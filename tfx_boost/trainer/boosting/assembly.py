"""Turns grown trees, which speak of bins, into an Ensemble, which speaks of features."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tfx_boost.model.ensemble import Ensemble, from_nodes
from tfx_boost.trainer.boosting.booster import Booster
from tfx_boost.trainer.grower.tree import join_trees
from tfx_boost.trainer.grower.workspace import MAX_BINS, MISSING_BIN
from tfx_boost.trainer.preparation.binning import BinnedColumn, tables_of
from tfx_boost.trainer.preparation.data import TrainingData

_SET_CELLS = 2**22


def assemble(booster: Booster, n_rounds: int, data: TrainingData) -> Ensemble:
    """The trees of the first `n_rounds`."""
    rows, task, settings = data.rows, data.task, booster.settings
    grown = [tree for trees in booster.rounds[:n_rounds] for tree in trees]
    sizes = [len(one.covers) for one in grown]
    roots = np.cumsum([0, *sizes[:-1]])
    joined = join_trees([one.tree for one in grown])
    is_split, value = joined.nodes["is_split"].copy(), joined.values
    depth = joined.nodes["depth"].astype(np.int8)  # Compact, as each level scans them all.
    left = joined.nodes["left"] + np.repeat(roots, sizes)
    cover = rows.cluster.reduce(np.concatenate([one.covers for one in grown]))

    for level in range(depth.max() - 1, -1, -1):
        nodes = np.flatnonzero(is_split & (depth == level))
        children = left[nodes], left[nodes] + 1
        cover[nodes] = cover[children[0]] + cover[children[1]]
        if settings.growth != "layer":  # There an inner node keeps the value that it had as a leaf.
            value[nodes] = sum(value[c] * (cover[c] / cover[nodes])[:, None] for c in children)

    is_kept = depth == 0
    is_kept[left[is_split]] = is_kept[left[is_split] + 1] = True
    kept = np.flatnonzero(is_kept)
    splits = joined.splits.compress(is_split)
    feature, threshold, missing_left = _conditions(splits, booster.columns)
    is_swapped, set_sizes, categories = _category_sets(splits, booster.columns)

    value, base_margin, link = value[kept], booster.constant, task.link
    if settings.is_forest and task.is_classifier:
        value = np.hstack([1 - value, value]) if task.n_classes == 2 else value
        value = value.clip(0, 1) / value.clip(0, 1).sum(axis=1, keepdims=True)
        base_margin, link = np.zeros(task.n_classes), "identity"
    return from_nodes(
        kept,
        roots,
        is_split,
        task=task,
        link=link,
        features=rows.features,
        base_margin=base_margin,
        tree_output=np.array([one.output for one in grown], np.int32),
        feature=feature,
        threshold=threshold,
        missing_left=missing_left ^ is_swapped,
        left=left[is_split] + is_swapped,
        right=left[is_split] + ~is_swapped,
        gain=splits["gain"].clip(min=0),
        set_size=set_sizes,
        cover=cover[kept] * float(booster.cover_unit),
        value=value / n_rounds if settings.is_forest else value,
        categories=categories,
        loss_parameters=data.objective.parameters,
    )


def _conditions(splits: np.ndarray, columns: Sequence[BinnedColumn]) -> tuple[np.ndarray, ...]:
    """Each split's feature and threshold, and whether missing values go left."""
    feature = np.array([column.feature for column in columns])[splits["column"]]
    is_numeric = np.array([column.edges is not None for column in columns])[splits["column"]]
    # Above the last edge, at infinity, lies the split of all numbers from the missing ones.
    edge = tables_of(columns).edges[splits["column"], splits["last_left_bin"] - 1]
    missing_left = (splits["left_bins"][:, 0] >> MISSING_BIN & 1).astype(np.bool_)
    return feature, np.where(is_numeric, edge, 0.0), missing_left


def _category_sets(
    splits: np.ndarray, columns: Sequence[BinnedColumn]
) -> tuple[NDArray[np.bool_], NDArray[np.int64], NDArray[np.int32]]:
    """Which splits swap their sides to list the smaller set, the sets' sizes, and their codes."""
    is_swapped, sizes = np.zeros(len(splits), np.bool_), np.zeros(len(splits), np.int64)
    parts = []
    for index, column in enumerate(columns):
        if column.category_bins is None:
            continue
        of_column = np.flatnonzero(splits["column"] == index)
        step = max(_SET_CELLS // max(len(column.category_bins), MAX_BINS), 1)
        for some in np.split(of_column, range(step, len(of_column), step)):
            bits = np.unpackbits(splits["left_bins"][some].view(np.uint8), 1, bitorder="little")
            goes_left = bits.view(np.bool_)[:, column.category_bins]
            is_swapped[some] = 2 * goes_left.sum(axis=1) > goes_left.shape[1]
            goes_left ^= is_swapped[some, None]
            sizes[some] = goes_left.sum(axis=1)
            parts.append((some, np.nonzero(goes_left)[1].astype(np.int32)))
    categories, ends = np.empty(sizes.sum(), np.int32), np.cumsum(sizes)
    for some, codes in parts:
        shifts = np.repeat(ends[some] - np.cumsum(sizes[some]), sizes[some])
        categories[np.arange(len(codes)) + shifts] = codes
    return is_swapped, sizes, categories
