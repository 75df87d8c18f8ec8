"""The process of a head start. It finds its task, and leaves the Examples, in its own folder."""

import gc
import os
import pickle
from multiprocessing.connection import Connection
from pathlib import Path
from threading import Thread

from tfx_boost.examples.fetching import fetched
from tfx_boost.examples.head_start import TASK_FILE, WRITTEN, ExamplesTask
from tfx_boost.runtime.processes import parent_connection


def main() -> None:
    gc.freeze()
    parent, folder = parent_connection(), Path.cwd()
    Thread(target=_end_with, args=(parent,), daemon=True).start()
    task: ExamplesTask = pickle.loads((folder / TASK_FILE).read_bytes())
    with fetched(task.selection, task.data, folder) as rows:
        task.write(folder / WRITTEN, rows)
        parent.send_bytes(b"")
        os._exit(0)  # Leaving the block would hash the files. ExampleGen sees if they have changed.


def _end_with(parent: Connection) -> None:
    parent.poll(None)
    os._exit(1)


if __name__ == "__main__":
    main()
