"""Finds a user's rows, and how to read them, from a model's card."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfx_boost.config.checking import checked
from tfx_boost.config.data import ORIGIN, DataSettings
from tfx_boost.config.database import origin_of
from tfx_boost.config.section import is_remote
from tfx_boost.readers.data_file import DataFile
from tfx_boost.readers.fetching import fetch_table
from tfx_boost.serving.card import ModelCard
from tfx_boost.storage.files import format_of
from tfx_boost.storage.location import locate
from tfx_boost.storage.table_folders import is_delta, list_loose_files


def open_rows(
    card: ModelCard,
    path: str | Path | list[Path],
    given: Mapping[str, Any],
    scratch: Path,
    downloads: bool = True,
) -> tuple[list[DataFile], DataSettings]:
    """A table's files, and how to read them. `given` overrides the training's `data` settings.

    Unless it `downloads`, files stay in their object store, for each shard to fetch its share.
    """
    settings = reading_settings(card, path, given)
    files = _fetch(path, settings, scratch, downloads)
    return files, fitted_to(files, settings, given)


def fitted_to(
    files: list[DataFile], settings: DataSettings, given: Mapping[str, Any]
) -> DataSettings:
    """A name's ending outranks the format that the training files were said to have."""
    first = files[0].path
    is_named = ".csv" in first.suffixes or format_of(first) != "csv"
    if is_named and "format" not in given:
        return settings.model_copy(update={"format": None})
    return settings


def name_of(files: list[DataFile]) -> str:
    """What messages call the rows."""
    return Path(files[0].name).name if len(files) == 1 else f"the {len(files):,} files"


def reading_settings(
    card: ModelCard, path: str | Path | list[Path], given: Mapping[str, Any]
) -> DataSettings:
    stored = card.data.model_dump(exclude=ORIGIN) if card.data else {}
    origin = origin_of(str(path[0] if isinstance(path, list) else path), given.get("query"))
    return checked(DataSettings, {**stored, **given, **origin}, "The `data` settings")


def _fetch(
    path: str | Path | list[Path], settings: DataSettings, scratch: Path, downloads: bool
) -> list[DataFile]:
    if settings.path is None or is_delta(settings.path):
        return fetch_table(settings, settings.origin, [], scratch, delta=(None, None))
    names = list(map(str, path)) if isinstance(path, list) else list_loose_files(str(path))
    size_of = _stored_size if not downloads and all(map(is_remote, names)) else None
    return fetch_table(settings, str(path), names, scratch, size_of=size_of)


def _stored_size(name: str) -> int:
    return locate(name).stat().st_size
