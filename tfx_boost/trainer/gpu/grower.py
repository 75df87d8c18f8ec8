"""Grows trees on a GPU, a step at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.gpu.counting import count_doubted, list_doubts, no_doubts
from tfx_boost.trainer.gpu.histograms import BIN_CELLS, build, complete, locate
from tfx_boost.trainer.gpu.leaves import ROUTE_SIZE, find_leaves, routes_of
from tfx_boost.trainer.gpu.memory import Mailbox, blocks_for, download, new_stream, upload, zeros
from tfx_boost.trainer.gpu.partition import TILE_ROWS, partition
from tfx_boost.trainer.gpu.search import searching
from tfx_boost.trainer.gpu.step import advance, blank_step
from tfx_boost.trainer.grower.grower import Grower
from tfx_boost.trainer.grower.layout import Layout
from tfx_boost.trainer.grower.workspace import Workspace


class GpuGrower(Grower):
    def __init__(self, layout: Layout, space: Workspace, packed: Any, cluster: Cluster) -> None:
        """`space` is sized as for the CPU. Its arrays of rows and histograms move to the GPU."""
        self.stream = stream = new_stream()
        self._mailbox = Mailbox(stream, blank_step(space))
        step, self._header = self._mailbox.gpu, self._mailbox.host.header[0]
        self._header["tile_rows"] = TILE_ROWS
        self._header["drops_idle"] = space.segments.shape[1] > space.rules[0]["n_lanes"]
        self._header["may_swap"] = cluster.size == 1
        super().__init__(layout, _for_planning(space, self._mailbox.host), cluster)

        (n_blocks, n_rows, n_parts), n_channels = layout.by_row.shape, space.histograms.shape[1]
        n_bins = max(column.n_bins for column in layout.columns)
        self.leaf_of = stream.empty((n_rows,), np.uint32)
        order = stream.empty((2, n_rows), np.uint32)
        histograms = stream.empty(space.histograms.shape, np.int64)
        shape = len(space.jobs), n_channels, n_blocks, n_bins * BIN_CELLS
        self._sums = sums = zeros(stream, shape, np.int64)
        octets = layout.by_row.reshape(n_blocks, n_rows * n_parts)
        bin_start = upload(stream, space.bin_start)
        self._routes = stream.empty((1 + len(space.nodes) * ROUTE_SIZE,), np.uint32)

        n_builders, n_movers = stream.n_processors, 4 * stream.n_processors
        building = [
            self._mailbox.send,
            stream.bind(partition, n_movers, step, layout.by_column, packed, order),
            stream.bind(locate, 1, step),
            stream.bind(build, n_builders, step, octets, packed, order, sums),
        ]
        self._doubts = doubts = no_doubts(stream, space)
        deciding, settling = searching(stream, space, step, histograms, doubts)
        deciding = [
            stream.bind(complete, n_movers, step, sums, bin_start, 8 * n_parts, histograms),
            *deciding,
        ]
        if self._rules["min_samples_leaf"] > 1:
            rows = layout.by_column, packed, order
            deciding += [
                stream.bind(list_doubts, len(space.doubts), step, bin_start, doubts),
                stream.bind(count_doubted, n_movers, step, bin_start, *rows, doubts),
            ]
        else:
            settling = []
        send, fetch = self._mailbox.send, self._mailbox.fetch
        stages = [[*building, *deciding, *settling]]
        if cluster.size > 1:  # Workers reduce between the stages.
            stages = [building, [send, *deciding], settling]
        self._stages = [stream.record(*operations, fetch) for operations in stages]
        arguments = self._routes, layout.by_column, self.leaf_of
        self._find_leaves = stream.record(
            stream.bind(find_leaves, blocks_for(stream, n_rows), *arguments)
        )

    @property
    def most_nodes(self) -> int:
        return len(self._space.nodes)

    def leaves(self) -> NDArray[np.uint32]:
        return download(self.stream, self.leaf_of)

    def follow_pruning(self, ancestors: NDArray[np.uint32]) -> None:
        self._assign_rows()

    def _run(self, channel: int) -> None:
        self._header["channel"] = channel
        while advance(self._space, self._mailbox.host):
            self._stages[0]()
            if self._cluster.size > 1:
                self._finish_with_workers()
            self.stream.wait()
        self._assign_rows()

    def _assign_rows(self) -> None:
        self.stream.copy(self._routes, routes_of(self.tree))
        self._find_leaves()

    def _finish_with_workers(self) -> None:
        _, decide, settle = self._stages
        self._reduce()
        decide()
        self.stream.wait()
        if self._mailbox.host.n_doubts[0]:
            n_candidates = 2 * self._header["n_jobs"]
            gains = download(self.stream, self._doubts.gains, n_candidates)
            counts = download(self.stream, self._doubts.counts, n_candidates)
            self._reduce_counts(gains, counts)
            self.stream.copy(self._doubts.counts, counts)
            settle()

    def _reduce(self) -> None:
        """Sum what was just built, and its row counts, over all workers."""
        n_jobs = self._header["n_jobs"]
        sums, counts = download(self.stream, self._sums, n_jobs), self._mailbox.host.counts[:n_jobs]
        totals = self._cluster.reduce(np.concatenate([counts, sums.ravel()]))
        counts[:] = totals[:n_jobs]
        self.stream.copy(self._sums, totals[n_jobs:])


def _for_planning(space: Workspace, step: Any) -> Workspace:
    """The workspace with one lane and no histograms, which shares its proposals with the step."""
    rules = space.rules[0]
    rules["n_lanes"], rules["small_rows"], rules["is_distributed"] = 1, -1, True
    segments = np.zeros((len(space.nodes), 1, 2), np.int64)
    segments[0, 0, 1] = len(space.leaf_of)
    return space._replace(
        order=np.empty((2, 0), np.uint32),
        segments=segments,
        leaf_of=np.empty(0, np.uint32),
        histograms=np.empty((*space.histograms.shape[:2], 0), np.int64),
        allowed=step.allowed,
        proposals=step.proposals,
        proposed_values=step.proposed_values,
    )
