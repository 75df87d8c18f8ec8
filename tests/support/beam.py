"""Beam's multi-process runner, and workers that die."""

import os
import signal
from pathlib import Path

TWO_PROCESSES = ["--direct_running_mode=multi_processing", "--direct_num_workers=2"]


def die_once(marker: Path) -> None:
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return
    os.kill(os.getpid(), signal.SIGKILL)
