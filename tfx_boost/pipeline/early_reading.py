"""Decides whether a local run's files get a head start, and foresees ExampleGen's task."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from typing import Any

from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import is_remote
from tfx_boost.errors import TfxBoostError
from tfx_boost.examples.head_start import ExamplesTask, head_start
from tfx_boost.registry.baseline import start_run
from tfx_boost.registry.registry import MODEL, open_registry
from tfx_boost.runtime.threads import thread_count
from tfx_boost.serving.layout import TABLE_FILE
from tfx_boost.storage.atomic import read_if_there

FOLDER = ".head-start"
LEAST_BYTES, MOST_BYTES = 8_000_000, 1_000_000_000
"""Less does not repay a process. More gains too little for a wait that an error would double."""


def reading_settings(config: Config) -> dict[str, Any]:
    """ExampleGen's, apart from where it runs."""
    return {
        "data": config.data,
        "label": config.label,
        "group": config.group,
        "split": config.split,
        "ignore": [*config.features.exclude, *filter(None, [config.weight])],
    }


@contextlib.contextmanager
def reading_early(config: Config) -> Iterator[bool]:
    """Yields whether it has begun. The caller holds the work folder's lock."""
    folder = config.work_folder / FOLDER
    shutil.rmtree(folder, ignore_errors=True)  # That of a run which was killed.
    with contextlib.ExitStack() as stack:
        has_begun = False
        with contextlib.suppress(TfxBoostError, OSError):  # The steps will meet it, and report it.
            if thread_count() > 1 and "tensorflow" not in sys.modules and (task := task_of(config)):
                stack.enter_context(head_start(task, folder))
                has_begun = True
        yield has_begun


def task_of(config: Config) -> ExamplesTask | None:
    """None unless it is only to read files of a fair size on this disk, and to write on it."""
    places = filter(None, [config.data.path, config.data.eval_path, config.output])
    if config.data.database or config.beam_args or any(map(is_remote, places)):
        return None
    start = start_run(config)
    selection, serving = start.selection, start.state.serving
    if start.nothing_new or selection.delta:
        return None
    n_bytes = sum(map(os.path.getsize, selection.files | selection.eval_files))
    if not LEAST_BYTES <= n_bytes <= MOST_BYTES:
        return None
    entry = open_registry(config.project).folder(serving.number) if serving else None
    previous = read_if_there(entry / MODEL / TABLE_FILE) if entry else None
    return ExamplesTask(selection=selection, previous=previous, **reading_settings(config))
