"""Whole queries, on a worker whose run of rows holds only a part of some."""

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.cluster import Cluster


class WholeQueries:
    """This worker's rows, among the other workers' rows of the same queries, in the table's order.

    Only the values of divided queries travel. If each query's rows are adjacent, there is at most
    one such query between two workers.
    """

    def __init__(self, group: NDArray[np.int64], cluster: Cluster) -> None:
        self._cluster, self._is_needed = cluster, False
        self.own = slice(0, len(group))
        """Where this worker's rows lie in what `complete` returns."""
        if cluster.size == 1:
            return
        ids, n_workers = np.unique(cluster.concatenate(np.unique(group)), return_counts=True)
        self._is_needed = bool((n_workers > 1).any())
        self._lent = np.flatnonzero(np.isin(group, ids[n_workers > 1]))
        borrowed = np.flatnonzero(np.isin(cluster.concatenate(group[self._lent]), group))
        start = cluster.before(len(self._lent))
        self._earlier = borrowed[borrowed < start]
        self._later = borrowed[borrowed >= start + len(self._lent)]
        self.own = slice(len(self._earlier), len(self._earlier) + len(group))

    def complete(self, values: np.ndarray) -> np.ndarray:
        """From a value for each of this worker's rows, one for each row of its queries."""
        if not self._is_needed:
            return values
        lent = self._cluster.concatenate(values[self._lent])
        return np.concatenate([lent[self._earlier], values, lent[self._later]])
