"""TF Serving's folder of numbered versions."""

import contextlib
import hashlib
import shutil
from pathlib import Path

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.serving.layout import ENSEMBLE_FILE, GRAPH_FILE, STAGING_FOLDER, complete_versions
from tfx_boost.storage.atomic import (
    copy_folder,
    copy_in_store,
    files_below,
    numbered_folders,
    read_if_there,
    remove_files,
)
from tfx_boost.storage.location import locate
from tfx_boost.storage.lock import check_leases


class ServingFolder:
    """The highest complete version is the one being served.

    TF Serving tries only the highest number, whole or not. So a model is first written to a
    staging folder, which it passes over, and a number is incomplete for as short a time as can be.
    """

    def __init__(self, location: str) -> None:
        self.path = locate(location)
        self._staging = self.path / STAGING_FOLDER

    def __getitem__(self, version: int) -> UPath:
        return self.path / str(version)

    def versions(self) -> list[int]:
        return complete_versions(self.path)

    def newest(self) -> int | None:
        return max(self.versions(), default=None)

    def fingerprint(self) -> str:
        """Of the model being served, whatever its number and whoever put it there."""
        digest = hashlib.sha256()
        if (version := self.newest()) is not None:
            for name in (GRAPH_FILE, ENSEMBLE_FILE):
                digest.update(read_if_there(self[version] / name) or b"")
        return digest.hexdigest()

    def next_version(self) -> int:
        return max(numbered_folders(self.path), default=0) + 1

    def publish(self, model: Path, version: int) -> None:
        """On a disk the version appears at once. In an object store its graph comes last."""
        self.settle()
        staged = self._staging / str(version)
        try:
            copy_folder(model, staged, last=GRAPH_FILE)
            if is_remote(str(self.path)):
                for name in sorted(files_below(model), key=lambda name: name == GRAPH_FILE):
                    copy_in_store(staged / name, self[version] / name)
            else:
                (staged / "variables").mkdir(exist_ok=True)
                check_leases()
                Path(str(staged)).rename(str(self[version]))
        finally:
            with contextlib.suppress(Exception):  # The next writer tries again.
                self.settle()

    def is_settled(self) -> bool:
        return not files_below(self._staging)

    def settle(self) -> None:
        """Remove what is staged, and the part of it that became no whole version."""
        if not is_remote(str(self.path)):
            check_leases()
            shutil.rmtree(str(self._staging), ignore_errors=True)
            return
        staged = files_below(self._staging)
        for version in {name.partition("/")[0] for name in staged}:
            # Without its source, a copy that a former holder still has under way completes nothing.
            remove_files(self._staging, [f"{version}/{GRAPH_FILE}"])
            if not (self.path / version / GRAPH_FILE).exists():
                remove_files(self.path, [name for name in staged if name.startswith(f"{version}/")])
        remove_files(self._staging, staged)
