"""An Ensemble as ONNX's `TreeEnsemble`, with thresholds, leaves and sums in float64.

That operator has category sets, but some releases of ONNX Runtime copy a subtree for each member.
So each distinct set becomes a column of 0 and 1, from a table of bits, and is split as a number.
"""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.export.onnx.graph import ML, Tensor, concat
from tfx_boost.model.ensemble import LEAF, Ensemble

_WORD = 32
"""So many sets of one feature are looked up at once."""
_VALUES_PER_CHUNK = 1 << 18
"""Larger batches are cut up, so that the sets' columns need little memory."""


def margins_of(features: Tensor, ensemble: Ensemble) -> Tensor:
    """From (rows, features) to (rows, outputs), without the offset. A code is valid, or NaN."""
    graph, n_outputs, width = features.graph, ensemble.n_outputs, ensemble.value.shape[1]
    roots = ensemble.tree_start[:-1]
    is_grown = ensemble.feature[roots] != LEAF
    base = ensemble.base_margin.copy()
    outputs = ensemble.tree_output[~is_grown, None] + np.arange(width)
    np.add.at(base, outputs, ensemble.value[roots[~is_grown]])
    if not is_grown.any():
        return features.like(base).op("Expand", concat([features.size(), graph.tensor([1])]))

    sets = _Sets(ensemble)
    values_per_row = sets.n_columns + (ensemble.n_trees * width if width > 1 else 0)
    size = max(_VALUES_PER_CHUNK // values_per_row, 1)

    def of_chunk(number: Tensor) -> Tensor:
        start = number * [size]
        sums = _sums(sets.beside(features[start : start + size]), ensemble, sets, roots[is_grown])
        return concat([sums, sums.like(np.zeros((size, n_outputs)))])[:size]

    if not sets.words and width == 1:
        return _sums(features, ensemble, sets, roots[is_grown]) + base
    n_rows = features.size()
    chunks = graph.repeat((n_rows + (size - 1)) / size, of_chunk, [size, n_outputs])
    return chunks.reshape(-1, n_outputs)[:n_rows] + base


class _Sets:
    """The categorical splits as columns after the features, each 1 where a row goes left."""

    def __init__(self, ensemble: Ensemble) -> None:
        self.column = ensemble.feature.astype(np.int64)
        """The column that each node splits."""
        self.words: list[NDArray[np.uint8]] = []
        """Each of shape (kinds of category, bytes). Kind 0 is that of a missing value."""
        self.n_columns = len(ensemble.features)
        self._features: list[int] = []
        self._kinds: list[NDArray[np.intp]] = []
        for index, feature in enumerate(ensemble.features):
            if feature.n_categories:
                nodes = np.flatnonzero(ensemble.feature == index)
                if len(nodes):
                    self._add(ensemble, index, nodes)

    def _add(self, ensemble: Ensemble, feature: int, nodes: NDArray[np.intp]) -> None:
        distinct: dict[tuple[bool, bytes], int] = {}
        for node in nodes:
            codes = ensemble.categories[slice(*ensemble.category_start[node : node + 2])]
            key = bool(ensemble.missing_left[node]), codes.tobytes()
            self.column[node] = self.n_columns + distinct.setdefault(key, len(distinct))
        n_words = -(-len(distinct) // _WORD)
        bits = np.zeros((1 + ensemble.features[feature].n_categories, n_words * _WORD // 8), "u1")
        for number, (missing_left, members) in enumerate(distinct):
            bits[np.frombuffer(members, np.int32) + 1, number // 8] |= 128 >> number % 8
            bits[0, number // 8] |= missing_left * 128 >> number % 8
        # Categories that go the same way everywhere, as most rare ones do, share a row.
        rows: dict[bytes, int] = {}
        self._kinds.append(np.array([rows.setdefault(it.tobytes(), len(rows)) for it in bits])[1:])
        table = np.frombuffer(b"".join(rows), np.uint8).reshape(len(rows), -1)
        self.words += np.split(table, n_words, axis=1)
        self._features += [feature] * n_words
        self.n_columns += n_words * _WORD

    def beside(self, features: Tensor) -> Tensor:
        if not self.words:
            return features
        graph, count = features.graph, len(self._kinds)
        columns, slots = np.unique(self._features, return_inverse=True)
        kind_of = {
            code * count + slot: kind
            for slot, kinds in enumerate(self._kinds)
            for code, kind in enumerate(kinds.tolist())
        }
        kinds = (features.take(columns, 1) * count + np.arange(count)).look_up(kind_of, 0)
        starts = np.cumsum([0, *map(len, self.words[:-1])])
        packed = graph.tensor(np.concatenate(self.words)).take(kinds.take(slots, 1) + starts)
        bits_of_byte = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
        bits = features.like(bits_of_byte).take(packed.cast(np.int32))
        return concat([features, bits.reshape(-1, len(self.words) * _WORD)], 1)


def _sums(columns: Tensor, ensemble: Ensemble, sets: _Sets, roots: NDArray[np.int64]) -> Tensor:
    is_leaf = ensemble.feature == LEAF
    splits, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf)
    # ONNX numbers the splits and the leaves apart, but ONNX Runtime 1.23 takes a root for a leaf if
    # its children have one number. So a leaf beside a split there gets a higher one than any split.
    children = np.stack([ensemble.left[roots], ensemble.right[roots]])
    is_last = np.isin(leaves, children[is_leaf[children] & ~is_leaf[children[::-1]]])
    leaves = leaves[np.argsort(is_last, kind="stable")]
    number, values = np.empty(len(is_leaf), int), ensemble.value[leaves]
    number[splits], number[leaves] = np.arange(len(splits)), np.arange(len(leaves))
    is_set = sets.column[splits] >= len(ensemble.features)
    left, right = ensemble.left[splits], ensemble.right[splits]
    low, high = np.where(is_set, right, left), np.where(is_set, left, right)

    trees, has_vectors = ensemble.tree_of_node()[leaves], values.shape[1] > 1
    if has_vectors:
        # A leaf there holds one number. So each tree gets an output, which says what leaf it was.
        values = np.vstack([np.zeros_like(values[0]), values])
        n_targets, targets, weights = ensemble.n_trees, trees, np.arange(1.0, len(values))
    else:
        n_targets, targets, weights = ensemble.n_outputs, ensemble.tree_output[trees], values[:, 0]
    found = columns.op(
        "TreeEnsemble",
        domain=ML,
        n_targets=n_targets,
        tree_roots=number[roots].tolist(),
        nodes_modes=np.zeros(len(splits), np.uint8),  # Each asks for `<=`.
        nodes_featureids=sets.column[splits].tolist(),
        nodes_splits=np.where(is_set, 0.5, ensemble.threshold[splits]),
        nodes_missing_value_tracks_true=ensemble.missing_left[splits].astype(int).tolist(),
        nodes_truenodeids=number[low].tolist(),
        nodes_trueleafs=is_leaf[low].astype(int).tolist(),
        nodes_falsenodeids=number[high].tolist(),
        nodes_falseleafs=is_leaf[high].astype(int).tolist(),
        leaf_targetids=targets.tolist(),
        leaf_weights=weights,
    )
    return found.like(values).take(found.cast(np.int64)).sum(1) if has_vectors else found
