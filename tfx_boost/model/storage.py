"""An Ensemble as one file: a NumPy archive of its arrays, with a JSON header."""

from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
from pydantic import BaseModel

from tfx_boost.errors import ModelError
from tfx_boost.model.batch import Feature
from tfx_boost.model.checks import check_ensemble
from tfx_boost.model.ensemble import ARRAY_TYPES, Ensemble
from tfx_boost.model.task import Link, Task

FORMAT_VERSION = 1


class _Header(BaseModel):
    task: Task
    link: Link
    features: tuple[Feature, ...]
    offset_name: str | None
    loss_parameters: dict[str, float]


def save_ensemble(ensemble: Ensemble, path: str | PathLike[str]) -> None:
    """Write `ensemble` to the file `path`. An invalid one is refused before `path` is touched."""
    check_ensemble(ensemble)
    header = _Header.model_validate(ensemble, from_attributes=True).model_dump_json()
    arrays = {name: getattr(ensemble, name) for name in ARRAY_TYPES}
    with Path(path).open("wb") as file:
        np.savez(file, version=FORMAT_VERSION, header=header, **arrays)


def load_ensemble(path: str | PathLike[str]) -> Ensemble:
    """Read and check a file that `save_ensemble` wrote."""
    try:
        with ZipFile(path) as archive:

            def read(name: str) -> Any:
                return np.lib.format.read_array(archive.open(f"{name}.npy"), allow_pickle=False)

            if (version := read("version").item()) != FORMAT_VERSION:
                raise ModelError(
                    f"It has format version {version}, and this release reads version "
                    f"{FORMAT_VERSION}. Upgrade tfx-boost."
                )
            header = _Header.model_validate_json(read("header").item())
            ensemble = Ensemble(**dict(header) | {name: read(name) for name in ARRAY_TYPES})
        check_ensemble(ensemble)
    except (OSError, EOFError, KeyError, ValueError, BadZipFile) as error:
        raise ModelError(f"Cannot read the ensemble {path}: {error}") from error
    return ensemble
