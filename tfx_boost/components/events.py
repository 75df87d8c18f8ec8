"""How components tell a terminal, if there is one, what they are doing."""

import contextlib
from collections.abc import Iterator

from tfx_boost.registry.outcome import Outcome


class Listener:
    """Ignores everything but the outcome. A display overrides what it shows."""

    outcome: Outcome | None = None

    def started(self, step: str) -> None: ...

    def progressed(self, done: int, total: int) -> None: ...

    def finished(self, step: str, seconds: float, passed: bool) -> None: ...


_listeners = [Listener()]


def listener() -> Listener:
    return _listeners[-1]


@contextlib.contextmanager
def listening(new: Listener) -> Iterator[None]:
    _listeners.append(new)
    try:
        yield
    finally:
        _listeners.pop()
