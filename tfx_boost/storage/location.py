"""Local paths and s3:// or gs:// addresses behind one interface."""

import functools
import importlib
import re
import warnings
from pathlib import Path

from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError, DataError, install_hint
from tfx_boost.storage.files import is_data, list_files, natural_order


def locate(location: str) -> UPath:
    """Credentials, and S3's endpoint, come from each store's usual environment variables."""
    if not is_remote(location):
        return UPath(location)
    try:
        if location.startswith("gs://"):
            _import_gcsfs()
        # Other processes write here too, so a remembered listing could hide a file.
        path = UPath(location, use_listings_cache=False)
        _ = path.fs
    except ImportError as error:
        extra = "s3" if location.startswith("s3") else "gcs"
        raise ConfigError(
            f"{location} needs the extra {extra!r} ({error}). {install_hint(extra)}"
        ) from error
    return path


@functools.cache
def _import_gcsfs() -> None:
    """Google's libraries warn of the versions that TFX pins, which no user can change."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        importlib.import_module("gcsfs")


def list_anywhere(pattern: str) -> list[str]:
    """The data files of a file, folder or glob, on this disk or in an object store."""
    if not is_remote(pattern):
        return [str(path) for path in list_files(pattern)]
    remote = locate(pattern)
    fixed = re.split(r"[*?\[]", remote.path)[0].rpartition("/")[0]
    keys = {key for match in remote.fs.glob(remote.path) for key in remote.fs.find(match)}
    files = [Path(key) for key in keys if is_data(Path(key).relative_to(fixed))]
    if not files:
        raise DataError(f"{pattern} holds no data files.")
    return [f"{remote.protocol}://{file}" for file in sorted(files, key=natural_order)]


def on_disk(path: str, scratch: Path) -> Path:
    """A local file as it is, or another downloaded to `scratch`."""
    if not is_remote(path):
        return Path(path)
    remote = locate(path)
    copy = Path(scratch, *(part for part in remote.path.split("/") if part != ".."))
    copy.parent.mkdir(parents=True, exist_ok=True)
    remote.fs.get_file(remote.path, str(copy))
    return copy
