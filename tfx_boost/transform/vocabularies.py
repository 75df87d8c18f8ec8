"""Text to category codes, with two look-up tables for any number of columns."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfx_boost.contract.words import number_words
from tfx_boost.transform.missing import MISSING_INTEGER

Table: TypeAlias = tf.lookup.StaticHashTable
KeepTable = Callable[[Callable[[], Table]], Table]
"""Makes a table outside the function that is being traced, and has it saved with that function."""


def look_up_codes(
    text: tf.Tensor,
    vocabularies: Sequence[Sequence[str]],
    markers: Sequence[Collection[str]],
    keep: KeepTable,
) -> tf.Tensor:
    """Each value's place in its column's vocabulary, for `text` of shape (rows, columns).

    A column's `markers` get no code, which makes them missing. Comparing with each is far slower.
    """
    word_ids, codes = number_words(vocabularies, markers)
    if not codes:
        return tf.fill(tf.shape(text), np.int64(MISSING_INTEGER))
    keys = _look_up(text, word_ids, -1, keep) * len(vocabularies) + np.arange(len(vocabularies))
    return _look_up(keys, codes, MISSING_INTEGER, keep)


def _look_up(keys: tf.Tensor, entries: dict[Any, int], absent: int, keep: KeepTable) -> tf.Tensor:
    def make_table() -> Table:
        initializer = tf.lookup.KeyValueTensorInitializer(
            tf.constant(list(entries), keys.dtype), tf.constant(list(entries.values()), tf.int64)
        )
        return Table(initializer, absent)

    return tf.ensure_shape(keep(make_table).lookup(keys), keys.shape)
