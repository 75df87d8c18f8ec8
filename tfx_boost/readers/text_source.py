"""A text file, or a section of one, as lines."""

import io
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import pyarrow as pa

from tfx_boost.errors import DataError
from tfx_boost.readers.cuts import MAX_LINE_BYTES, TextSection, after_line
from tfx_boost.readers.source import Source


class TextSource(Source):
    """A later section starts with the line end before it, so that nothing is taken for a BOM."""

    def open(self) -> pa.NativeFile:
        if self._section is None:
            return super().open()
        extent = self._extent or range(0)
        return self._open_range(max(extent.start - 1, 0), extent.stop)

    def open_head(self, n_lines: int) -> pa.NativeFile:
        """At least the first lines of the whole file."""
        return (
            self._open_range(0, self._section.after_lines(n_lines))
            if self._section
            else self.open()
        )

    @property
    def is_empty_section(self) -> bool:
        return self._section is not None and not self._extent

    def lines(self) -> Iterator[str]:
        """With the line ends that they have."""
        return self._lines(self.open(), is_head=False)

    def head(self, n_lines: int) -> Iterator[str]:
        return islice(self._lines(self.open_head(n_lines), is_head=True), n_lines)

    def line(self, number: int) -> int:
        """The number in the whole file of one of the `lines`."""
        return self._lines_before + number

    def _find_extent(self, text: TextSection) -> range:
        return text.extent(after_line)

    @cached_property
    def _section(self) -> TextSection | None:
        return TextSection(self.path, self.file.section) if self.file.section else None

    @cached_property
    def _extent(self) -> range:
        assert self._section
        return self._find_extent(self._section)

    @cached_property
    def _lines_before(self) -> int:
        if not (self._section and (section := self.file.section) and section.start):
            return 0
        return (
            section.lines_before + self._section.count_lines(section.start, self._extent.start) - 1
        )

    def _open_range(self, start: int, stop: int) -> pa.NativeFile:
        return pa.OSFile(str(self.path)).get_stream(start, stop - start)

    def _lines(self, stream: pa.NativeFile, is_head: bool) -> Iterator[str]:
        encoding = "utf-8-sig" if self.settings.encoding == "utf-8" else self.settings.encoding
        with io.TextIOWrapper(stream, encoding, newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_BYTES), ""), 1):
                if len(line) >= MAX_LINE_BYTES:
                    raise DataError(
                        f"{self.name}, line {number if is_head else self.line(number)}: the line "
                        f"is longer than the limit of {MAX_LINE_BYTES >> 20} MB."
                    )
                yield line
