"""Tells when Numba compiles, which takes seconds, where later runs load from its cache."""

import contextlib
from collections.abc import Callable

from numba.core import event


class _Once(event.Listener):
    def __init__(self, tell: Callable[[], None]) -> None:
        self._tell, self._has_told = tell, False

    def on_start(self, event: event.Event) -> None:
        if not self._has_told:
            self._has_told = True
            self._tell()

    def on_end(self, event: event.Event) -> None: ...


def on_first_compile(tell: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    return event.install_listener("numba:compile", _Once(tell))
