"""TF Serving's folder of numbered versions."""

import hashlib
import shutil
from pathlib import Path

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.serving.layout import ENSEMBLE_FILE, GRAPH_FILE, complete_versions
from tfx_boost.storage.atomic import copy_folder, numbered_folders, read_if_there
from tfx_boost.storage.location import locate


class ServingFolder:
    """The highest complete version is the one being served."""

    def __init__(self, location: str) -> None:
        self.path = locate(location)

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

    def publish(self, model: Path | UPath, version: int) -> None:
        """On a disk the version appears at once. In an object store its graph comes last."""
        if is_remote(str(self.path)):
            copy_folder(model, self[version], last=GRAPH_FILE)
            return
        # One level further down, so that no search for `*/saved_model.pb` finds it early.
        staging = Path(str(self.path), ".tfx-boost-staging")
        try:
            shutil.rmtree(staging, ignore_errors=True)
            copy_folder(model, staging / str(version), last=GRAPH_FILE)
            (staging / str(version) / "variables").mkdir(exist_ok=True)
            (staging / str(version)).rename(str(self[version]))
        finally:
            shutil.rmtree(staging, ignore_errors=True)
