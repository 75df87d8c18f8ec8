"""A folder for one run's large files, which all its pods and workers reach.

Between two Kubeflow steps no process lives that could hold a lock. So a folder says until when it
is needed, each step keeps putting that off, and a new run clears the folders whose time is past.
"""

import contextlib
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel
from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError, DataError, TfxBoostError
from tfx_boost.storage.atomic import files_below, read_if_there, write_whole
from tfx_boost.storage.location import locate
from tfx_boost.storage.renewal import renewing

RUNS_FOLDER = ".scratch"
TEMPORARY = ".tmp-"
"""How the names of folders start that only a killed step leaves behind."""
SECONDS_BETWEEN_STEPS = 48 * 3600
"""A pod may wait long for a node."""
SECONDS_FOR_A_RETRY = 3 * 3600
_RENEWAL_SECONDS = 600
_NEEDED_UNTIL = "needed-until"
_NAME = re.compile(r"run-(?P<began>\d+)-[0-9a-f]{32}")


class RunFolder(BaseModel, frozen=True):
    location: str
    may_retry: bool
    """Whether the runner can take the run up again at a step that failed."""

    @classmethod
    def create(cls, output: str, may_retry: bool) -> "RunFolder":
        """A new one under `output`. It first clears what killed runs left there."""
        runs = locate(output) / RUNS_FOLDER
        _clear_abandoned(runs)
        name = f"run-{int(time.time())}-{uuid.uuid4().hex}"
        folder = cls(location=str(runs / name), may_retry=may_retry)
        folder._keep_for(SECONDS_BETWEEN_STEPS)
        return folder

    @property
    def path(self) -> UPath:
        return locate(self.location)

    def clear(self) -> None:
        remove_folder(self.path)

    def exists(self) -> bool:
        return (self.path / _NEEDED_UNTIL).exists()

    def require(self) -> None:
        if not self.exists():
            raise TfxBoostError(
                f"This run's files in {self.location} are gone: the run has ended, or it rested so "
                "long that a later one cleared them. Start a new run."
            )

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Keeps the folder through a step. If the step fails, the run has ended."""
        self.require()
        try:
            self._keep_for(SECONDS_BETWEEN_STEPS)
            with renewing(lambda: self._keep_for(SECONDS_BETWEEN_STEPS), _RENEWAL_SECONDS):
                yield
        except BaseException as error:
            if self.may_retry and not isinstance(error, ConfigError | DataError):
                with contextlib.suppress(Exception):  # The first error says more.
                    self._keep_for(SECONDS_FOR_A_RETRY)
            else:
                self.clear()
            raise

    def _keep_for(self, seconds: float) -> None:
        write_whole(self.path / _NEEDED_UNTIL, str(int(time.time() + seconds)).encode())


@contextlib.contextmanager
def temporary_folder(parent: Path | UPath) -> Iterator[UPath]:
    """A new folder in `parent`, on a disk or in a store, which goes when the block ends."""
    folder = locate(str(parent)) / f"{TEMPORARY}{uuid.uuid4().hex}"
    make_folder(folder)
    try:
        yield folder
    finally:
        remove_folder(folder)


def make_folder(folder: Path | UPath) -> None:
    """A store has no folders, and its client would try to make the bucket."""
    if not is_remote(str(folder)):
        folder.mkdir(parents=True, exist_ok=True)


def remove_folder(folder: UPath) -> None:
    """As far as it can. What stays is for a later run to clear, and no reason to fail this one."""
    if not is_remote(str(folder)):
        shutil.rmtree(str(folder), ignore_errors=True)
        return
    with contextlib.suppress(Exception):
        for name in files_below(folder):
            folder.fs.rm_file(f"{folder.path}/{name}")


def _clear_abandoned(runs: UPath) -> None:
    for folder in list(runs.iterdir()) if runs.exists() else ():
        if name := _NAME.fullmatch(folder.name):
            said = read_if_there(folder / _NEEDED_UNTIL) or b""
            until = int(said) if said.isdigit() else int(name["began"]) + SECONDS_BETWEEN_STEPS
            if until < time.time():
                remove_folder(folder)
