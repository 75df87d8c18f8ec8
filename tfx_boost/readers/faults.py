"""What can be wrong with a column's values."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class BadValueError(Exception):
    """A value cannot be read. The reader adds the file and the line."""

    def __init__(self, values: pa.Array, bad: NDArray[np.bool_], problem: str) -> None:
        self.row, self.problem = int(np.argmax(bad)), problem
        self.is_whole_column = bad.sum() == len(values) - values.null_count
        examples = values.filter(pa.array(bad)).unique()[:5].to_pylist()
        self.examples = [str(example)[:60] for example in examples]


class WrongTypeError(BadValueError):
    """A value is clear, but not of the column's type."""


class LateCodeError(BadValueError):
    """A column that began like numbers turns out to hold codes."""


class Doubt(str):
    """A note on values that may have been misread. Strict scoring refuses it."""


def weightier(earlier: str | None, later: str | None) -> str | None:
    """Of two remarks the later, except that nothing replaces a doubt."""
    return earlier if isinstance(earlier, Doubt) else later or earlier


def doubts_among(notes: Iterable[str]) -> list[str]:
    return [note for note in notes if isinstance(note, Doubt)]


def are_few(n_showing: int, n_open: int) -> bool:
    """Whether values that show another spelling are too few to speak for those that show none.

    Of real dates, three in five show their order.
    """
    return 3 * n_showing < n_open


def remedies(column: str, first: str) -> str:
    return (
        f"Correct it, or {first}, or read the column as categories with "
        f"data.types: {{{column}: text}}. A line that is not data goes in data.skip_lines."
    )
