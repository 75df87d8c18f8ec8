"""Kubeflow retries a step whatever ended it. So each attempt leaves its error for the next."""

import contextlib
from collections.abc import Iterator

from pydantic import BaseModel

from tfx_boost.config.pipeline import Config
from tfx_boost.errors import TfxBoostError, describe
from tfx_boost.registry.failures import recording_errors
from tfx_boost.runtime.processes import is_lasting
from tfx_boost.storage.atomic import read_if_there, write_whole
from tfx_boost.storage.run_folder import RunFolder


class _Failure(BaseModel):
    error: str
    is_lasting: bool


@contextlib.contextmanager
def attempt(config: Config, step: str, run: RunFolder) -> Iterator[None]:
    """Like `recording_errors`, but no error is recorded twice, and a lasting one not met twice."""
    path, earlier = run.path / f"{step}-failure.json", None
    with contextlib.suppress(Exception):  # The step itself will meet a store that is down.
        earlier = _Failure.model_validate_json(read_if_there(path) or b"")
    if earlier and earlier.is_lasting:
        raise TfxBoostError(f"{earlier.error}\nA retry cannot mend that. Start a new run.")
    try:
        yield
    except Exception as error:
        failure = _Failure(error=describe(error), is_lasting=is_lasting(error))
        with contextlib.suppress(Exception):
            if failure.is_lasting:
                run.clear()
            write_whole(path, failure.model_dump_json().encode())
        if failure == earlier:
            raise
        with recording_errors(config):
            raise
