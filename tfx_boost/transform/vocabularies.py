"""Text to category codes, with two look-up tables for any number of columns."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfx_boost.transform.missing import MISSING_INTEGER

Table: TypeAlias = tf.lookup.StaticHashTable
KeepTable = Callable[[Callable[[], Table]], Table]
"""Makes a table outside the function that is being traced, and has it saved with that function."""

_NO_BREAK_SPACE = "\xa0"


def look_up_codes(
    text: tf.Tensor,
    vocabularies: Sequence[Sequence[str]],
    markers: Sequence[Collection[str]],
    keep: KeepTable,
) -> tf.Tensor:
    """Each value's place in its column's vocabulary, for `text` of shape (rows, columns).

    A column's `markers` get no code, which makes them missing. Comparing with each is far slower.
    """
    word_ids: dict[str, int] = {}
    codes: dict[int, int] = {}
    for index, vocabulary in enumerate(vocabularies):
        for code, word in enumerate(vocabulary):
            if word and word not in markers[index]:
                if word not in word_ids:
                    plain, *others = _spellings(word)
                    word_id = word_ids.setdefault(plain, len(word_ids))
                    word_ids.update(dict.fromkeys(others, word_id))
                codes.setdefault(word_ids[word] * len(vocabularies) + index, code)
    if not codes:
        return tf.fill(tf.shape(text), np.int64(MISSING_INTEGER))
    keys = _look_up(text, word_ids, -1, keep) * len(vocabularies) + np.arange(len(vocabularies))
    return _look_up(keys, codes, MISSING_INTEGER, keep)


def _spellings(word: str) -> list[str]:
    """The ways in which programs write one word, the plainest first."""
    if word.lower() in ("true", "false"):
        return [word.lower(), word.title(), word.upper(), word]
    return [word.replace(_NO_BREAK_SPACE, " "), word.replace(" ", _NO_BREAK_SPACE), word]


def _look_up(keys: tf.Tensor, entries: dict[Any, int], absent: int, keep: KeepTable) -> tf.Tensor:
    def make_table() -> Table:
        initializer = tf.lookup.KeyValueTensorInitializer(
            tf.constant(list(entries), keys.dtype), tf.constant(list(entries.values()), tf.int64)
        )
        return Table(initializer, absent)

    return tf.ensure_shape(keep(make_table).lookup(keys), keys.shape)
