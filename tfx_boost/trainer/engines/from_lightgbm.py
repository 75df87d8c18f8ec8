"""A LightGBM model as an Ensemble."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tfx_boost.errors import ModelError
from tfx_boost.model.batch import Feature
from tfx_boost.model.ensemble import LEAF, Ensemble
from tfx_boost.model.task import Task
from tfx_boost.trainer.engines.conversion import RawTree, assemble

_ZERO = float(np.float32(1e-35))
"""LightGBM reads a value no further than this from zero as zero."""
_IS_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def from_lightgbm(
    text: str, features: Sequence[Feature], task: Task, base_margin: NDArray[np.float64]
) -> Ensemble:
    """Convert what `Booster.model_to_string` gives. Covers are LightGBM's: counts of rows."""
    blocks = text.split("\nend of trees")[0].split("\nTree=")[1:]
    trees = [_convert_tree(block, index % task.n_outputs) for index, block in enumerate(blocks)]
    return assemble(trees, features, task, task.link, base_margin)


def _convert_tree(block: str, output: int) -> RawTree:
    fields = dict(line.split("=") for line in block.splitlines() if "=" in line)

    def read(name: str, dtype: DTypeLike = np.int64) -> NDArray:
        return np.array(fields.get(name, "").split(), dtype)

    kind, threshold = read("decision_type"), read("threshold", np.float64)
    if fields["is_linear"] != "0" or (kind & _ZERO_IS_MISSING).any():
        raise ModelError("LightGBM's linear_tree and zero_as_missing cannot be converted.")
    is_categorical = kind & _IS_CATEGORICAL > 0
    words, bounds = read("cat_threshold", "<u4"), read("cat_boundaries")
    sets: dict[int, ArrayLike] = {}
    for node in np.flatnonzero(is_categorical):
        start, stop = bounds[int(threshold[node]) :][:2]
        sets[node] = np.flatnonzero(np.unpackbits(words[start:stop].view("u1"), bitorder="little"))

    # A feature that had no missing values in training compares NaN as zero.
    missing_left = np.where(kind & _NAN_IS_MISSING, kind & _DEFAULT_LEFT > 0, threshold >= 0)
    beside_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    n_splits, value = len(kind), read("leaf_value", np.float64)

    # The splits come first here, then the leaves, which LightGBM numbers from -1 downward.
    def at_splits(values: NDArray, at_leaves: float = 0) -> NDArray:
        return np.pad(values, (0, len(value)), constant_values=at_leaves)

    def children(name: str) -> NDArray:
        return at_splits(np.where(read(name) < 0, n_splits + ~read(name), read(name)), LEAF)

    return RawTree(
        left=children("left_child"),
        right=children("right_child"),
        feature=at_splits(read("split_feature")),
        threshold=at_splits(np.where(np.abs(threshold) <= _ZERO, beside_zero, threshold)),
        missing_left=at_splits(missing_left & ~is_categorical),
        cover=np.pad(read("leaf_count", np.float64), (n_splits, 0)) if n_splits else np.ones(1),
        gain=at_splits(read("split_gain", np.float64)),
        value=np.pad(value, (n_splits, 0))[:, None],
        output=output,
        sets=sets,
    )
