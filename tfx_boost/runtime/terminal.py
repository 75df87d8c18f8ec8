"""Keeps the control characters of users' text from everything that our own process prints."""

import sys
from typing import Any, TextIO

from tfx_boost.errors import printable


class _Filtered:
    def __init__(self, stream: TextIO) -> None:
        self.unfiltered = stream

    def write(self, text: str) -> int:
        self.unfiltered.write(printable(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unfiltered, name)


def filter_standard_streams() -> None:
    sys.stdout, sys.stderr = _Filtered(sys.stdout), _Filtered(sys.stderr)


def unfiltered(stream: TextIO) -> TextIO:
    """For a writer that escapes users' text itself, and adds colours of its own."""
    return stream.unfiltered if isinstance(stream, _Filtered) else stream
