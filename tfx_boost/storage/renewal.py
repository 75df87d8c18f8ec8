"""Keeps a claim in a folder or a store alive for as long as its holder works."""

import contextlib
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def renewing(renew: Callable[[], None], every_seconds: float) -> Iterator[None]:
    """Calls `renew` in another thread until the block ends. A failed call does not end that."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(every_seconds):
            with contextlib.suppress(Exception):  # Each store's client has errors of its own.
                renew()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
