"""A run with its display and its log: what `tfx-boost run` and a runner file both call."""

import contextlib
import sys
import traceback
from pathlib import Path

from tfx_boost.components.events import Listener
from tfx_boost.config.loading import load_config
from tfx_boost.config.pipeline import Config
from tfx_boost.errors import TfxBoostError, describe
from tfx_boost.pipeline.display import ProgressDisplay, plain_console, show_outcome
from tfx_boost.pipeline.local import run_locally
from tfx_boost.pipeline.work_folder import new_log
from tfx_boost.registry.outcome import Outcome
from tfx_boost.runtime.library_output import redirect_output
from tfx_boost.storage.errors import explaining_store_errors


def run_config(path: str | Path) -> None:
    """Run a config from a runner file for the tfx CLI. It exits if the run fails or is refused."""
    try:
        outcome = run_on_display(load_config(path))
    except (TfxBoostError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")
    if outcome is not None:
        show_outcome(outcome, plain_console())
        if outcome.exit_code:
            sys.exit(outcome.exit_code)


def run_on_display(
    config: Config, *, owns_process: bool = False, listener: Listener | None = None
) -> Outcome | None:
    """A `listener` takes the terminal's place."""
    log = new_log(config.work_folder / "logs", config.retraining.keep_artifacts)
    with (
        redirect_output(log) as terminal,
        contextlib.nullcontext(listener) if listener else ProgressDisplay(terminal) as display,
    ):
        try:
            with explaining_store_errors():
                return run_locally(config, display, owns_process=owns_process)
        except Exception as error:
            with contextlib.suppress(OSError):
                traceback.print_exc()
            if isinstance(error, TfxBoostError | OSError):
                raise
            raise TfxBoostError(f"{describe(error)}\nThe traceback is in {log}.") from error
