"""Runs `probe.py`. It imports little, so that the process can start before TFX is imported."""

import atexit
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, ClassVar

from tfx_boost.errors import ModelError


class FreshProcess:
    """A process with only TensorFlow in it, good for scoring one request."""

    _waiting: ClassVar[list["FreshProcess"]] = []

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tfx_boost.export.probe"],
            stdin=subprocess.PIPE,
            stdout=self._log,
            stderr=self._log,
            cwd=Path(__file__).parents[2],
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"},
        )
        atexit.register(self._process.kill)

    @classmethod
    def start_early(cls) -> None:
        """Import TensorFlow on another core while this process is busy with its own imports."""
        if not cls._waiting:
            cls._waiting.append(cls())

    @classmethod
    def take(cls) -> "FreshProcess":
        return cls._waiting.pop() if cls._waiting else cls()

    def start_scoring(self, folder: Path) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(BrokenPipeError), self._process.stdin as stdin:
            stdin.write(json.dumps(str(folder)).encode() + b"\n")

    def response(self, folder: Path) -> dict[str, dict[str, Any]]:
        with self._log:
            if self._process.wait() == 0:
                return json.loads((folder / "response.json").read_bytes())
            self._log.seek(0)
            cause = self._log.read().decode(errors="replace").strip()[-1500:]
        raise ModelError(f"A fresh process could not score with the exported model:\n{cause}")
