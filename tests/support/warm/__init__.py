"""Warm starts: a new Python process is a fork of one that has imported TensorFlow and TFX.

That saves seconds for each. It hides a missing import, so every command also starts cold somewhere.
"""

import contextlib
import functools
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@contextlib.contextmanager
def warm_starts():
    """For the processes that are started within it, and those that they start."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WARM_SERVER", _server()[0])
        patch.setenv("PYTHONPATH", str(HERE), prepend=os.pathsep)
        patch.syspath_prepend(HERE)  # tfx-boost's children get their parent's.
        yield


@functools.cache
def _server():
    """Its address, and what must live as long as this process."""
    folder = tempfile.TemporaryDirectory()
    with socket.create_server(f"{folder.name}/socket", family=socket.AF_UNIX) as listener:
        process = subprocess.Popen(
            [sys.executable, "-m", f"{__name__}.server", str(listener.fileno())],
            pass_fds=[listener.fileno()],
            cwd=HERE.parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,  # A fork's `sys.stdout` would remember that a file can seek.
        )
        return listener.getsockname(), process, folder
