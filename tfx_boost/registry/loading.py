"""Opens a pushed model, on this disk or in an object store."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from tfx_boost.config.section import is_remote
from tfx_boost.errors import ModelError
from tfx_boost.registry.file_checks import first_malformed
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.serving.layout import find_model, version_to_read
from tfx_boost.serving.served_model import ServedModel
from tfx_boost.storage.atomic import copy_folder
from tfx_boost.storage.errors import explaining_store_errors


def load(location: str | os.PathLike[str] | None) -> ServedModel:
    """Open a version, such as a result's `model`, or the newest version in a serving folder.

    The model is read whole, and does not follow later pushes.

    Args:
        location: A folder, or an s3:// or gs:// address.

    Returns:
        The model. Its `predict` scores data frames and Arrow tables.

    Raises:
        TfxBoostError: If `location` is None, as after a refused run, or holds no sound model.

    Example:
        >>> model = tfx_boost.load("runs/churn/serving")
        >>> model.predict(customers, reasons=3)
    """
    if location is None:
        raise ModelError("The run gave no model to load. Its `status` and `reason` say why.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = find_model(model_on_disk(str(location), Path(scratch, "model")))
        with naming_damage(folder):
            return ServedModel.load(folder)


@contextlib.contextmanager
def naming_damage(model: Path) -> Iterator[None]:
    """Looks for damage only after a failure, so that a sound model costs nothing."""
    try:
        yield
    except Exception as error:
        if name := first_malformed(model):
            raise ModelError(
                f"{model / name} is damaged or missing. `tfx-boost run` serves the model again "
                "from the registry, or use another version."
            ) from error
        raise


@explaining_store_errors()
def model_on_disk(location: str, scratch: Path) -> Path:
    if not is_remote(location):
        return Path(location).expanduser()
    serving = ServingFolder(location)
    version = version_to_read(serving.path)
    source = serving.path if version is None else serving[version]
    # The copy keeps a version's name, which the scored file tells.
    copy = scratch / source.name if source.name.isdecimal() else scratch
    copy_folder(source, copy)
    if not copy.exists():
        raise ModelError(f"{location} holds no model.")
    return copy
