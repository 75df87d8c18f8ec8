"""Keeps a bucket's served version in a folder beside TF Serving.

TF Serving cannot read s3://, and KServe copies from a bucket only once. Here a version also appears
whole or not at all, so the server never meets a killed upload.
"""

import shutil
import tempfile
import time
from pathlib import Path

from tfx_boost.errors import TfxBoostError, describe
from tfx_boost.registry.failures import print_note
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.serving.layout import GRAPH_FILE
from tfx_boost.storage.atomic import copy_folder

_MARK = ".tfx-boost-mirror"


def mirror_once(source: str, folder: Path) -> int | None:
    """The version that was copied, if one was. Of those before it, `folder` keeps the last."""
    _claim(folder)
    original, copy = ServingFolder(source), ServingFolder(str(folder))
    newest, held = original.newest(), copy.versions()
    if newest is None:
        return None
    if newest not in held:
        with tempfile.TemporaryDirectory() as scratch:
            copy_folder(original[newest], Path(scratch), last=GRAPH_FILE)
            if not Path(scratch, GRAPH_FILE).exists():  # It was removed in the meantime.
                return None
            copy.publish(Path(scratch), newest)
    # The server answers from the one before until it has loaded the newest.
    before = max((version for version in held if version < newest), default=None)
    for version in set(held) - {newest, before}:
        shutil.rmtree(folder / str(version))
    return None if newest in held else newest


def keep_mirroring(source: str, folder: Path, seconds: int | None) -> None:
    """Only the first look may fail: later, the server goes on with the version that it has."""
    if ServingFolder(source).newest() is None:
        if not seconds:
            raise TfxBoostError(f"{source} holds no version. Give the folder that runs push to.")
        print_note(f"{source} holds no version yet.")
    _report(mirror_once(source, folder), source)
    while seconds:
        time.sleep(seconds)
        try:
            _report(mirror_once(source, folder), source)
        except Exception as error:  # Each store has errors of its own.
            print_note(f"{source} could not be copied, and will be tried again: {describe(error)}")


def _report(version: int | None, source: str) -> None:
    if version is not None:
        print(f"Copied version {version} of {source}.", flush=True)


def _claim(folder: Path) -> None:
    """A mirror deletes versions, so it must never be pointed at a folder of originals."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _MARK).exists() and any(it.name.isdecimal() for it in folder.iterdir()):
        raise TfxBoostError(f"{folder} holds versions that no mirror copied. Give an empty folder.")
    (folder / _MARK).touch()
