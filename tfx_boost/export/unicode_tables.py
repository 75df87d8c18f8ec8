"""What an exported graph must know of Unicode to trim text and bring it to the form NFC."""

import functools
import unicodedata
from dataclasses import dataclass

SPACES = (
    r"\x{09}-\x{0d}\x{1c}-\x{20}\x{85}\x{a0}\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}"
    r"\x{205f}\x{3000}"
)
"""The inside of a character class of RE2."""
_LAST_CHARACTER = 0x2FA1D
"""None above it decomposes or combines."""
_HANGUL = range(0xAC00, 0xD7A4)


@dataclass(frozen=True)
class UnicodeTables:
    decompositions: dict[str, str]
    """Hangul's syllables are left out, as they would only be put together again."""
    classes: dict[str, int]
    """The combining class of each mark."""
    compositions: dict[str, str]
    """From two characters to one."""
    unstable: str
    """Like `SPACES`, for the characters without which a text is already in NFC."""


@functools.cache
def unicode_tables() -> UnicodeTables:
    characters = list(map(chr, range(_LAST_CHARACTER + 1)))
    classes = {c: unicodedata.combining(c) for c in filter(unicodedata.combining, characters)}
    decompositions, compositions, unstable = {}, {}, set(map(ord, classes))
    for character in characters:
        if unicodedata.is_normalized("NFD", character):
            continue
        parts = unicodedata.normalize("NFD", character)
        if ord(character) in _HANGUL:
            pair = unicodedata.normalize("NFC", parts[:-1]) + parts[-1]
        else:
            decompositions[character] = parts
            pair = "".join(chr(int(it, 16)) for it in unicodedata.decomposition(character).split())
        if unicodedata.is_normalized("NFC", character):
            compositions[pair] = character
            unstable.add(ord(pair[1]))
        else:
            unstable.add(ord(character))
    starts = sorted(code for code in unstable if code - 1 not in unstable)
    ends = sorted(code for code in unstable if code + 1 not in unstable)
    ranges = "".join(rf"\x{{{a:x}}}-\x{{{b:x}}}" for a, b in zip(starts, ends, strict=True))
    return UnicodeTables(decompositions, classes, compositions, ranges)
