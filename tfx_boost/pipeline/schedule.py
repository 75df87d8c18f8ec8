"""`tfx-boost schedule`: each run is a process of its own, so that no failure ends the schedule."""

import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.combining import OrTrigger
from apscheduler.triggers.cron import CronTrigger

from tfx_boost.config.cron import WEEKDAYS, either_day_will_do, expand_cron
from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError
from tfx_boost.trainer.gpu.availability import require_gpus


def cron_trigger(line: str, timezone: str | None = None) -> BaseTrigger:
    """APScheduler's own `from_crontab` takes 0 for Monday, and wants both day and weekday."""
    allowed = expand_cron(line)
    weekday = {"day_of_week": ",".join(WEEKDAYS[day] for day in allowed.pop("weekday"))}
    fields = {name: ",".join(map(str, values)) for name, values in allowed.items()}
    day = {"day": fields.pop("day")}
    days = [day, weekday] if either_day_will_do(line) else [day | weekday]
    return OrTrigger([CronTrigger(**fields, **which, timezone=timezone) for which in days])


def run_on_schedule(config_file: Path, overrides: Sequence[str], now: bool) -> None:
    """Runs never overlap, and times that pass during a run are skipped."""
    config = load_config(config_file, overrides)
    line = config.schedule
    if line is None:
        raise ConfigError(f'{config_file} has no `schedule`. Add one: schedule: "0 3 * * *"')
    if config.trainer.device == "cuda":
        require_gpus(config.trainer.workers)
    trigger = cron_trigger(line)
    command = [sys.executable, "-m", "tfx_boost", "run", str(config_file.absolute())]
    command += [f"--set={override}" for override in overrides]
    # An exception, unlike the default action, also ends a run in progress.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))

    if now:
        _run(command)
    while due := trigger.get_next_fire_time(None, datetime.now().astimezone()):
        print(f"The next run is at {due:%Y-%m-%d %H:%M %Z}.", flush=True)
        # In short naps, because the clock may be set or the machine suspended.
        while (remaining := due.timestamp() - time.time()) >= 0:
            time.sleep(min(remaining, 30))
        _run(command)
    raise ConfigError(f"The schedule {line!r} names no day that exists.")


def _run(command: list[str]) -> None:
    code = subprocess.run(command, check=False).returncode
    print(f"The run ended at {datetime.now():%Y-%m-%d %H:%M:%S} with exit code {code}.", flush=True)
