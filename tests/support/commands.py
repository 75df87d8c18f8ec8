"""The installed commands, run as a user runs them."""

import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def environment(**changes):
    return os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | changes


def command(*arguments, cwd=None, **variables):
    return subprocess.run(
        list(map(str, arguments)),
        cwd=cwd,
        env=environment(**variables),
        capture_output=True,
        text=True,
        timeout=300,
    )


def tfx_boost(*arguments, **options):
    return command("tfx-boost", *arguments, **options)
