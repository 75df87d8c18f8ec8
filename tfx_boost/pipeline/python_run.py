"""`tfx_boost.run`: the caller's side of a run, which `run_process.py` carries out.

A run redirects the standard streams, hides the GPUs from TensorFlow for good, and imports libraries
that change logging and the environment. Only a process of its own keeps that from the caller.
"""

import contextlib
import os
import pkgutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tfx_boost.components.events import Listener
from tfx_boost.config.data import DataSettings
from tfx_boost.errors import ConfigError, TfxBoostError
from tfx_boost.pipeline.display import ProgressDisplay, plain_console, show_outcome
from tfx_boost.pipeline.notebook_display import NotebookDisplay, in_notebook
from tfx_boost.pipeline.result import Result
from tfx_boost.pipeline.run_process import GRACE_SECONDS, Request, not_importable
from tfx_boost.pipeline.work_folder import remove_abandoned_frame
from tfx_boost.runtime.exit_codes import exit_hint
from tfx_boost.runtime.processes import Child


class _RunProcess(Child):
    def failure(self, code: int, output: str) -> TfxBoostError:
        return TfxBoostError(
            f"The run's process ended with code {code}{exit_hint(code)}. Its last words:\n{output}"
        )


def run(
    config: str | os.PathLike[str] | Mapping[str, Any], data: Any = None, *, quiet: bool = False
) -> Result:
    """Validate the data, then train, evaluate, explain and push a model, as `tfx-boost run` does.

        result = tfx_boost.run({"label": "churn", "output": "runs/churn"}, data=frame)

    Args:
        config: A YAML file, or the same settings as a dictionary.
        data: A pandas data frame, an Arrow table or a path, in place of the config's table.
        quiet: Show neither the progress nor the verdict.

    Returns:
        The result, also if a gate refused the data or the model: look at its `status`.

    Raises:
        TfxBoostError: Where the command exits with 1, as on a wrong setting or an unreadable table.
    """
    request = _request(config, data)
    with _display(quiet) as display:
        result = _carry_out(request, data, display)
    if not quiet:
        if in_notebook():
            print(result)
        else:
            show_outcome(result, plain_console(sys.stderr))
    return result


def _request(config: Any, data: Any) -> Request:
    if not isinstance(config, str | os.PathLike | Mapping):
        raise ConfigError(
            f"The config must be a path or a dictionary, not a {type(config).__name__}. "
            'Write run({"label": "y"}, data=frame).'
        )
    is_path = isinstance(data, str | os.PathLike)
    has_frame = data is not None and not is_path
    if has_frame:
        from tfx_boost.readers.in_memory import require_table

        require_table(data)
    path = os.fspath(data) if is_path else None
    return Request(_plain(config), path, has_frame, Path.cwd(), list(sys.path))


def _plain(value: Any) -> Any:
    """Settings as a YAML file would hold them, and as another process can read them."""
    if isinstance(value, Mapping):
        return {_plain(key): _plain(it) for key, it in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray) or hasattr(value, "to_list"):
        return _plain(value.tolist())
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_plain, value), key=str)
    if callable(value) and hasattr(value, "__qualname__"):
        return _import_path(value)
    if value is None or isinstance(value, str | int | float):
        return value
    raise ConfigError(f"A setting cannot be a {type(value).__name__}. Give text or a number.")


def _import_path(function: Any) -> str:
    path = f"{function.__module__}:{function.__qualname__}"
    with contextlib.suppress(ValueError, ImportError, AttributeError):
        if pkgutil.resolve_name(path) == function:  # No lambda, inner function or bound method is.
            return path
    raise not_importable(function.__qualname__)


def _display(quiet: bool) -> contextlib.AbstractContextManager[Listener]:
    if quiet:
        return contextlib.nullcontext(Listener())
    return NotebookDisplay() if in_notebook() else ProgressDisplay(sys.stderr)


def _carry_out(request: Request, rows: Any, listener: Listener) -> Result:
    frame_file = None
    process = _RunProcess(
        "the run",
        "tfx_boost.pipeline.run_process",
        environment={},
        cwd=Path(__file__).parents[2],  # So that it starts from this copy of the package.
        is_detached=True,
    )
    try:
        with process.talking() as connection:
            connection.send(request)
        while True:
            with process.talking() as connection:
                kind, *details = connection.recv()
            if kind == "outcome":
                return Result.model_validate(details[0])
            if kind == "error":
                raise details[0]
            if kind == "frame":
                frame_file, settings = details
                failure = _write(rows, frame_file, settings)
                with process.talking() as connection:
                    connection.send(failure)
            else:
                getattr(listener, kind)(*details)
    finally:
        process.close(GRACE_SECONDS)
        if frame_file:
            remove_abandoned_frame(frame_file)


def _write(rows: Any, path: Path, settings: DataSettings) -> Exception | None:
    """Returns its error, which the run records and announces as it would a file's."""
    from tfx_boost.readers.frame_file import write_frame

    try:
        write_frame(rows, path, settings)
    except (TfxBoostError, OSError) as error:
        return error
    return None
