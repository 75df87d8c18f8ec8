"""`tfx-boost schedule`: each run is a process of its own, so that no failure ends the schedule."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from cronsim import CronSim
from tzlocal import get_localzone

from tfx_boost.config.loading import load_config
from tfx_boost.errors import ConfigError
from tfx_boost.pipeline.lost_runs import tell_if_lost
from tfx_boost.registry.failures import print_note
from tfx_boost.registry.notification import check_addresses
from tfx_boost.trainer.gpu.availability import require_gpus

_POLL_SECONDS = 0.2
_PROGRAM = (sys.executable, "-m", "tfx_boost")


def next_run(line: str, now: datetime) -> datetime | None:
    # In the hour that repeats when clocks go back, CronSim offers times of its first pass.
    return next((due for due in CronSim(line, now) if due.timestamp() > now.timestamp()), None)


@dataclass
class _Job:
    """It never overlaps itself, and times that pass while it runs are skipped."""

    name: str
    line: str
    command: list[str]
    on_exit: Callable[[int], None]
    due: datetime | None = None
    process: "subprocess.Popen[bytes] | None" = None

    def start(self) -> None:
        self.due, self.process = None, subprocess.Popen(self.command)

    def has_ended(self) -> bool:
        if self.process and (code := self.process.poll()) is not None:
            now, self.process = f"{datetime.now():%Y-%m-%d %H:%M:%S}", None
            print(f"The {self.name} ended at {now} with exit code {code}.", flush=True)
            self.on_exit(code)
        return self.process is None

    def advance(self) -> float:
        """Does what is due, and returns the seconds until there may be more to do."""
        if not self.has_ended():
            return _POLL_SECONDS
        if self.due is None:
            self.due = next_run(self.line, datetime.now(get_localzone()))
            if self.due is None:
                raise ConfigError(f"The schedule {self.line!r} names no day that exists.")
            print(f"The next {self.name} is at {self.due:%Y-%m-%d %H:%M %Z}.", flush=True)
        if (remaining := self.due.timestamp() - time.time()) < 0:
            self.start()
        return max(remaining, 0)


def run_on_schedule(config_file: Path, overrides: Sequence[str], now: bool) -> None:
    """Training and monitoring each keep their own times, so that neither holds the other up."""
    config = load_config(config_file, overrides)
    for note in check_addresses(config):
        print_note(note)
    arguments = [str(config_file.absolute()), *(f"--set={override}" for override in overrides)]
    wanted = [("run", config.schedule, "run"), ("check", config.monitor.schedule, "monitor")]
    on_exit = partial(tell_if_lost, config_file=config_file, overrides=overrides, known=config)
    jobs = [
        _Job(name, line, [*_PROGRAM, command, *arguments], partial(on_exit, noun=name))
        for name, line, command in wanted
        if line
    ]
    if not jobs:
        raise ConfigError(f'{config_file} has no `schedule`. Add one: schedule: "0 3 * * *"')
    if config.schedule and config.trainer.device == "cuda":
        require_gpus(config.trainer.workers)
    # An exception, unlike the default action, also ends a run in progress.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        for job in jobs if now else ():  # In turn, as the first check needs the first run's model.
            job.start()
            while not job.has_ended():
                time.sleep(_POLL_SECONDS)
        while True:
            # In short naps, because the clock may be set or the machine suspended.
            time.sleep(min(30, *(job.advance() for job in jobs)))
    finally:
        for process in filter(None, (job.process for job in jobs)):
            process.kill()
            process.wait()
