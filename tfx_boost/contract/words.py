"""What a column's words mean, whichever library then looks them up."""

import contextlib
import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

CROSSING = "\x1f"
"""Stands between the values of crossed columns when they are hashed."""
_NO_BREAK_SPACE = "\xa0"
_DIGITS = {"true": ("1", "1.0"), "false": ("0", "0.0")}


def number_words(
    vocabularies: Sequence[Sequence[str]], markers: Sequence[Collection[str]]
) -> tuple[dict[str, int], dict[int, int]]:
    """An id for each spelling of a word, and the code for each `id * columns + column`."""
    word_ids: dict[str, int] = {}
    codes: dict[int, int] = {}
    for index, vocabulary in enumerate(vocabularies):
        for code, word in [*enumerate(vocabulary), *digits_of_booleans(vocabulary)]:
            if word and word not in markers[index]:
                if word not in word_ids:
                    plain, *others = _spellings(word)
                    word_id = word_ids.setdefault(plain, len(word_ids))
                    word_ids.update(dict.fromkeys(others, word_id))
                codes.setdefault(word_ids[word] * len(vocabularies) + index, code)
    return word_ids, codes


def digits_of_booleans(vocabulary: Sequence[str]) -> list[tuple[int, str]]:
    """SQLite, and a cast in pandas, write a column of true and false as 1 and 0."""
    if not all(word.lower() in _DIGITS for word in vocabulary):
        return []
    return [(code, it) for code, word in enumerate(vocabulary) for it in _DIGITS[word.lower()]]


def is_int64(marker: float) -> bool:
    """Whether a column of integers can hold it."""
    return marker.is_integer() and abs(marker) < 2**63


def numeric_markers(markers: Iterable[str]) -> list[float]:
    """Those markers of a missing value that are numbers."""
    numbers = []
    for marker in markers:
        with contextlib.suppress(ValueError):
            numbers.append(float(marker))
    return [number for number in numbers if not math.isnan(number)]


def column_name(written: str) -> str:
    return unicodedata.normalize("NFC", written.strip())


def folded_name(name: str) -> str:
    """One spelling for all those that are taken for the same column."""
    return re.sub(r"[\s_.-]", "", column_name(name).casefold())


def plainest(word: str) -> str:
    """One spelling for all those that a model takes for the same category."""
    return _spellings(word)[0]


def _spellings(word: str) -> list[str]:
    """The ways in which programs write one word, the plainest first."""
    if word.lower() in ("true", "false"):
        return [word.lower(), word.title(), word.upper(), word]
    return [word.replace(_NO_BREAK_SPACE, " "), word.replace(" ", _NO_BREAK_SPACE), word]
