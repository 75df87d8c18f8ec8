"""Has another process write a run's Examples while this one imports TensorFlow and TFX.

ExampleGen takes them only if it would have done the very same. If they are of another task, or the
process has failed, ExampleGen does the work itself, and so meets any error itself.
"""

import contextlib
import pickle
import shutil
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel

from tfx_boost.config.data import DataSettings, SplitSettings
from tfx_boost.examples.spans import Selection
from tfx_boost.runtime.processes import Child, WorkerError

if TYPE_CHECKING:
    from tfx_boost.examples.fetching import Fetched

TASK_FILE, WRITTEN = "task.pickle", "examples"


class ExamplesTask(BaseModel):
    """All that the Examples of some files depend on."""

    selection: Selection
    data: DataSettings
    label: str
    group: str | None
    split: SplitSettings
    ignore: list[str]
    previous: bytes | None
    """The serving model's `TableInfo`, as it is stored."""

    def write(
        self,
        uri: Path,
        rows: "Fetched",
        previous_hashes: Path | None = None,
        beam_args: Sequence[str] = (),
    ) -> None:
        # Here, so that the other process can start before this one has imported them.
        from tfx_boost.examples.info import TableInfo
        from tfx_boost.examples.writing import write_examples

        write_examples(
            uri,
            self.data,
            self.split,
            label=self.label,
            group=self.group,
            previous=TableInfo.model_validate_json(self.previous) if self.previous else None,
            ignore=self.ignore,
            rows=rows,
            previous_hashes=previous_hashes,
            beam_args=beam_args,
        )


@dataclass(frozen=True)
class _Begun:
    task: ExamplesTask
    process: Child
    folder: Path


_begun: ContextVar[_Begun | None] = ContextVar("head_start", default=None)
"""TFX's runner lies between `head_start` and `take_written`, and passes no objects."""


@contextlib.contextmanager
def head_start(task: ExamplesTask, folder: Path) -> Iterator[None]:
    """The task's files are on this disk. The `folder` is made, and removed again."""
    with contextlib.ExitStack() as stack:
        folder.mkdir(0o700)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        (folder / TASK_FILE).write_bytes(pickle.dumps(task))
        process = Child("reader", f"{__package__}.early_reader", environment={}, cwd=folder)
        stack.callback(process.close)
        stack.callback(_begun.reset, _begun.set(_Begun(task, process, folder)))
        yield


def take_written(task: ExamplesTask, uri: Path) -> bool:
    """Waits for this task's Examples and moves them to `uri`, if a head start has made them."""
    if (begun := _begun.get()) is None:
        return False
    with contextlib.closing(begun.process):
        if begun.task.model_dump() != task.model_dump():
            return False
        try:
            with begun.process.talking() as connection:
                connection.recv_bytes()
        except WorkerError:
            return False
    for path in (begun.folder / WRITTEN).iterdir():
        shutil.move(path, uri)
    return True
