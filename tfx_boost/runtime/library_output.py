"""Sends whatever libraries print, from Python or from C++, to a log file."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO


@contextlib.contextmanager
def redirect_output(log: Path) -> Iterator[TextIO]:
    """Yields a stream to the real standard error."""
    log.parent.mkdir(parents=True, exist_ok=True)
    _flush()
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    with log.open("ab") as file:
        for descriptor in saved:
            os.dup2(file.fileno(), descriptor)
    try:
        with os.fdopen(os.dup(saved[2]), "w", errors="replace") as terminal:
            yield terminal
    finally:
        with contextlib.suppress(OSError):  # A full disk must not leave the terminal cut off.
            _flush()
        for descriptor, original in saved.items():
            os.dup2(original, descriptor)
            os.close(original)


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
