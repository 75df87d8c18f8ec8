"""A node's artifacts as folders on this disk, wherever the pipeline's root is."""

import contextlib
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tfx import types
from tfx.utils import io_utils
from upath import UPath

from tfx_boost.config.section import is_remote
from tfx_boost.errors import ConfigError
from tfx_boost.examples.info import INFO_FILE
from tfx_boost.examples.parts import POINTER_FILE, keep_parts_at, parts_root
from tfx_boost.storage.atomic import files_below, write_whole
from tfx_boost.storage.location import locate

STOP_MARKER = "STOPPED"


@dataclass(frozen=True)
class Artifacts:
    """A node's inputs or outputs. Indexing gives an artifact's folder."""

    by_key: dict[str, types.Artifact]
    folders: dict[str, Path]

    def __getitem__(self, key: str) -> Path:
        return self.folders[key]

    def get(self, key: str) -> Path | None:
        return self.folders.get(key)

    def location(self, key: str) -> UPath:
        """Where other machines find the artifact: in its bucket, or else in its folder."""
        uri = self.by_key[key].uri
        return locate(uri if is_remote(uri) else str(self[key]))

    def is_stopped(self, key: str) -> bool:
        return (self[key] / STOP_MARKER).exists()

    def mark_stopped(self) -> None:
        for folder in self.folders.values():
            (folder / STOP_MARKER).write_text("A gate stopped this run.\n")


@contextlib.contextmanager
def as_folders(
    input_dict: dict[str, list[types.Artifact]], output_dict: dict[str, list[types.Artifact]]
) -> Iterator[tuple[Artifacts, Artifacts]]:
    """The inputs and outputs. Those in a store pass through the temporary folder."""
    with tempfile.TemporaryDirectory() as scratch:
        inputs = _unpack(input_dict, Path(scratch, "inputs"))
        outputs = _unpack(output_dict, Path(scratch, "outputs"))
        for key, artifact in inputs.by_key.items():
            if (bucket := _bucket_of_rows(key, artifact)) and (bucket / INFO_FILE).exists():
                _download_all_but_rows(bucket, inputs[key])
            elif _is_in_store(artifact):
                io_utils.copy_dir(artifact.uri, str(inputs[key]))
        for key, artifact in outputs.by_key.items():
            outputs[key].mkdir(parents=True, exist_ok=True)
            if bucket := _bucket_of_rows(key, artifact):
                keep_parts_at(outputs[key], bucket)
        yield inputs, outputs
        for key, artifact in outputs.by_key.items():
            if (bucket := _bucket_of_rows(key, artifact)) and parts_root(outputs[key]) == bucket:
                (outputs[key] / POINTER_FILE).unlink()  # So that the artifact can be moved.
            if _is_in_store(artifact):
                _upload(outputs[key], artifact.uri)


def _bucket_of_rows(key: str, artifact: types.Artifact) -> UPath | None:
    """Examples are read and written in their store, if its client is installed."""
    with contextlib.suppress(ConfigError):
        if key == "examples" and is_remote(artifact.uri):
            return locate(artifact.uri)
    return None


def _download_all_but_rows(bucket: UPath, folder: Path) -> None:
    folder.mkdir(parents=True)
    keep_parts_at(folder, bucket)
    for name in files_below(bucket):
        if not name.startswith("Split-"):
            write_whole(folder / name, (bucket / name).read_bytes())


def _upload(folder: Path, uri: str) -> None:
    for path in filter(Path.is_file, folder.rglob("*")):
        io_utils.copy_file(str(path), f"{uri}/{path.relative_to(folder)}", overwrite=True)


def _unpack(artifacts: dict[str, list[types.Artifact]], scratch: Path) -> Artifacts:
    for key, found in artifacts.items():
        if len(found) > 1:
            raise ConfigError(f"The input {key!r} takes one artifact, but was given {len(found)}.")
    by_key = {key: found[0] for key, found in artifacts.items() if found}
    folders = {
        key: scratch / key / "artifact"
        if _is_in_store(artifact)
        else Path(_path(artifact)).absolute()
        for key, artifact in by_key.items()
    }
    return Artifacts(by_key, folders)


def _path(artifact: types.Artifact) -> str:
    return artifact.uri.removeprefix("file://")


def _is_in_store(artifact: types.Artifact) -> bool:
    return "://" in _path(artifact)
