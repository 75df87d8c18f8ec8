"""Arrays on the GPU, and small ones that travel to and fro together."""

from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from tfx_boost.trainer.gpu.availability import no_room
from tfx_boost.trainer.gpu.compiling import SIMULATED
from tfx_boost.trainer.gpu.simulator import SimulatedStream
from tfx_boost.trainer.gpu.stream import Stream
from tfx_boost.trainer.grower.layout import cut_into_blocks

Arrays = TypeVar("Arrays", bound=tuple)

_ALIGNMENT = 128
_ROWS_PER_BLOCK = (1024, 2**15)
_BLOCKS_PER_PROCESSOR = 8


def new_stream() -> Stream:
    return SimulatedStream() if SIMULATED else Stream()


def require_room(
    stream: Stream, shape: tuple[int, int], other_row_bytes: int, held: int = 0
) -> None:
    """Raise unless bins of this shape fit by column and by row, beside the rows' other arrays.

    `held` is how many of those bytes are on the GPU already.
    """
    n_columns, n_rows = shape
    n_blocks, _, stride = cut_into_blocks(n_columns)
    needed = n_rows * (n_columns + n_blocks * max(stride, 8) + other_row_bytes)
    if needed > (free := stream.free_bytes() + held):
        size = f"{n_rows:,} rows of {n_columns:,} columns"
        raise no_room(f"The table does not fit on the GPU: {size} need at least", needed, free)


def upload(stream: Stream, array: np.ndarray) -> Any:
    array = np.ascontiguousarray(array)
    copy = stream.empty(array.shape, array.dtype)
    stream.copy(copy, array)
    stream.wait()
    return copy


def download(stream: Stream, array: Any, length: int | None = None) -> np.ndarray:
    """All of `array`, or its first `length` entries."""
    copy = np.empty((len(array) if length is None else length, *array.shape[1:]), array.dtype)
    stream.copy(copy, array)
    stream.wait()
    return copy


def zeros(stream: Stream, shape: tuple[int, ...], dtype: DTypeLike) -> Any:
    array = stream.empty(shape, dtype)
    stream.clear(array)
    stream.wait()
    return array


def blocks_for(stream: Stream, n_rows: int) -> int:
    """The blocks for a pass over rows: enough to fill the GPU, and none with over 2**15 rows."""
    most, least = (n_rows // size + 1 for size in _ROWS_PER_BLOCK)
    return max(min(most, _BLOCKS_PER_PROCESSOR * stream.n_processors), least)


class Mailbox(Generic[Arrays]):
    """A named tuple of arrays on the `host` and on the `gpu`, which one copy makes equal."""

    def __init__(self, stream: Stream, first_values: Arrays) -> None:
        sizes = [-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in first_values]
        starts = np.cumsum([0, *sizes]).tolist()
        self._stream = stream
        self._here = stream.pinned((starts[-1],), np.uint8)
        self._there = stream.empty((starts[-1],), np.uint8)

        def carve(memory: Any) -> Arrays:
            return type(first_values)(
                *(
                    memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
                    for start, array in zip(starts, first_values, strict=False)
                )
            )

        self.host, self.gpu = carve(self._here), carve(self._there)
        for own, array in zip(self.host, first_values, strict=True):
            own[:] = array

    def send(self) -> None:
        self._stream.copy(self._there, self._here)

    def fetch(self) -> None:
        self._stream.copy(self._here, self._there)
