"""Bins rows on a GPU, where the bins then stay."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from tfx_boost.model.matrices import as_dense
from tfx_boost.runtime.threads import run_ranges
from tfx_boost.trainer.gpu.compiling import THREADS, gpu_kernel
from tfx_boost.trainer.gpu.memory import Mailbox, download, new_stream, require_room, upload
from tfx_boost.trainer.gpu.porting import port
from tfx_boost.trainer.preparation.binning import BinnedColumn, Tables, bin_tile, tables_of
from tfx_boost.trainer.preparation.summary import kernel_type

_CHUNK_CELLS = 2**20
_MOST_UPLOADERS = 8
"""One thread copies rows at a fraction of the bus's speed."""
_UPLOADER_CELLS = 2**23
"""It takes about this many values to repay setting up another."""


class GpuBins:
    """Shape (columns, rows). To NumPy they are a copy on the host."""

    def __init__(self, on_gpu: Any) -> None:
        self.on_gpu, self.shape = on_gpu, on_gpu.shape

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return download(new_stream(), self.on_gpu)


class GpuBinner:
    def __init__(self, columns: Sequence[BinnedColumn], n_rows: int) -> None:
        stream = new_stream()
        require_room(stream, (len(columns), n_rows), other_row_bytes=0)
        self.bins = GpuBins(stream.empty((len(columns), n_rows), np.uint8))
        self._tables = Tables(*(upload(stream, table) for table in tables_of(columns)))
        self._chunk_rows = max(min(_CHUNK_CELLS // len(columns), n_rows), 1)
        self._idle: dict[type, list[_Uploader]] = {np.float32: [], np.float64: []}

    def fill(self, features: np.ndarray, at: int, n_threads: int) -> None:
        dtype = kernel_type(features)

        def fill_range(start: int, stop: int) -> None:
            try:
                uploader = self._idle[dtype].pop()
            except IndexError:
                uploader = _Uploader(self._chunk_rows, dtype, self._tables, self.bins.on_gpu)
            uploader.fill(as_dense(features[start:stop]), at + start)
            self._idle[dtype].append(uploader)

        n_uploaders = min(n_threads, _MOST_UPLOADERS, self.bins.on_gpu.size // _UPLOADER_CELLS + 1)
        run_ranges(fill_range, features.shape[0], self._chunk_rows, n_uploaders)


class _Chunk(NamedTuple):
    place: np.ndarray
    """Its first row among all, its length, and the steps from row to row and column to column."""
    values: np.ndarray


class _Uploader:
    """Takes one chunk at a time to the GPU, through memory that the bus can read by itself."""

    def __init__(self, n_rows: int, dtype: type, tables: Tables, bins: Any) -> None:
        self._stream = stream = new_stream()
        blank = _Chunk(np.zeros(4, np.int64), np.broadcast_to(dtype(0), n_rows * len(bins)))
        self._mailbox = Mailbox(stream, blank)
        binning = stream.bind(bin_chunk, 8 * stream.n_processors, self._mailbox.gpu, tables, bins)
        self._run = stream.record(self._mailbox.send, binning)

    def fill(self, features: np.ndarray, at: int) -> None:
        chunk, (n_rows, n_columns) = self._mailbox.host, features.shape
        is_by_row = features.strides[0] >= features.strides[1]
        values = chunk.values[: features.size]
        values.reshape(features.shape, order="C" if is_by_row else "F")[:] = features
        chunk.place[:] = at, n_rows, *((n_columns, 1) if is_by_row else (1, n_rows))
        self._run()
        self._stream.wait()


_bin_tile = port(bin_tile)


@gpu_kernel()
def bin_chunk(chunk: _Chunk, tables: Tables, bins: np.ndarray) -> None:
    at, n_rows, row_step = chunk.place[0], chunk.place[1], chunk.place[2]
    n_tiles = (n_rows + THREADS - 1) // THREADS
    for task in range(cuda.blockIdx.x, n_tiles * len(bins), cuda.gridDim.x):
        start, column = task // len(bins) * THREADS, task % len(bins)
        values = chunk.values[column * chunk.place[3] :: row_step]
        tile = values[start : min(start + THREADS, n_rows)]
        _bin_tile(tile, tables, column, bins[column][at + start :])
