"""Times a command from its start to its exit, and watches its memory."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass, field
from pathlib import Path

import psutil


@dataclass
class Measurement:
    seconds: float = 0
    stdout: str = ""
    megabytes: dict[str, int] = field(default_factory=dict)
    """The peak of all processes together, up to each line of progress, by its first word."""

    @property
    def peak_megabytes(self) -> int:
        return max(self.megabytes.values())


def measure(command: list, folder: Path) -> Measurement:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "LOCAL_HOME": str(folder / "tfx")}
    result, peak, lines = Measurement(), [0], []

    def watch(process: psutil.Popen) -> None:
        while process.returncode is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak[0] = max(peak[0], sum(member.memory_info().rss for member in family) >> 20)
            time.sleep(0.2)

    with tempfile.TemporaryFile("w+") as stdout:
        start = time.perf_counter()
        process = psutil.Popen(
            command, cwd=folder, env=environment, stdout=stdout, stderr=subprocess.PIPE, text=True
        )
        threading.Thread(target=watch, args=(process,), daemon=True).start()
        for line in process.stderr:
            lines.append(line)
            step = line.partition(" ")[0]
            result.megabytes[step], peak[0] = max(peak[0], result.megabytes.get(step, 0)), 0
        if process.wait() not in (0, 3):  # A model that a gate refuses took its time all the same.
            sys.exit("".join(lines[-30:]))
        result.seconds = time.perf_counter() - start
        result.megabytes["end"] = peak[0]
        stdout.seek(0)
        result.stdout = stdout.read()
    return result
