"""Keeps a run's rows once they are decoded, as most of its steps read them again."""

import contextlib
from collections.abc import Iterator
from threading import Lock

import pyarrow as pa

MOST_BYTES = 256 << 20

Columns = dict[str, pa.Array]


class DecodedGroups:
    """Row groups with all their columns, by file and index. Threads may share it."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, int], list[Columns]] = {}
        self._room, self._lock = 0, Lock()

    @contextlib.contextmanager
    def keeping(self) -> Iterator[None]:
        """For a block in which no file that has been read is written anew."""
        self._room = MOST_BYTES
        try:
            yield
        finally:
            with self._lock:
                self._groups, self._room = {}, 0

    def get(self, path: str, index: int) -> list[Columns] | None:
        return self._groups.get((path, index))

    def add(self, path: str, index: int, batches: list[Columns]) -> None:
        """A table that proves too large is given up whole, since its training needs the memory."""
        with self._lock:
            if self._room > 0:
                arrays = (values for batch in batches for values in batch.values())
                self._room -= sum(values.get_total_buffer_size() for values in arrays)
                self._groups[path, index] = batches
            if self._room <= 0:
                self._groups = {}


DECODED = DecodedGroups()
