"""`tfx-boost schedule`: each run is a process of its own, so that no failure ends the schedule."""

import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from cronsim import CronSim
from tzlocal import get_localzone

from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError
from tfx_boost.trainer.gpu.availability import require_gpus


def next_run(line: str, now: datetime) -> datetime | None:
    # In the hour that repeats when clocks go back, CronSim offers times of its first pass.
    return next((due for due in CronSim(line, now) if due.timestamp() > now.timestamp()), None)


def run_on_schedule(config_file: Path, overrides: Sequence[str], now: bool) -> None:
    """Runs never overlap, and times that pass during a run are skipped."""
    config = load_config(config_file, overrides)
    line = config.schedule
    if line is None:
        raise ConfigError(f'{config_file} has no `schedule`. Add one: schedule: "0 3 * * *"')
    if config.trainer.device == "cuda":
        require_gpus(config.trainer.workers)
    command = [sys.executable, "-m", "tfx_boost", "run", str(config_file.absolute())]
    command += [f"--set={override}" for override in overrides]
    # An exception, unlike the default action, also ends a run in progress.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    if now:
        _run(command)
    while due := next_run(line, datetime.now(get_localzone())):
        print(f"The next run is at {due:%Y-%m-%d %H:%M %Z}.", flush=True)
        # In short naps, because the clock may be set or the machine suspended.
        while (remaining := due.timestamp() - time.time()) >= 0:
            time.sleep(min(remaining, 30))
        _run(command)
    raise ConfigError(f"The schedule {line!r} names no day that exists.")


def _run(command: list[str]) -> None:
    code = subprocess.run(command, check=False).returncode
    print(f"The run ended at {datetime.now():%Y-%m-%d %H:%M:%S} with exit code {code}.", flush=True)
