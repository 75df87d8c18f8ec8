"""How components tell a terminal, if there is one, what they are doing."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from tfx_boost.registry.outcome import Outcome


class Listener:
    """Ignores everything but the outcome. A display overrides what it shows."""

    outcome: Outcome | None = None

    def started(self, step: str) -> None: ...

    def progressed(self, done: int, total: int) -> None: ...

    def finished(self, step: str, seconds: float, passed: bool) -> None: ...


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
