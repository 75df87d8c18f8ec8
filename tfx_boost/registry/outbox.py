"""Remembers the runs whose entry `notify` has not been told of yet.

A Pusher may run again at any point. Its mark is written before its entry and removed after its
message, so a kill loses no message, and repeats one only if it comes while that is being sent.
"""

import contextlib

from tfx_boost.registry.registry import Registry
from tfx_boost.storage.atomic import remove_files, write_whole


class Outbox:
    def __init__(self, registry: Registry) -> None:
        self._folder = registry.path / "outbox"

    def __contains__(self, run_id: str) -> bool:
        return (self._folder / run_id).exists()

    def add(self, run_id: str) -> None:
        write_whole(self._folder / run_id, b"unsent")

    def discard(self, run_id: str) -> None:
        with contextlib.suppress(Exception):  # The entry stands, whatever a store raises here.
            remove_files(self._folder, [run_id])
