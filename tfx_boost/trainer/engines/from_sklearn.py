"""scikit-learn's trees as those of an Ensemble.

Its trees take neither categories nor, in boosting, missing values. Both are encoded as plain
columns, in a way that turns a split on any such column back into one split on the feature.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tfx_boost.model.batch import Feature
from tfx_boost.trainer.engines.conversion import RawTree, float32_boundary

_LARGEST = 2.0**96
"""Beyond any real value, yet small enough for scikit-learn to add a column up in float32."""
_MOST_DENSE_INDICATORS = 256


class Encoding:
    """A category becomes an indicator, and so does a missing one.

    A number with gaps becomes two columns, with the gaps below and above all values, so that each
    split learns where they go. If training had no gaps, later ones are filled with the median.
    """

    def __init__(self, features: Sequence[Feature], training_rows: NDArray) -> None:
        self._sizes = {i: f.n_categories + 1 for i, f in enumerate(features) if f.n_categories}
        numbers = []
        for index in range(len(features)):
            if index not in self._sizes:
                values = training_rows[:, index].clip(-_LARGEST, _LARGEST)
                fills = [-_LARGEST, _LARGEST] if np.isnan(values).any() else [np.median(values)]
                numbers += [(index, fill) for fill in fills]
        self._fills = np.array([fill for _, fill in numbers], np.float32)
        indicators = [(index, code) for index, size in self._sizes.items() for code in range(size)]
        self._feature = np.array([index for index, _ in numbers + indicators])
        self._code = np.array([-1] * len(numbers) + [code for _, code in indicators])

    def encode(self, rows: NDArray) -> NDArray | sparse.csr_matrix:
        numbers = rows[:, self._feature[: len(self._fills)]].clip(-_LARGEST, _LARGEST)
        blocks = [np.where(np.isnan(numbers), self._fills, numbers).astype(np.float32)]
        for index, size in self._sizes.items():
            codes = np.nan_to_num(rows[:, index], nan=size - 1).astype(np.int32)
            blocks.append(sparse.identity(size, np.float32, "csr")[codes])
        if sum(self._sizes.values()) > _MOST_DENSE_INDICATORS:
            return sparse.hstack(blocks, "csr")
        return np.hstack([blocks[0], *(block.toarray() for block in blocks[1:])])  # type: ignore[attr-defined]

    def convert(self, tree: Any, value: NDArray, output: int = 0) -> RawTree:
        """Convert an estimator's `tree_`, whose nodes are to hold `value`."""
        left, right, column = tree.children_left, tree.children_right, tree.feature.clip(min=0)
        feature, code = self._feature[column], self._code[column]
        # An indicator's one category goes right, so its split swaps its sides.
        swapped = (left >= 0) & (code >= 0)
        gap_codes = np.array([self._sizes.get(i, 0) - 1 for i in range(feature.max() + 1)])
        is_gap = code == gap_codes[feature]
        fill = np.append(self._fills, 0)[column.clip(max=len(self._fills))]
        error = tree.weighted_n_node_samples * tree.impurity
        return RawTree(
            left=np.where(swapped, right, left),
            right=np.where(swapped, left, right),
            feature=feature,
            threshold=float32_boundary(tree.threshold, inclusive=True),
            missing_left=np.where(swapped, is_gap, fill <= tree.threshold),
            cover=tree.weighted_n_node_samples,
            gain=error - error[left] - error[right],
            value=value,
            output=output,
            sets={node: [] if is_gap[node] else [code[node]] for node in np.flatnonzero(swapped)},
        )
