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
from tfx_boost.registry.file_checks import first_unservable
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.serving.layout import GRAPH_FILE
from tfx_boost.storage.atomic import copy_folder

_MARK = ".tfx-boost-mirror"


def mirror_once(source: str, folder: Path) -> int | None:
    """The version that was copied, if one was. Of those before it, `folder` keeps the last."""
    _claim(folder)
    original, copy = ServingFolder(source), ServingFolder(str(folder))
    offered, held = sorted(original.versions(), reverse=True), copy.versions()
    if not offered:
        return None
    newest = next((it for it in offered if it in held or _copy(original, it, copy)), None)
    if newest is None:
        raise TfxBoostError(f"{source} holds no version that a server could load.")
    # The server answers from the one before until it has loaded the newest.
    before = max((version for version in held if version < newest), default=None)
    for version in set(held) - {newest, before}:
        shutil.rmtree(folder / str(version))
    return None if newest in held else newest


def keep_mirroring(source: str, folder: Path, seconds: int | None) -> None:
    """Only the first look may fail: later, the server goes on with the version that it has."""
    if ServingFolder(source).newest() is None:
        if not seconds:
            raise TfxBoostError(
                f"{source} holds no version, or does not exist. Give the folder that runs push to."
            )
        print_note(f"{source} holds no version yet.")
    _report(mirror_once(source, folder), source)
    while seconds:
        time.sleep(seconds)
        try:
            _report(mirror_once(source, folder), source)
        except Exception as error:  # Each store has errors of its own.
            print_note(f"{source} could not be copied, and will be tried again: {describe(error)}")


def _copy(original: ServingFolder, version: int, copy: ServingFolder) -> bool:
    """Unless it is damaged, or was removed in the meantime."""
    with tempfile.TemporaryDirectory() as scratch:
        copy_folder(original[version], model := Path(scratch), last=GRAPH_FILE)
        if name := first_unservable(model):
            print_note(f"{original[version]} is passed over: its {name} is damaged or gone.")
            return False
        copy.publish(model, version)
    return True


def _report(version: int | None, source: str) -> None:
    if version is not None:
        print(f"Copied version {version} of {source}.", flush=True)


def _claim(folder: Path) -> None:
    """A mirror deletes versions, so it must never be pointed at a folder of originals."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / _MARK).exists() and any(it.name.isdecimal() for it in folder.iterdir()):
        raise TfxBoostError(f"{folder} holds versions that no mirror copied. Give an empty folder.")
    (folder / _MARK).touch()
