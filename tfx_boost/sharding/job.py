"""A function, its shards and their results, as files in a folder that all workers reach."""

import functools
import pickle
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from upath import UPath

from tfx_boost.errors import TfxBoostError
from tfx_boost.runtime.processes import WorkerError
from tfx_boost.storage.atomic import files_below, read_if_there, write_whole
from tfx_boost.storage.location import locate

_WORK = "work"
_FAILED = "failed"
"""Holds the index of a shard that has failed, so that later ones need not run."""


@dataclass(frozen=True)
class Job:
    folder: UPath
    n_shards: int

    @classmethod
    def create(cls, folder: UPath, function: Callable[[Any], Any], shards: Sequence[Any]) -> "Job":
        write_whole(folder / _WORK, pickle.dumps((function, shards)))
        return cls(folder, len(shards))

    def unfinished(self) -> list[int]:
        """The shards without a result, up to the first that failed."""
        names = set(files_below(self.folder))
        left = []
        for index in range(self.n_shards):
            if f"{index}.error" in names:
                break
            if f"{index}.result" not in names:
                left.append(index)
        return left

    def results(self) -> Iterator[Any]:
        names = set(files_below(self.folder))
        for index in range(self.n_shards):
            if f"{index}.error" in names:
                error, trace = pickle.loads((self.folder / f"{index}.error").read_bytes())
                raise error from (None if isinstance(error, TfxBoostError) else WorkerError(trace))
            yield pickle.loads((self.folder / f"{index}.result").read_bytes())


def run_shard(index: int, location: str) -> int:
    """What a worker does. An error is a result too, as Beam would only run the shard again."""
    folder = locate(location)
    function, shards = _work(location)
    if int(read_if_there(folder / _FAILED) or index) < index:
        return index
    try:
        result = pickle.dumps(function(shards[index]))
    except Exception as error:
        write_whole(folder / f"{index}.error", _pickled(error, traceback.format_exc()))
        write_whole(folder / _FAILED, str(index).encode())
    else:
        write_whole(folder / f"{index}.result", result)
    return index


@functools.lru_cache(maxsize=1)
def _work(location: str) -> Any:
    content = read_if_there(locate(location) / _WORK)
    if content is None:
        raise WorkerError(f"A worker does not reach {location}: put `output` in a bucket.")
    return pickle.loads(content)


def _pickled(error: Exception, trace: str) -> bytes:
    try:
        content = pickle.dumps((error, trace))
        pickle.loads(content)
    except Exception:  # Not every error can be built again from its arguments.
        kind = TfxBoostError if isinstance(error, TfxBoostError) else RuntimeError
        return pickle.dumps((kind(str(error)), trace))
    return content
