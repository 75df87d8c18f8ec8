"""Where a text file can be cut between two records, found without reading it from its start."""

import re
from collections.abc import Callable
from pathlib import Path

from tfx_boost.readers.data_file import Section

MAX_LINE_BYTES = 4 << 20

FindCut = Callable[[bytes, bool], int | None]
"""From some bytes, and whether they end the file, to the start of a record, if they show one."""

_LINE_END = re.compile(rb"\r\n?|\n")
_ODD_QUOTES = re.compile(rb'"(?<!"")(?:"")*(?!")')
_FIRST_LOOK = 1 << 14
_COUNTED_AT_ONCE = 8 << 20


def after_line(data: bytes, ends_file: bool) -> int | None:
    end = _LINE_END.search(data)
    return end.end() if end else len(data) if ends_file else None


def after_record(data: bytes, ends_file: bool, *, separator: bytes, is_padded: bool) -> int | None:
    """After the first line end that is certainly not within quotes.

    An even run of quotes changes nothing. An odd one opens or closes a value if it stands where a
    value may start. Anywhere else it closes one or is a plain character, so what follows is outside
    whatever came before. So is a stretch without any that is too long for a value.
    """
    if not (first := _LINE_END.search(data)):
        return after_line(data, ends_file)
    position, is_inside, runs = first.start(), None, _ODD_QUOTES.finditer(data, first.start())
    while True:
        run = next(runs, None)
        until = run.start() if run else len(data)
        if until - position > MAX_LINE_BYTES or (ends_file and not run):
            is_inside = False
        if is_inside is False and (end := _LINE_END.search(data, position, until)):
            return end.end()
        if not run:
            return len(data) if ends_file else None
        before = until - 1
        while is_padded and separator != b" " and data[before] == ord(" "):
            before -= 1
        if data[before] not in separator + b"\r\n":
            is_inside = False
        elif is_inside is not None:
            is_inside = not is_inside
        position = run.end()


class TextSection:
    """The bytes of a section of a file, in an encoding that writes ASCII as it is."""

    def __init__(self, path: Path, section: Section) -> None:
        self._path, self._section = path, section

    def after_lines(self, n_lines: int) -> int:
        """Where the file's first lines end, or where one of them has become too long."""
        position = 0
        for _ in range(n_lines):
            if (end := self._cut(position, after_line)) is None:
                return position + 4 * MAX_LINE_BYTES
            position = end
        return position

    def has_only(self, characters: bytes, start: int) -> bool:
        """Whether the file has no other bytes from `start` to its end."""
        positions = range(start, self._section.file_size, _FIRST_LOOK)
        return not any(self._read(it, _FIRST_LOOK).strip(characters) for it in positions)

    def extent(self, find_cut: FindCut, earliest: int = 0) -> range:
        """Neighbours look at the same bytes, so they agree, also that those show no cut."""
        section = self._section
        start = self._cut(max(section.start, earliest), find_cut) if section.start else 0
        if start is None:
            return range(0)
        mark = section.stop
        while (stop := self._cut(max(mark, earliest), find_cut)) is None:
            mark += section.stop - section.start
        section.require(start - 1, stop)
        return range(start, stop)

    def count_lines(self, start: int, stop: int) -> int:
        """How many lines have their last byte in this range."""
        count = 0
        for first in range(start, stop, _COUNTED_AT_ONCE):
            size = min(stop - first, _COUNTED_AT_ONCE)
            data = self._read(first, size + 1)
            count += data.count(b"\n", 0, size) + data.count(b"\r", 0, size) - data.count(b"\r\n")
        return count

    def _cut(self, position: int, find_cut: FindCut) -> int | None:
        if position >= self._section.file_size:
            return self._section.file_size
        for size in (_FIRST_LOOK, MAX_LINE_BYTES + 4 * _FIRST_LOOK, 4 * MAX_LINE_BYTES):
            data = self._read(position, size)
            ends_file = position + size >= self._section.file_size
            # A run of quotes, or a line end, may go on in the bytes that follow.
            if (cut := find_cut(data if ends_file else data.rstrip(b'"\r'), ends_file)) is not None:
                return position + cut
        return None

    def _read(self, start: int, size: int) -> bytes:
        self._section.require(start, start + size)
        with self._path.open("rb") as file:
            file.seek(start)
            return file.read(size)
