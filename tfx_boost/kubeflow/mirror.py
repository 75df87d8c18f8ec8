"""Keeps a bucket's served version in a folder beside TF Serving.

TF Serving cannot read s3://, and KServe copies from a bucket only once. Here a version also appears
whole or not at all, so the server never meets a killed upload.
"""

import shutil
import tempfile
import time
from pathlib import Path

from upath import UPath

from tfx_boost.errors import TfxBoostError, describe
from tfx_boost.registry.failures import print_note
from tfx_boost.registry.file_checks import first_unservable, has_part_of_a_model
from tfx_boost.registry.serving_folder import ServingFolder
from tfx_boost.serving.layout import DIGESTS_FILE, GRAPH_FILE, lost_rollback, rollbacks
from tfx_boost.storage.atomic import copy_folder, numbered_folders, read_if_there

_MARK = ".tfx-boost-mirror"


def mirror_once(source: str, folder: Path) -> int | None:
    """The version that was copied, if one was. Of those before it, `folder` keeps the last."""
    _claim(folder)
    original, copy = ServingFolder(source), ServingFolder(str(folder))
    if original.newest() is None:
        return None
    sound = [it for it in copy.versions() if not first_unservable(folder / str(it))]
    for version in reversed(numbered_folders(original.path)):
        if not has_part_of_a_model(original[version]):
            continue
        is_current = version in sound and _is_same(original[version], copy[version])
        is_copied = not is_current and _copy(original, version, copy)
        # A sound copy outlasts its original, as the version before may have been rolled back.
        if is_copied or version in sound:
            # The server answers from the one before until it has loaded the newest.
            before = max((it for it in sound if it < version), default=None)
            for other in set(numbered_folders(copy.path)) - {version, before}:
                shutil.rmtree(folder / str(other))
            return version if is_copied else None
        if version in rollbacks(original.path):
            raise lost_rollback(f"{original[version]} is damaged")
    raise TfxBoostError(f"{source} holds no version that a server could load.")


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


def _is_same(original: UPath, copy: UPath) -> bool:
    return read_if_there(original / DIGESTS_FILE) == read_if_there(copy / DIGESTS_FILE)


def _copy(original: ServingFolder, version: int, copy: ServingFolder) -> bool:
    """Unless it is damaged, or was removed in the meantime."""
    with tempfile.TemporaryDirectory() as scratch:
        copy_folder(original[version], model := Path(scratch), last=GRAPH_FILE)
        if name := first_unservable(model):
            print_note(f"{original[version]} is not copied: its {name} is damaged or gone.")
            return False
        shutil.rmtree(str(copy[version]), ignore_errors=True)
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
