"""A run with its display and its log: what `tfx-boost run` and a runner file both call."""

import contextlib
import sys
import time
import traceback
from pathlib import Path

from tfx_boost.config.loading import load_config
from tfx_boost.config.pipeline import Config
from tfx_boost.errors import TfxBoostError
from tfx_boost.pipeline.display import ProgressDisplay, plain_console, show_outcome
from tfx_boost.pipeline.library_output import redirect_output
from tfx_boost.pipeline.local import run_locally
from tfx_boost.registry.outcome import Outcome


def run_config(path: str | Path) -> None:
    """Run a config from a runner file for the tfx CLI. It exits if the run fails or is refused."""
    try:
        outcome = run_on_display(load_config(path))
    except (TfxBoostError, OSError) as error:
        sys.exit(f"Error: {error}")
    if outcome is not None:
        show_outcome(outcome, plain_console())
        if outcome.exit_code:
            sys.exit(outcome.exit_code)


def run_on_display(config: Config, *, owns_process: bool = False) -> Outcome | None:
    logs = config.work_folder / "logs"
    log = logs / time.strftime("tfx-boost-%Y%m%d-%H%M%S.log")
    for old in sorted(logs.glob("tfx-boost-*.log"))[: -config.retraining.keep_artifacts]:
        old.unlink(missing_ok=True)
    with redirect_output(log) as terminal, ProgressDisplay(terminal) as display:
        try:
            return run_locally(config, display, owns_process=owns_process)
        except Exception as error:
            with contextlib.suppress(OSError):
                traceback.print_exc()
            if isinstance(error, TfxBoostError | OSError):
                raise
            cause = f"{type(error).__name__}: {str(error).strip()[-600:]}"
            raise TfxBoostError(f"{cause}\nThe traceback is in {log}.") from error
