"""Trims text and brings it to Unicode's form NFC, for which TensorFlow has no op of its own."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from tfx_boost.export.unicode_tables import SPACES, unicode_tables

_LONGEST = 4
"""The most characters that one decomposes into."""
_BITS = 21


def literal(text: str) -> str:
    """A pattern that matches just `text`."""
    return "".join(rf"\x{{{ord(character):x}}}" for character in text)


def trim(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(texts, f"^[{SPACES}]+|[{SPACES}]+$", "")


def text_cleaner() -> Callable[[tf.Tensor], tf.Tensor]:
    """`clean_text` for tensors of any shape, traced once for all its callers in a graph."""
    flat = tf.function(clean_text, [tf.TensorSpec([None], tf.string)], autograph=False)

    def clean(texts: tf.Tensor) -> tf.Tensor:
        cleaned = tf.reshape(flat(tf.reshape(texts, [-1])), tf.shape(texts))
        return tf.ensure_shape(cleaned, texts.shape)

    return clean


def clean_text(block: tf.Tensor) -> tf.Tensor:
    # One scan of all cells together is several times as fast as one of each.
    joined = tf.strings.join(["\0", tf.strings.reduce_join(block, separator="\0"), "\0"])
    suspect = rf"\C*(\x00[{SPACES}]|[{SPACES}]\x00|[{unicode_tables().unstable}])\C*"

    def clean() -> tf.Tensor:
        texts = trim(block)
        is_unstable = tf.strings.regex_full_match(texts, rf"\C*[{unicode_tables().unstable}]\C*")
        places = tf.where(is_unstable)

        def composed() -> tf.Tensor:
            return tf.tensor_scatter_nd_update(
                texts, places, _composed(tf.gather_nd(texts, places))
            )

        return tf.cond(tf.size(places) > 0, composed, lambda: texts)

    return tf.cond(tf.strings.regex_full_match(joined, suspect), clean, lambda: block)


# Hundreds of ops that few requests need. Inlined, each caller's copy would be optimised anew.
@tf.function(
    input_signature=[tf.TensorSpec([None], tf.string)],
    autograph=False,
    experimental_attributes={"_noinline": True},
)
def _composed(texts: tf.Tensor) -> tf.Tensor:
    """Unicode's algorithm on all texts end to end: decompose, order the marks, and compose."""
    tables = _unicode()
    # A space in front of each text combines with nothing, and keeps the texts apart.
    decoded = tf.raw_ops.UnicodeDecode(input=tf.strings.join([" ", texts]), input_encoding="UTF-8")
    characters = tf.cast(decoded.char_values, tf.int64)
    owners = tf.searchsorted(decoded.row_splits[1:], _places(characters), "right", tf.int64)

    parts = _look_up(tables.decompositions, characters)
    itself = tf.pad(characters[:, None] + 1, [[0, 0], [0, _LONGEST - 1]])
    parts = tf.where(parts[:, :1] > 0, parts, itself)
    filled = tf.where(parts > 0)
    characters, owners = tf.gather_nd(parts, filled) - 1, tf.gather(owners, filled[:, 0])

    classes = _look_up(tables.classes, characters)
    keys = tf.cumsum(tf.cast(tf.equal(classes, 0), tf.int64)) * 256 + classes
    order = tf.math.top_k(-keys, tf.size(keys)).indices  # It is stable.
    state = tf.gather(characters, order), tf.gather(classes, order), owners
    characters, _, owners = tf.while_loop(
        lambda *_: True,
        _compose_once,
        state,
        (tf.TensorShape([None]),) * 3,
        maximum_iterations=_LONGEST - 1,
    )
    splits = tf.searchsorted(owners, tf.range(tf.size(texts, tf.int64) + 1), out_type=tf.int64)
    encoded = tf.raw_ops.UnicodeEncode(
        input_values=tf.cast(characters, tf.int32), input_splits=splits, output_encoding="UTF-8"
    )
    return tf.strings.substr(encoded, 1, -1)


def _compose_once(
    characters: tf.Tensor, classes: tf.Tensor, owners: tf.Tensor
) -> tuple[tf.Tensor, ...]:
    """Join to each base character the first that it combines with and that nothing blocks."""
    is_base, places = tf.equal(classes, 0), _places(characters)
    run = tf.maximum(tf.cumsum(tf.cast(is_base, tf.int64), exclusive=True) - 1, 0)
    bases = tf.gather(tf.where(is_base)[:, 0], run)
    before = tf.roll(classes, 1, 0)
    joined = _look_up(_unicode().compositions, tf.gather(characters, bases) * 2**_BITS + characters)
    can_join = (joined > 0) & (tf.equal(before, 0) | (before < classes))
    offers = tf.where(can_join, places, np.int64(2**62))
    joins = can_join & tf.equal(offers, tf.gather(tf.math.segment_min(offers, run), run))
    taken, kept = tf.where(joins)[:, 0], tf.where(~joins)[:, 0]
    characters = tf.tensor_scatter_nd_update(
        characters, tf.gather(bases, taken)[:, None], tf.gather(joined, taken)
    )
    return tuple(tf.gather(values, kept) for values in (characters, classes, owners))


def _places(values: tf.Tensor) -> tf.Tensor:
    return tf.range(tf.size(values, tf.int64))


_Table = tuple[np.ndarray, np.ndarray]
"""Sorted keys, and their values followed by zero."""


def _look_up(table: _Table, keys: tf.Tensor) -> tf.Tensor:
    known, values = map(tf.constant, table)
    places = tf.minimum(tf.searchsorted(known, keys), len(table[0]) - 1)
    return tf.gather(
        values, tf.where(tf.equal(tf.gather(known, places), keys), places, len(table[0]))
    )


@dataclass(frozen=True)
class _Unicode:
    decompositions: _Table
    """Each part plus one, padded with zeros."""
    classes: _Table
    compositions: _Table


@functools.cache
def _unicode() -> _Unicode:
    tables = unicode_tables()
    decompositions = {
        ord(whole): [ord(part) + 1 for part in parts] + [0] * (_LONGEST - len(parts))
        for whole, parts in tables.decompositions.items()
    }
    classes = {ord(mark): rank for mark, rank in tables.classes.items()}
    compositions = {
        ord(pair[0]) << _BITS | ord(pair[1]): ord(whole)
        for pair, whole in tables.compositions.items()
    }
    return _Unicode(_table(decompositions), _table(classes), _table(compositions))


def _table(entries: dict) -> _Table:
    values = np.array([entries[key] for key in sorted(entries)], np.int64)
    return np.array(sorted(entries), np.int64), np.concatenate([values, np.zeros_like(values[:1])])
