"""Trims text and brings it to Unicode's form NFC, as the reader does with a file's."""

from collections.abc import Callable

import numpy as np

from tfx_boost.export.onnx.graph import TEXT, Tensor, concat
from tfx_boost.export.onnx.strings import characters, find, find_all, join, matches
from tfx_boost.export.unicode_tables import SPACES, unicode_tables

_TEXTS_AT_ONCE = 64
"""Each is padded to the longest, at some tens of bytes for a character."""


def trim(texts: Tensor) -> Tensor:
    return find(texts, f"(?s)[^{SPACES}](?:.*[^{SPACES}])?")[0]


def clean_text(block: Tensor) -> Tensor:
    """A block that is clean already pays for one scan."""
    unstable = rf"\C*[{unicode_tables().unstable}]\C*"

    def clean(cells: Tensor) -> Tensor:
        texts = trim(cells)
        places = matches(texts, unstable).places()
        suspects = texts.take(places)

        def add_chunk(number: Tensor, done: Tensor) -> list[Tensor]:
            start = number * [_TEXTS_AT_ONCE]
            # Nothing combines across a stable character, so each run between two stands alone.
            run = f"(?s).[{unicode_tables().unstable}]*"
            runs = find_all(suspects[start : start + _TEXTS_AT_ONCE], run)
            return [concat([done, join(_once_each(_composed, runs))])]

        n_chunks = (places.size() + (_TEXTS_AT_ONCE - 1)) / _TEXTS_AT_ONCE
        (composed,) = texts.graph.fold(n_chunks, add_chunk, suspects[:0])
        return texts.op("ScatterElements", places, composed)

    is_suspect = matches(block, rf"[{SPACES}]\C*|\C*[{SPACES}]|{unstable}")
    return block.graph.cond(is_suspect.any(), lambda: _once_each(clean, block), block)


def _once_each(function: Callable[[Tensor], Tensor], texts: Tensor) -> Tensor:
    """Applies a function of a vector to the distinct texts."""
    dtypes = [TEXT, np.int64, np.int64]
    distinct, _, inverse = texts.graph.add("Unique", [texts.reshape(-1)], dtypes)
    return function(distinct).take(inverse).op("Reshape", texts.op("Shape"))


def _composed(runs: Tensor) -> Tensor:
    """Unicode's algorithm: decompose, order the marks, and compose."""
    tables, graph = unicode_tables(), runs.graph
    written = characters(runs)
    parts = written.look_up(tables.decompositions, "")
    letters = characters(join(parts.replaced(parts.equals(""), written)))

    classes = letters.look_up(tables.classes, 0)
    keys = classes.equals(0).cast(np.int64).op("CumSum", 1) * 256 + classes
    _, order = graph.add("TopK", [keys, keys.size(1)], [np.int64] * 2, largest=0)  # It is stable.
    letters, classes = (it.op("GatherElements", order, axis=1) for it in (letters, classes))

    def add(n: Tensor, done: Tensor, base: Tensor, marks: Tensor, highest: Tensor) -> list[Tensor]:
        """`marks` follow `base` but did not combine with it. They block those of their class."""
        letter, rank = letters.take(n, 1), classes.take(n, 1)
        joined = (base + letter).look_up(tables.compositions, "")
        joins = ~joined.equals("") & (highest < rank)
        starts = ~joins & rank.equals(0)
        return [
            done.replaced(starts, done + base + marks),
            base.replaced(starts, letter).replaced(joins, joined),
            (marks + letter).replaced(starts, "").replaced(joins, marks),
            rank.replaced(starts, -1).replaced(joins, highest),
        ]

    empty = runs.filled("", TEXT)
    done, base, marks, _ = graph.fold(
        letters.size(1), add, empty, empty, empty, runs.filled(-1, np.int64)
    )
    return done + base + marks
