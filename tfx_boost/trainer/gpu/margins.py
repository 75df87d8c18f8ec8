"""Every row's margins, on a GPU."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from tfx_boost.trainer.boosting.margins import Margins, cover_of
from tfx_boost.trainer.gpu.compiling import THREADS, device_function, gpu_kernel
from tfx_boost.trainer.gpu.grower import GpuGrower
from tfx_boost.trainer.gpu.leaves import ROWS_IN_FLIGHT
from tfx_boost.trainer.gpu.measuring import measuring
from tfx_boost.trainer.gpu.memory import Mailbox, blocks_for, download, new_stream, upload
from tfx_boost.trainer.gpu.porting import port
from tfx_boost.trainer.gpu.stream import Operation
from tfx_boost.trainer.gpu.team import barrier, block_share, each
from tfx_boost.trainer.losses.loss import Loss

_SHARED_NODES = 1024
_LOW_BITS = 15
"""A block sums the covers of its 2**15 rows in two parts, which each stay within 32 bits."""


class _Target(NamedTuple):
    output: np.ndarray


class GpuMargins(Margins):
    def __init__(self, start: np.ndarray, weight: Any, cover_unit: float) -> None:
        self._stream = stream = new_stream()
        self._weight, self._per_weight = weight, 1 / cover_unit
        self._adders: dict[GpuGrower, Callable[[np.ndarray, int], NDArray[np.int64]]] = {}
        self.values = stream.empty(start.shape, np.float64)
        if start.strides[1]:
            self.write(start)
        else:
            constants = upload(stream, start[:, :1])
            stream.bind(fill, blocks_for(stream, start.shape[1]), constants, self.values)()
            stream.wait()

    def read(self) -> NDArray[np.float64]:
        return download(self._stream, self.values)

    def write(self, values: NDArray[np.float64]) -> None:
        self._stream.copy(self.values, np.ascontiguousarray(values))
        self._stream.wait()

    def watch(self, rows: NDArray[np.intp]) -> Callable[[], NDArray[np.float64]]:
        gathering, margins = self._gathering(rows)
        run = self._stream.record(gathering)

        def take() -> NDArray[np.float64]:
            run()
            return download(self._stream, margins)

        return take

    def watch_loss(self, rows: NDArray[np.intp], loss: Loss) -> Callable[[], float]:
        if loss.value_kernel is None:
            return super().watch_loss(rows, loss)
        measure = measuring(self._stream, loss, *self._gathering(rows))
        return lambda: loss.targets.cluster.total_by_exponent(measure())

    def _gathering(self, rows: NDArray[np.intp]) -> tuple[Operation, Any]:
        """An operation that copies these rows' margins, and the array that it fills."""
        stream = self._stream
        out = stream.empty((len(self.values), len(rows)), np.float64)
        n_blocks = blocks_for(stream, 32 * len(rows))
        return stream.bind(gather, n_blocks, self.values, upload(stream, rows), out), out

    def add(self, grower: GpuGrower, steps: np.ndarray, output: int) -> NDArray[np.int64]:
        if grower not in self._adders:
            self._adders[grower] = self._adder(grower, steps.shape[1])
        return self._adders[grower](steps, output)

    def _adder(self, grower: GpuGrower, width: int) -> Callable[..., NDArray[np.int64]]:
        """It works in the grower's stream, behind the kernel that finds the rows' leaves."""
        stream, leaf_of = grower.stream, grower.leaf_of
        target = Mailbox(stream, _Target(np.zeros(1, np.int64)))
        steps = stream.empty((grower.most_nodes, width), np.float64)
        covers = stream.empty((grower.most_nodes,), np.int64)
        arguments = target.gpu, leaf_of, steps, self.values, self._weight, self._per_weight, covers
        adding = stream.record(
            target.send, stream.bind(add_steps, blocks_for(stream, len(leaf_of)), *arguments)
        )

        def add(new_steps: np.ndarray, output: int) -> NDArray[np.int64]:
            target.host.output[0] = output
            stream.copy(steps, np.ascontiguousarray(new_steps))
            stream.copy(covers, np.zeros(len(new_steps), np.int64))
            adding()
            return download(stream, covers, len(new_steps))

        return add


_cover_of = port(cover_of)


@gpu_kernel()
def add_steps(
    target: _Target,
    leaf_of: np.ndarray,
    steps: np.ndarray,
    margins: np.ndarray,
    weight: np.ndarray,
    per_weight: float,
    covers: np.ndarray,
) -> None:
    parts = cuda.shared.array((2, _SHARED_NODES), np.int32)
    for node in each(min(len(covers), _SHARED_NODES)):
        parts[0, node] = parts[1, node] = 0
    barrier()
    (start, stop), first = block_share(len(leaf_of)), target.output[0]
    for output in range(steps.shape[1]):
        _add_output(leaf_of[start:stop], steps[:, output], margins[first + output][start:stop])
    own_leaves, own_weight = leaf_of[start:stop], weight[start:stop]
    for row in each(stop - start):
        leaf, cover = own_leaves[np.uint32(row)], _cover_of(own_weight, row, per_weight)
        if leaf >= _SHARED_NODES:
            cuda.atomic.add(covers, leaf, cover)
            continue
        cuda.atomic.add(parts[0], leaf, np.int32(cover & 2**_LOW_BITS - 1))
        if cover >> _LOW_BITS:
            cuda.atomic.add(parts[1], leaf, np.int32(cover >> _LOW_BITS))
    barrier()
    for node in each(min(len(covers), _SHARED_NODES)):
        total = (np.int64(parts[1, node]) << _LOW_BITS) + parts[0, node]
        if total:
            cuda.atomic.add(covers, node, total)


@device_function
def _add_output(leaves: np.ndarray, steps: np.ndarray, margins: np.ndarray) -> None:
    sums = cuda.local.array(ROWS_IN_FLIGHT, np.float64)
    for first in range(cuda.threadIdx.x, len(leaves), ROWS_IN_FLIGHT * THREADS):
        for ahead in range(ROWS_IN_FLIGHT):
            row = np.uint32(min(first + ahead * THREADS, len(leaves) - 1))
            sums[ahead] = margins[row] + steps[leaves[row]]
        for ahead in range(ROWS_IN_FLIGHT):
            if first + ahead * THREADS < len(leaves):
                margins[np.uint32(first + ahead * THREADS)] = sums[ahead]


@gpu_kernel()
def fill(constants: np.ndarray, margins: np.ndarray) -> None:
    start, stop = block_share(margins.shape[1])
    for output in range(len(margins)):
        for row in each(start, stop):
            margins[output, row] = constants[output, 0]


@gpu_kernel()
def gather(margins: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    start, stop = block_share(len(rows))
    for output in range(len(margins)):
        for place in each(start, stop):
            out[output, place] = margins[output, rows[place]]
