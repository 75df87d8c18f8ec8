"""Cuts texts into tokens with NumPy. `token_graph.py` does the same in TensorFlow.

A token is a word, two words in a row, or four characters, and is known by its hash. Libraries
disagree on what a letter is and on its lower case, so a model stores that as its alphabet. All else
is arithmetic on integers, and exact. Stored models depend on it, so it must never change.
"""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.contract.arrays import flags, text_bytes
from tfx_boost.examples.prose import IDEOGRAPH

Integers = NDArray[np.int64]

LONGEST_TEXT, LONGEST_WORD = 5000, 32
"""Later characters are not read."""
ROWS_AT_ONCE = 256
WORD, PAIR, PIECE, N_KINDS = range(4)
"""A token's kind is its remainder by `N_KINDS`."""
PRIME = 2**30 - 35
FACTORS = np.array([*(pow(48_271, 7 * (n + 1), PRIME) for n in range(LONGEST_WORD)), 0])
"""For each place in a token."""
SCORE_UNIT = 1024
_TURKISH_I = "iI\N{LATIN SMALL LETTER DOTLESS I}\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}"
"""Which of these is whose capital depends on the language, so they are one letter."""


@dataclass(frozen=True)
class Alphabet:
    codes: dict[int, int]
    """By code point. An odd code is a word by itself, and 0 or none at all separates words."""

    @classmethod
    def of(cls, texts: pa.Array) -> "Alphabet":
        seen = {" "}
        for chunk in _chunks(texts):
            seen.update(map(chr, np.flatnonzero(np.bincount(_points(chunk))).tolist()))
        cases = {case for it in seen for case in (it.lower(), it.upper()) if len(case) == 1}
        cases |= set(_TURKISH_I) if cases.intersection(_TURKISH_I) else set()
        return cls({ord(it): _code(it) for it in sorted(seen | cases)})

    def encode(self, points: NDArray[np.uint32]) -> Integers:
        return self._by_point.take(points, mode="clip")

    @cached_property
    def _by_point(self) -> Integers:
        table = np.zeros(max(self.codes) + 2, np.int64)
        table[list(self.codes)] = list(self.codes.values())
        return table


@dataclass(frozen=True)
class Lexicon:
    """What each token of a vocabulary adds to a text's features."""

    alphabet: Alphabet
    tokens: Integers
    rarities: Integers
    weights: Integers
    """Shape (tokens, scores). A score is their sum, over the root of the squared `rarities`."""
    n_flags: int
    """So many tokens, the first, are also features of their own."""

    @property
    def width(self) -> int:
        return self.weights.shape[1] + 1 + self.n_flags


def clipped(texts: pa.Array) -> pa.Array:
    return pc.utf8_slice_codeunits(texts, 0, LONGEST_TEXT)


def tokenize(texts: pa.Array, alphabet: Alphabet) -> Iterator[tuple[int, Integers, Integers]]:
    """For a few texts at a time: their number, and the row among them and hash of each token."""
    for chunk in _chunks(texts):
        codes = alphabet.encode(_points(chunk))
        rows = np.repeat(np.arange(len(chunk)), pc.utf8_length(chunk).to_numpy())
        is_written, is_letter = codes > 0, (codes > 0) & (codes % 2 == 0)

        written = np.flatnonzero(is_written)
        is_first = ~(is_letter[written] & is_letter[written - 1])
        firsts = np.flatnonzero(is_first)
        places = np.arange(len(written)) - firsts[np.cumsum(is_first) - 1]
        terms = codes[written] * FACTORS[np.minimum(places, LONGEST_WORD)]
        words, word_rows = np.add.reduceat(terms, firsts) % PRIME, rows[written[firsts]]

        paired = np.flatnonzero(word_rows[:-1] == word_rows[1:])
        pairs = words[paired] * PRIME + words[paired + 1]

        middles = np.flatnonzero(is_written[:-1] & is_written[1:])
        pieces = sum(codes[middles + place - 1] * FACTORS[place] for place in range(4))

        tokens = [words * N_KINDS + WORD, pairs * N_KINDS + PAIR, pieces * N_KINDS + PIECE]
        owners = [word_rows, word_rows[paired], rows[middles]]
        yield len(chunk), np.concatenate(owners), np.concatenate(tokens)


def distinct_tokens(
    rows: Integers, tokens: Integers, vocabulary: Integers | pa.Array
) -> tuple[Integers, Integers]:
    """Each row's tokens as indices into `vocabulary`, once each, in the order of the rows."""
    found = pc.index_in(pa.array(tokens), value_set=pa.array(vocabulary))
    indices = np.asarray(found.fill_null(-1))
    keys = np.sort((rows * len(vocabulary) + indices)[indices >= 0])
    return np.divmod(keys[np.diff(keys, prepend=-1) > 0], len(vocabulary))


def text_features(texts: pa.Array, lexicon: Lexicon) -> NDArray[np.float64]:
    """For each text its scores, its number of words and its flags. NaN where it is missing."""
    parts = [np.empty((0, lexicon.width))]
    for n_rows, owners, tokens in tokenize(texts, lexicon.alphabet):
        rows, indices = distinct_tokens(owners, tokens, lexicon.tokens)
        squares = np.bincount(rows, lexicon.rarities[indices] ** 2, n_rows)
        sums = [np.bincount(rows, weights[indices], n_rows) for weights in lexicon.weights.T]
        scores = np.stack(sums, 1) * SCORE_UNIT // np.floor(np.sqrt(squares + 1.5))[:, None]
        n_words = np.bincount(owners[tokens % N_KINDS == WORD], minlength=n_rows)
        has, is_flag = np.zeros((n_rows, lexicon.n_flags)), indices < lexicon.n_flags
        has[rows[is_flag], indices[is_flag]] = 1
        parts.append(np.column_stack([scores, n_words, has]))
    features = np.concatenate(parts)
    features[flags(texts.is_null())] = np.nan
    return features


def _chunks(texts: pa.Array) -> Iterator[pa.Array]:
    """With a space at each end of each text, so that no token reaches into the next."""
    for start in range(0, len(texts), ROWS_AT_ONCE):
        chunk = clipped(texts[start : start + ROWS_AT_ONCE]).fill_null("")
        yield pc.binary_join_element_wise(" ", chunk, " ", "")


def _points(texts: pa.Array) -> NDArray[np.uint32]:
    return np.frombuffer(text_bytes(texts).tobytes().decode().encode("utf-32-le"), "<u4")


def _code(character: str) -> int:
    group = unicodedata.category(character)
    if group[0] == "Z" or group in ("Cc", "Cf"):
        return 0
    plain = unicodedata.normalize("NFKC", character)
    folded = (plain if len(plain) == 1 else character).casefold()[0]
    folded = "i" if folded in _TURKISH_I else folded
    return 2 * ord(folded) + (group[0] not in "LMN" or bool(IDEOGRAPH.match(folded)))
