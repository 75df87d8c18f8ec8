"""`tokens.py` step by step in standard TensorFlow ops, which stock TF Serving has."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfx_boost.transform.missing import blank, is_missing
from tfx_boost.transform.tokens import (
    FACTORS,
    LONGEST_TEXT,
    LONGEST_WORD,
    N_KINDS,
    PAIR,
    PIECE,
    PRIME,
    ROWS_AT_ONCE,
    SCORE_UNIT,
    WORD,
    Lexicon,
)

MakeTable = Callable[[dict[int, int], int], tf.lookup.StaticHashTable]
"""From the entries, and the value for any other key."""


def text_features(texts: tf.Tensor, lexicon: Lexicon, make_table: MakeTable) -> tf.Tensor:
    """A few texts at a time, as each of their characters takes up a few hundred bytes."""
    alphabet = make_table(lexicon.alphabet.codes, 0)
    vocabulary = make_table({token: n for n, token in enumerate(lexicon.tokens.tolist())}, -1)
    terms = tf.constant(np.column_stack([lexicon.rarities**2, lexicon.weights]), tf.int32)

    def add_chunk(step: tf.Tensor, parts: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        chunk = texts[step * ROWS_AT_ONCE : (step + 1) * ROWS_AT_ONCE]
        n_rows, size = tf.size(chunk, tf.int64), len(lexicon.tokens)
        owners, tokens = _tokenize(chunk, alphabet)
        found = tf.ensure_shape(vocabulary.lookup(tokens), [None])
        keys = tf.unique(tf.gather(owners * size + found, _where(found >= 0))).y
        rows, indices = keys // size, keys % size

        def by_row(values: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
            return tf.math.unsorted_segment_sum(tf.cast(values, tf.int64), rows, n_rows)

        sums = by_row(tf.gather(terms, indices), rows)
        # The half keeps a root that is rounded either way from crossing a whole number.
        norms = tf.cast(tf.sqrt(tf.cast(sums[:, :1], tf.float64) + 1.5), tf.int64)
        n_words = by_row(tf.equal(tokens % N_KINDS, WORD), owners)
        flagged = _where(indices < lexicon.n_flags)
        is_flag = tf.equal(tf.gather(indices, flagged)[:, None], np.arange(lexicon.n_flags))
        has = by_row(is_flag, tf.gather(rows, flagged))
        features = tf.concat([sums[:, 1:] * SCORE_UNIT // norms, n_words[:, None], has], 1)
        return step + 1, parts.write(step, features)

    n_steps = tf.maximum(1, (tf.size(texts) + ROWS_AT_ONCE - 1) // ROWS_AT_ONCE)
    shape = tf.TensorShape([None, lexicon.width])
    empty = tf.TensorArray(tf.int64, n_steps, infer_shape=False, element_shape=shape)
    _, parts = tf.while_loop(
        lambda step, _: step < n_steps, add_chunk, (0, empty), parallel_iterations=1
    )
    return blank(tf.ensure_shape(parts.concat(), shape), is_missing(texts)[:, None])


def _tokenize(texts: tf.Tensor, alphabet: tf.lookup.StaticHashTable) -> tuple[tf.Tensor, tf.Tensor]:
    """The row and the hash of each token."""
    padded = tf.strings.join(
        [" ", tf.strings.substr(texts, 0, LONGEST_TEXT, unit="UTF8_CHAR"), " "]
    )
    decoded = tf.raw_ops.UnicodeDecode(input=padded, input_encoding="UTF-8")
    codes = tf.ensure_shape(alphabet.lookup(tf.cast(decoded.char_values, tf.int64)), [None])
    is_written, is_letter = codes > 0, (codes > 0) & tf.equal(codes % 2, 0)

    def rows_at(characters: tf.Tensor) -> tf.Tensor:
        return tf.searchsorted(decoded.row_splits[1:], characters, "right", tf.int64)

    written = _where(is_written)
    is_first = ~(tf.gather(is_letter, written) & tf.gather(is_letter, written - 1))
    firsts, word_of = _where(is_first), tf.cumsum(tf.cast(is_first, tf.int64)) - 1
    places = tf.range(tf.size(written, tf.int64)) - tf.gather(firsts, word_of)
    terms = tf.gather(codes, written) * tf.gather(FACTORS, tf.minimum(places, LONGEST_WORD))
    words = tf.math.unsorted_segment_sum(terms, word_of, tf.size(firsts)) % PRIME
    word_rows = rows_at(tf.gather(written, firsts))

    paired = _where(tf.equal(word_rows[:-1], word_rows[1:]))
    pairs = tf.gather(words, paired) * PRIME + tf.gather(words, paired + 1)

    middles = _where(is_written[:-1] & is_written[1:])
    pieces = sum(tf.gather(codes, middles + place - 1) * FACTORS[place] for place in range(4))

    tokens = [words * N_KINDS + WORD, pairs * N_KINDS + PAIR, pieces * N_KINDS + PIECE]
    owners = [word_rows, tf.gather(word_rows, paired), rows_at(middles)]
    return tf.concat(owners, 0), tf.concat(tokens, 0)


def _where(mask: tf.Tensor) -> tf.Tensor:
    return tf.where(mask)[:, 0]
