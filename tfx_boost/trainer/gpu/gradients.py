"""Runs the CPU's passes over the rows on a GPU, with a block as the team for each run of rows."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numba import cuda
from numpy.typing import NDArray

from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.boosting.gradients import Gradients
from tfx_boost.trainer.gpu.compiling import Kernel, gpu_kernel
from tfx_boost.trainer.gpu.margins import GpuMargins
from tfx_boost.trainer.gpu.memory import Mailbox, blocks_for, new_stream, upload, zeros
from tfx_boost.trainer.gpu.porting import port, specialize
from tfx_boost.trainer.gpu.stream import Operation
from tfx_boost.trainer.gpu.team import block_share
from tfx_boost.trainer.grower.quantization import quantize, weigh
from tfx_boost.trainer.losses.classification import Softmax, softmax_gradients
from tfx_boost.trainer.losses.loss import Loss, Pointwise
from tfx_boost.trainer.resolved_settings import ResolvedSettings
from tfx_boost.trainer.sampling import sample_weights

_SHARES_BYTES = 2**26


class _Round(NamedTuple):
    key: np.ndarray
    sizes: np.ndarray
    units: np.ndarray
    shifts: np.ndarray
    sums: np.ndarray


class GpuGradients(Gradients):
    def __init__(
        self, loss: Loss, settings: ResolvedSettings, margins: GpuMargins, label: Any, weight: Any
    ) -> None:
        super().__init__(loss, settings, len(margins.values))
        self._margins, n_channels = margins, self._n_channels
        self._stream = stream = new_stream()
        self.packed = zeros(stream, (n_channels, self._n_rows), np.int64)
        pairs, n_blocks = self.packed.view(np.float32), blocks_for(stream, self._n_rows)
        self._mailbox = mailbox = Mailbox(
            stream,
            _Round(
                key=np.zeros(1, np.int64),
                sizes=np.zeros((n_channels, 3, 2), np.int64),
                units=np.zeros((n_channels, 2)),
                shifts=np.zeros(n_channels, np.int64),
                sums=np.zeros((n_channels, 2), np.int64),
            ),
        )

        computing = self._computing(label, pairs, n_blocks)
        self._host_pairs = None if computing else np.zeros(pairs.shape, np.float32)
        if self._cutoffs is not None:
            given, weight = weight, stream.empty((self._n_rows,), np.float64)
            arguments = self._cluster.first_row, upload(stream, self._cutoffs), given, weight
            computing.append(stream.bind(sample_rows, n_blocks, mailbox.gpu, *arguments))
        weighing = stream.bind(weigh_rows, n_blocks, mailbox.gpu, pairs, weight)
        self._weigh = stream.record(mailbox.send, *computing, weighing, mailbox.fetch)
        rounding = stream.bind(quantize_rows, n_blocks, mailbox.gpu, self.packed.view(np.int32))
        self._round = stream.record(mailbox.send, rounding, mailbox.fetch)

    def _computing(self, label: Any, pairs: Any, n_blocks: int) -> list[Operation]:
        """Empty if the loss has no kernel."""
        loss, stream, margins = self._loss, self._stream, self._margins.values
        if isinstance(loss, Pointwise):
            kernel = pointwise_kernel(loss.derivative)
            return [stream.bind(kernel, n_blocks, label, margins, loss.parameter, pairs)]
        if isinstance(loss, Softmax):
            shape = len(margins) + 1, softmax_rows.threads
            n_blocks = min(n_blocks, _SHARES_BYTES // (8 * shape[0] * shape[1]) + 1)
            shares = stream.empty((n_blocks, *shape), np.float64)
            return [stream.bind(softmax_rows, n_blocks, label, margins, shares, pairs)]
        return []

    def _compute(self, key: int) -> NDArray[np.int64]:
        if self._host_pairs is not None:
            margins = self._margins.read()
            compute = functools.partial(self._loss.fill_gradients, margins, self._host_pairs)
            if self._loss.is_row_by_row:
                run_ranges(compute, self._n_rows, self._step, self._n_threads)
            else:
                compute(0, self._n_rows)
            self._stream.copy(self.packed, self._host_pairs)
        this_round = self._mailbox.host
        this_round.key[0], this_round.sizes[:] = key, 0
        self._weigh()
        self._stream.wait()
        return this_round.sizes[None].copy()

    def _quantize(self, units: np.ndarray, shifts: np.ndarray) -> NDArray[np.int64]:
        this_round = self._mailbox.host
        this_round.units[:], this_round.shifts[:], this_round.sums[:] = units, shifts, 0
        self._round()
        self._stream.wait()
        return this_round.sums.copy()


_softmax, _sample = port(softmax_gradients), port(sample_weights)
_weigh, _quantize = port(weigh), port(quantize)
_shared: Any = None


def _pointwise_rows(
    label: np.ndarray, margins: np.ndarray, parameter: float, pairs: np.ndarray
) -> None:
    start, stop = block_share(len(label))
    own_pairs = pairs[0][2 * start : 2 * stop]
    _shared(label[start:stop], margins[0][start:stop], parameter, own_pairs)


@functools.cache
def pointwise_kernel(derivative: Any) -> Kernel:
    return specialize(_pointwise_rows, derivative)


@gpu_kernel()
def softmax_rows(
    label: np.ndarray, margins: np.ndarray, shares: np.ndarray, pairs: np.ndarray
) -> None:
    start, stop = block_share(len(label))
    _softmax(label, margins, pairs, start, stop, shares[cuda.blockIdx.x])


@gpu_kernel()
def sample_rows(
    this_round: _Round, first_row: int, cutoffs: np.ndarray, weight: np.ndarray, out: np.ndarray
) -> None:
    start, stop = block_share(len(out))
    _sample(this_round.key[0], first_row + start, cutoffs, weight[start:stop], out[start:stop])


@gpu_kernel()
def weigh_rows(this_round: _Round, pairs: np.ndarray, weight: np.ndarray) -> None:
    start, stop = block_share(pairs.shape[1] // 2)
    _weigh(pairs, start, stop, weight[start:stop], this_round.sizes)


@gpu_kernel()
def quantize_rows(this_round: _Round, halves: np.ndarray) -> None:
    start, stop = block_share(halves.shape[1] // 2)
    _quantize(halves, start, stop, this_round.units, this_round.shifts, this_round.sums)
