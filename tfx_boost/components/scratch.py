"""Where a step puts files that other pods, or Beam's workers, must reach.

A run whose artifacts those cannot reach has a `RunFolder`. The Baseline makes it, the `baseline`
and `examples` artifacts point to it, and the Pusher clears it.
"""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from upath import UPath

from tfx_boost.components.artifact_folders import Artifacts
from tfx_boost.config.pipeline import Config
from tfx_boost.config.section import is_remote
from tfx_boost.examples.info import ROW_HASHES
from tfx_boost.examples.parts import keep_parts_at
from tfx_boost.sharding.workers import Workers
from tfx_boost.storage.atomic import copy_folder
from tfx_boost.storage.run_folder import RunFolder, temporary_folder

_POINTER = "run_folder.json"
_HASHES = {"baseline": f"serving/{ROW_HASHES}", "examples": ROW_HASHES}
"""Where artifacts have a hash for each row of a query. Only one later step needs each folder."""


def run_folder(artifacts: Artifacts) -> RunFolder | None:
    """For files that must outlive a step. None where the artifacts are within everyone's reach."""
    for folder in filter(None, map(artifacts.get, ("baseline", "examples"))):
        if (folder / _POINTER).exists():
            return RunFolder.model_validate_json((folder / _POINTER).read_bytes())
    return None


def step_scratch(inputs: Artifacts, outputs: Artifacts) -> contextlib.AbstractContextManager[UPath]:
    """An empty folder that workers reach, on a disk or in a store, until the block ends."""
    shared = run_folder(inputs)
    return temporary_folder(shared.path if shared else outputs.location(next(iter(outputs.by_key))))


@contextlib.contextmanager
def step_workers(
    inputs: Artifacts, outputs: Artifacts, beam_args: Sequence[str]
) -> Iterator[Workers]:
    """Without `beam_args` this process does the work, and its scratch stays on this disk."""
    on_disk = temporary_folder(next(iter(outputs.folders.values())))
    with step_scratch(inputs, outputs) if beam_args else on_disk as folder:
        yield Workers(beam_args, str(folder))


def begin_run_folder(config: Config, baseline: Path, in_pods: bool) -> None:
    """A local run needs one only if its workers reach `output` and its artifacts are not there."""
    has_workers = config.beam_args or "TF_CONFIG" in os.environ
    if in_pods or (has_workers and is_remote(config.output)):
        mounts = (volume.mount for volume in config.kubeflow.volumes)
        is_shared = is_remote(config.output) or any(
            map(PurePosixPath(config.output).is_relative_to, mounts)
        )
        # With a `registry` and a `serving` of their own, pods need not reach the output.
        place = config.output if is_shared else config.registry_folder
        _point(baseline, RunFolder.create(place, may_retry=in_pods))


@contextlib.contextmanager
def using_run_folder(inputs: Artifacts, outputs: Artifacts) -> Iterator[None]:
    """Around each step. New Examples get their parts written there."""
    shared = run_folder(inputs)
    if shared and outputs.get("pushed_model") and not shared.exists():
        shared = None  # An earlier attempt may have ended the run. The Pusher will look.
    with shared.in_use() if shared else contextlib.nullcontext():
        if shared and (examples := outputs.get("examples")):
            _point(examples, shared)
            # A new name, since an earlier try of this step may have left parts.
            keep_parts_at(examples, shared.path / f"examples-{uuid.uuid4().hex}")
            _fetch_hashes(shared, inputs, "baseline")
        if shared and outputs.get("pushed_model"):
            _fetch_hashes(shared, inputs, "examples")
        yield
        _put_hashes_away(outputs)
    if shared and outputs.get("pushed_model"):
        shared.clear()


def _put_hashes_away(outputs: Artifacts) -> None:
    if shared := run_folder(outputs):
        for key in outputs.folders.keys() & _HASHES.keys():
            if (folder := outputs[key] / _HASHES[key]).exists():
                copy_folder(folder, shared.path / f"hashes-of-{key}")
                shutil.rmtree(folder)


def _fetch_hashes(shared: RunFolder, inputs: Artifacts, key: str) -> None:
    if artifact := inputs.get(key):
        copy_folder(shared.path / f"hashes-of-{key}", artifact / _HASHES[key])


def _point(artifact: Path, shared: RunFolder) -> None:
    (artifact / _POINTER).write_text(shared.model_dump_json(), "utf-8")
