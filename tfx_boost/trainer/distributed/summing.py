"""The all-reduce: partial sums go up a tree of workers, and the total comes down it."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.processes import WorkerError

PIECE = 2**14
"""An array moves in pieces of this many values, so that all levels of the tree work at once."""


class Neighbour(Protocol):
    def send(self, values: NDArray[np.int64]) -> None: ...

    def receive(self) -> NDArray[np.int64]: ...


def sum_over_tree(
    values: NDArray[np.int64], parent: Neighbour | None, children: Sequence[Neighbour]
) -> NDArray[np.int64]:
    total = np.array(values, np.int64, order="C")
    # The last piece is short, even if empty, so arrays of two lengths differ in some piece.
    pieces = np.split(total.reshape(-1), range(PIECE, total.size + 1, PIECE))
    for piece in pieces:
        for child in children:
            if len(theirs := child.receive()) != len(piece):
                raise WorkerError(
                    "The workers are out of step. One met an error that the others did not, which "
                    "its log has, or they do not run the same code."
                )
            piece += theirs
        if parent:
            parent.send(piece)
    for piece in pieces:
        if parent:
            piece[:] = parent.receive()
        for child in children:
            child.send(piece)
    return total
