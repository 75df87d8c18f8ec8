"""A worker that `trainer.workers` started on this machine."""

import sys
from functools import partial
from types import SimpleNamespace

from tfx_boost.runtime.processes import parent_connection, receive, send
from tfx_boost.trainer.cluster import Cluster
from tfx_boost.trainer.distributed.job import serve
from tfx_boost.trainer.distributed.summing import sum_over_tree


def main() -> None:
    connection, (rank, size) = parent_connection(), map(int, sys.argv[2:])
    parent = SimpleNamespace(send=partial(send, connection), receive=partial(receive, connection))
    serve(Cluster(partial(sum_over_tree, parent=parent, children=[]), rank, size))


if __name__ == "__main__":
    main()
