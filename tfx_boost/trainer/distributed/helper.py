"""A worker that `trainer.workers` started on this machine."""

import sys

import numpy as np
from numpy.typing import NDArray

from tfx_boost.runtime.processes import parent_connection, receive, send
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.distributed.job import serve


def main() -> None:
    parent, (rank, size) = parent_connection(), map(int, sys.argv[2:])

    def reduce(values: NDArray[np.int64]) -> NDArray[np.int64]:
        send(parent, values)
        return receive(parent).reshape(values.shape).copy()

    serve(Cluster(reduce, rank, size))


if __name__ == "__main__":
    main()
