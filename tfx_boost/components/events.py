"""How components tell a terminal, if there is one, what they are doing."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from tfx_boost.registry.failures import print_note
from tfx_boost.registry.outcome import Outcome


class Listener:
    """Keeps the outcome, prints notes and ignores the rest. A display overrides what it shows."""

    outcome: Outcome | None = None

    def started(self, step: str) -> None: ...

    def progressed(self, done: int, total: int) -> None: ...

    def compiling(self) -> None: ...

    def finished(self, step: str, seconds: float, passed: bool) -> None: ...

    def noted(self, note: str) -> None:
        """Something that cannot wait for the outcome, or that has none to go in."""
        print_note(note)


# TFX makes the executors itself, and can hand them nothing but text and artifacts.
_current: ContextVar[Listener] = ContextVar("listener")


def listener() -> Listener:
    return _current.get(Listener())


@contextlib.contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = _current.set(new)
    try:
        yield
    finally:
        _current.reset(token)
