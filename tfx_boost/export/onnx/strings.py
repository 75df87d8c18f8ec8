"""Takes vectors of text apart. Patterns are RE2's.

Standard ONNX cannot reach a text's characters. `Tokenizer` can, and is built into ONNX Runtime.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tfx_boost.export.onnx.graph import CONTRIB, Tensor, concat


def matches(texts: Tensor, pattern: str) -> Tensor:
    return texts.op("RegexFullMatch", dtype=np.bool_, pattern=pattern)


def blank(texts: Tensor, markers: Iterable[str]) -> Tensor:
    return texts.replaced(texts.look_up(dict.fromkeys(markers, 1), 0).cast(np.bool_), "")


def characters(texts: Tensor) -> Tensor:
    """Shape (texts, most characters), padded with empty strings."""
    return _tokenize(texts, separators=[""])


def find_all(texts: Tensor, pattern: str) -> Tensor:
    """Shape (texts, most matches), padded with empty strings. Each match is the longest."""
    return _tokenize(texts, tokenexp=pattern)


def find(texts: Tensor, pattern: str, count: int = 1) -> list[Tensor]:
    """Each text's first `count` matches, and empty strings where it has fewer."""
    return _first(find_all(texts, pattern), count)


def before(texts: Tensor, ending: str) -> Tensor:
    """Each text without its `ending`, if it has one."""
    return _first(_tokenize(texts, separators=[f"(?:{ending})$"]), 1)[0]


def join(parts: Tensor) -> Tensor:
    """From shape (texts, parts) to (texts,). In pairs, so that a long text is seldom copied."""

    def halved(_: Tensor, parts: Tensor) -> list[Tensor]:
        padded = _padded(parts, 1)
        return [padded[:, :-1:2] + padded[:, 1::2]]

    n_halvings = (parts.size(1) > 2 ** np.arange(32)).cast(np.int64).sum()
    return parts.graph.fold(n_halvings, halved, parts)[0].take(0, 1)


def _first(parts: Tensor, count: int) -> list[Tensor]:
    padded = _padded(parts, count)
    return [padded.take(place, 1) for place in range(count)]


def _padded(parts: Tensor, count: int) -> Tensor:
    shape = concat([parts.size(), parts.graph.tensor([count])])
    return concat([parts, parts.like("").op("Expand", shape)], 1)


def _tokenize(texts: Tensor, **rule: Any) -> Tensor:
    # Of no texts at all it would give a vector.
    texts = concat([texts, texts.like([""])])
    return texts.op("Tokenizer", domain=CONTRIB, mark=0, mincharnum=1, pad_value="", **rule)[:-1]
