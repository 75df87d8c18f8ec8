"""TF Serving's folder of numbered versions."""

from pathlib import Path

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.serving.layout import GRAPH_FILE, complete_versions
from tfx_boost.storage.atomic import copy_folder, numbered_folders, remove_folder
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

    def next_version(self) -> int:
        return max(numbered_folders(self.path), default=0) + 1

    def publish(self, model: Path | UPath, version: int) -> None:
        """On a disk the version appears at once. In an object store its graph comes last."""
        if is_remote(str(self.path)):
            copy_folder(model, self[version], last=GRAPH_FILE)
            return
        # One level further down, so that no search for `*/saved_model.pb` finds it early.
        staged = self.path / ".staging" / str(version)
        try:
            remove_folder(staged)
            copy_folder(model, staged, last=GRAPH_FILE)
            (staged / "variables").mkdir(exist_ok=True)
            Path(str(staged)).rename(str(self[version]))
        finally:
            remove_folder(staged.parent)

    def remove(self, version: int) -> None:
        # The graph goes first, so that what remains never counts as a version.
        (self[version] / GRAPH_FILE).unlink(missing_ok=True)
        remove_folder(self[version])
