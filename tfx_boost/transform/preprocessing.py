"""The `preprocessing_fn` of a FeaturePlan.

Plain columns are stacked by type and share their ops, so that a wide table traces quickly.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_transform as tft

from tfx_boost.config.features import (
    Bucketized,
    Categorical,
    Column,
    Crossed,
    DateParts,
    Hashed,
    Indicator,
    Numeric,
)
from tfx_boost.transform import plan as blocks
from tfx_boost.transform.dates import date_parts
from tfx_boost.transform.missing import (
    MISSING_INTEGER,
    blank,
    blank_markers,
    is_missing,
    to_float64,
    to_integer,
)
from tfx_boost.transform.plan import FeaturePlan, block_of


def preprocess(plan: FeaturePlan, inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """From raw columns of shape (rows,) to the feature matrix, as `floats` and `integers`."""
    raw = _RawColumns(plan, inputs)
    parts: dict[str, list[tf.Tensor]] = {}
    for block, group in itertools.groupby(plan.columns, lambda c: block_of(c, plan.inputs)):
        columns = list(group)
        names = [column.sources[0] for column in columns]
        if block in (blocks.FLOATS, blocks.INTEGERS):
            tensors = [raw.stacked(names)]
        elif block == blocks.CODES:
            tensors = [_codes(raw, [c for c in columns if isinstance(c, Categorical)])]
        else:
            tensors = [_derive(column, raw) for column in columns]
        parts.setdefault("floats" if block < blocks.INTEGERS else "integers", []).extend(tensors)
    return {key: tf.concat(tensors, axis=1) for key, tensors in parts.items()}


@dataclass(frozen=True)
class _RawColumns:
    """The inputs, with the declared markers made missing. Every result has two dimensions."""

    plan: FeaturePlan
    inputs: dict[str, tf.Tensor]

    def stacked(
        self, names: Sequence[str], as_text: bool = False, keep_text_markers: bool = False
    ) -> tf.Tensor:
        def treatment(name: str) -> tuple[tf.DType, list[str]]:
            dtype = self.inputs[name].dtype
            kept = keep_text_markers and dtype == tf.string
            return dtype, [] if kept else self.plan.markers.get(name, [])

        runs = []
        for (_, markers), run in itertools.groupby(names, treatment):
            values = blank_markers(tf.stack([self.inputs[name] for name in run], 1), markers)
            runs.append(_as_text(values) if as_text else values)
        return tf.concat(runs, axis=1)

    def text(self, name: str) -> tf.Tensor:
        return self.stacked([name], as_text=True)

    def number(self, name: str) -> tf.Tensor:
        return to_float64(self.stacked([name]))


def _as_text(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.string:
        return values
    whole = values if values.dtype == tf.int64 else to_integer(values)
    return blank(tf.strings.as_string(whole), is_missing(whole))


def _codes(raw: _RawColumns, columns: Sequence[Categorical | Indicator]) -> tf.Tensor:
    """Each value's place in its column's vocabulary. Two tables serve any number of columns."""
    names = [column.sources[0] for column in columns]
    vocabularies = [column.vocabulary or [] for column in columns]
    words = {word: i for i, word in enumerate(dict.fromkeys(itertools.chain(*vocabularies)))}
    codes = {
        words[word] * len(columns) + index: code
        for index, vocabulary in enumerate(vocabularies)
        for code, word in enumerate(vocabulary)
        if word and word not in raw.plan.markers.get(names[index], [])
    }
    # A marker has no code, which makes it missing. Comparing text with each is far slower.
    text = raw.stacked(names, as_text=True, keep_text_markers=True)
    if not codes:
        return tf.fill(tf.shape(text), np.int64(MISSING_INTEGER))
    word_ids = _look_up(text, _other_spellings(words) | words, absent=-1)
    return _look_up(word_ids * len(columns) + np.arange(len(columns)), codes, MISSING_INTEGER)


def _other_spellings(words: dict[str, int]) -> dict[str, int]:
    """Python, JSON and spreadsheets each write true and false in their own case."""
    return {
        spelling: word_id
        for word, word_id in words.items()
        if word.lower() in ("true", "false")
        for spelling in (word.lower(), word.title(), word.upper())
    }


def _look_up(keys: tf.Tensor, entries: dict[Any, int], absent: int) -> tf.Tensor:
    def make_table() -> tf.lookup.StaticHashTable:
        initializer = tf.lookup.KeyValueTensorInitializer(
            tf.constant(list(entries), keys.dtype), tf.constant(list(entries.values()), tf.int64)
        )
        return tf.lookup.StaticHashTable(initializer, absent)

    with tf.init_scope():
        table = tft.make_and_track_object(make_table)
    return tf.ensure_shape(table.lookup(keys), keys.shape)


def _derive(column: Column, raw: _RawColumns) -> tf.Tensor:
    name = column.sources[0]
    match column:
        case Numeric():
            return _rescale(column, raw.number(name))
        case Bucketized():
            return _bucket(column, raw.number(name))
        case Indicator():
            codes = _codes(raw, [column])
            ones = tf.equal(codes, np.arange(len(column.vocabulary or [])))
            return blank(tf.cast(ones, tf.int64), is_missing(codes))
        case Hashed():
            return _hash([raw.text(name)], column.n_buckets)
        case Crossed():
            buckets = {c.bucketized: c for c in raw.plan.columns if isinstance(c, Bucketized)}
            texts = [
                _as_text(_derive(buckets[name], raw)) if name in buckets else raw.text(name)
                for name in column.crossed
            ]
            return _hash(texts, column.n_buckets)
        case DateParts():
            parts, is_date = date_parts(raw.text(name)[:, 0])
            return blank(tf.stack([parts[part] for part in column.parts], 1), ~is_date[:, None])
    raise TypeError(f"{column!r} is not derived one column at a time")


def _rescale(column: Numeric, values: tf.Tensor) -> tf.Tensor:
    # In float64: float32 kernels round differently in their vector and scalar lanes, which would
    # make a feature depend on where its row lies in the batch.
    result = tf.clip_by_value(values, *column.clip) if column.clip else values
    if column.log:
        result = tf.sign(result) * tf.math.log1p(tf.abs(result))
    if isinstance(column.z_score, tuple):
        result = (result - column.z_score[0]) / column.z_score[1]
    return blank(tf.cast(result, tf.float32), tf.math.is_nan(values))


def _bucket(column: Bucketized, values: tf.Tensor) -> tf.Tensor:
    boundaries = np.array(column.boundaries, np.float64)
    # A float column holds float32's 0.1, which must count as on the boundary that says 0.1.
    boundaries = np.where(boundaries % 1 == 0, boundaries, boundaries.astype(np.float32))
    buckets = tf.reduce_sum(tf.cast(values >= boundaries, tf.int64), axis=1, keepdims=True)
    return blank(buckets, tf.math.is_nan(values))


def _hash(texts: list[tf.Tensor], n_buckets: int) -> tf.Tensor:
    buckets = tf.strings.to_hash_bucket_fast(tf.strings.join(texts, "\x1f"), n_buckets)
    return blank(buckets, tf.reduce_any([is_missing(text) for text in texts], axis=0))
