"""Grows one tree after another in the same workspace."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.threads import run_tasks
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.grower import workspace as ws
from tfx_boost.trainer.grower.allocation import allocate_scratch
from tfx_boost.trainer.grower.building import Bins
from tfx_boost.trainer.grower.layout import Layout
from tfx_boost.trainer.grower.quantization import Scale
from tfx_boost.trainer.grower.scheduler import work
from tfx_boost.trainer.grower.tree import Tree
from tfx_boost.trainer.sampling import uniform


class Grower(ABC):
    """Keeps the tree. A subclass keeps the rows, on its device."""

    def __init__(self, layout: Layout, space: ws.Workspace, cluster: Cluster) -> None:
        self._layout, self._space, self._cluster = layout, space, cluster
        self._rules, self._state = space.rules[0], space.state[0]
        self._all_slots = np.arange(len(space.free_slots))[::-1]
        self._new_root = np.array((0, -np.inf, np.inf, 0, 0, 0, ws.NONE, False, True), ws.NODE)

    @property
    def tree(self) -> Tree:
        """A view of the tree, which lasts until the next one is started."""
        space, n_nodes = self._space, self._state["n_nodes"]
        return Tree(space.nodes[:n_nodes], space.splits[:n_nodes], space.values[:n_nodes])

    def start_tree(self, key: int) -> None:
        """Start a tree. `key` decides which columns it samples."""
        space, state = self._space, self._state
        space.nodes[0], space.values[0] = self._new_root, 0.0
        space.free_slots[:] = self._all_slots
        space.state.fill(0)
        state["n_nodes"] = state["n_leaves"] = 1
        state["n_free"] = len(space.free_slots)
        self._rules["key"] = key
        if len(space.tree_columns) < len(self._layout.columns):
            draws = uniform(~key, 0, len(self._layout.columns))
            space.tree_columns[:] = np.sort(np.argsort(draws)[: len(space.tree_columns)])

    def grow(self, channel: int, scale: Scale, noise: float) -> range:
        """Grow the whole tree, or its next layer, and return the new nodes.

        The tree is fitted to the gradients from `channel` on.
        """
        self._rules["unit"], self._rules["is_narrow"] = scale.unit, scale.is_narrow
        self._rules["steps"], self._rules["noise"] = scale.steps, noise
        self._state["last_fresh"] = first_new = self._state["n_nodes"]
        self._run(channel)
        return range(first_new, self._state["n_nodes"])

    @abstractmethod
    def leaves(self) -> NDArray[np.uint32]:
        """Each row's node in the tree as it stands."""

    @abstractmethod
    def follow_pruning(self, ancestors: NDArray[np.uint32]) -> None:
        """Move each node's rows to its surviving ancestor."""

    @abstractmethod
    def _run(self, channel: int) -> None: ...

    def _reduce_counts(self, doubts: np.ndarray, counts: NDArray[np.int64]) -> None:
        """Sum the `counts` of the doubted columns over all workers, in place."""
        candidates, columns = np.nonzero(doubts > -np.inf)
        starts, stops = self._space.bin_start[columns], self._space.bin_start[columns + 1]
        bins = np.concatenate(list(map(np.arange, starts, stops)))
        cells = np.repeat(candidates, stops - starts), bins
        counts[cells] = self._cluster.reduce(counts[cells])


class CpuGrower(Grower):
    def __init__(
        self, layout: Layout, space: ws.Workspace, packed: NDArray[np.int64], cluster: Cluster
    ) -> None:
        super().__init__(layout, space, cluster)
        self._words = packed
        self._scratch = [allocate_scratch(space, layout) for _ in range(self._rules["n_threads"])]

    def leaves(self) -> NDArray[np.uint32]:
        return self._space.leaf_of

    def follow_pruning(self, ancestors: NDArray[np.uint32]) -> None:
        self._space.leaf_of[:] = ancestors[self._space.leaf_of]

    def _run(self, channel: int) -> None:
        space, layout, counters = self._space, self._layout, self._space.counters
        packed = self._words[channel : channel + space.histograms.shape[1]]
        bins = Bins(
            layout.by_column, layout.entries, layout.by_bin, layout.bundles, layout.rest_bins
        )
        self._state["phase"], self._state["first_task"] = ws.START, 0
        counters[:] = 0
        counters[ws.PUBLISHED] = self._rules["n_lanes"]

        def join(thread: int) -> None:
            work(space, self._scratch[thread], layout.by_row, bins, packed)

        while True:
            run_tasks(join, len(self._scratch), len(self._scratch))
            if counters[ws.HALTED] == ws.DONE:
                return
            if self._state["phase"] == ws.SETTLE:
                self._reduce_counts(space.doubts[: 2 * self._state["n_jobs"]], space.counts)
            else:
                self._reduce()
            counters[ws.PUBLISHED] += counters[ws.WITHHELD]
            counters[ws.HALTED] = ws.RUNNING

    def _reduce(self) -> None:
        """Sum the histograms that were just built, and their row counts, over all workers."""
        space = self._space
        built = space.jobs["built"][: self._state["n_jobs"]]
        slots, counts = space.nodes["slot"][built], space.nodes["rows"][built]
        sums = self._cluster.reduce(np.concatenate([counts, space.histograms[slots].ravel()]))
        space.nodes["rows"][built] = sums[: len(built)]
        space.histograms[slots] = sums[len(built) :].reshape(-1, *space.histograms.shape[1:])
