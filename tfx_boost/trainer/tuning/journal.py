"""Keeps a search's trials on disk, so that an interrupted search goes on where it stopped."""

from pathlib import Path

from pydantic import BaseModel, ValidationError
from upath import UPath

from tfx_boost.config.trainer import TrainerSettings
from tfx_boost.storage.atomic import write_whole
from tfx_boost.trainer.tuning.result import Trial


class Journal(BaseModel):
    key: str
    """A digest of the rows and of the settings."""
    start: TrainerSettings
    """The settings of the first trial."""
    trials: list[Trial] = []

    def write(self, path: Path | UPath) -> None:
        write_whole(path, self.model_dump_json().encode())


def read_journal(path: Path | UPath, key: str) -> Journal | None:
    """None unless the file is whole and is about the same search."""
    try:
        journal = Journal.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return journal if journal.key == key else None
