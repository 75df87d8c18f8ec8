"""The feature columns of a FeaturePlan as TensorFlow ops. Plain columns of a type share theirs."""

import itertools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfx_boost.config.data import ColumnType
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
from tfx_boost.contract.words import CROSSING
from tfx_boost.transform.blocks import Blocks, names_by_type
from tfx_boost.transform.dates import date_parts
from tfx_boost.transform.missing import blank, blank_markers, is_missing, to_float64, to_integer
from tfx_boost.transform.plan import FeaturePlan, Stretch, boundaries_of, stretch_of
from tfx_boost.transform.vocabularies import KeepTable, look_up_codes


def preprocess(plan: FeaturePlan, blocks: Blocks, keep: KeepTable) -> dict[str, tf.Tensor]:
    """From raw columns, typed as in Examples, to the feature matrix as `floats` and `integers`."""
    raw = _RawColumns(plan, blocks, keep)
    parts: dict[str, list[tf.Tensor]] = {}
    for stretch, group in itertools.groupby(plan.columns, lambda c: stretch_of(c, plan.inputs)):
        columns = list(group)
        if stretch in (Stretch.FLOATS, Stretch.INTEGERS):
            tensors = [raw.stacked([column.sources[0] for column in columns])]
        elif stretch == Stretch.CODES:
            tensors = [raw.codes([c for c in columns if isinstance(c, Categorical)])]
        else:
            tensors = [_derive(column, raw) for column in columns]
        parts.setdefault("floats" if stretch < Stretch.INTEGERS else "integers", []).extend(tensors)
    return {key: tf.concat(tensors, axis=1) for key, tensors in parts.items()}


class _RawColumns:
    """The inputs, with the declared markers made missing. Every result has two dimensions."""

    def __init__(self, plan: FeaturePlan, blocks: Blocks, keep: KeepTable) -> None:
        self.plan, self._blocks, self._keep = plan, blocks, keep
        groups = names_by_type(plan.inputs).values()
        self._places = {name: place for names in groups for place, name in enumerate(names)}

    def stacked(self, names: Sequence[str], to_look_up: bool = False) -> tf.Tensor:
        """With `to_look_up`, everything is text, and text keeps its markers."""

        def treatment(name: str) -> tuple[ColumnType, list[str]]:
            kind = self.plan.inputs[name]
            is_kept = to_look_up and self._blocks[kind].dtype == tf.string
            return kind, [] if is_kept else self.plan.markers.get(name, [])

        parts = []
        for (kind, markers), alike in itertools.groupby(names, treatment):
            values, places = self._blocks[kind], [self._places[name] for name in alike]
            if places != list(range(values.shape[1])):
                values = tf.gather(values, places, axis=1)
            values = blank_markers(values, markers)
            parts.append(_as_text(values) if to_look_up else values)
        return tf.concat(parts, axis=1)

    def codes(self, columns: Sequence[Categorical | Indicator]) -> tf.Tensor:
        names = [column.sources[0] for column in columns]
        return look_up_codes(
            self.stacked(names, to_look_up=True),
            [column.vocabulary or [] for column in columns],
            [self.plan.markers.get(name, []) for name in names],
            self._keep,
        )

    def text(self, name: str) -> tf.Tensor:
        return _as_text(self.stacked([name]))

    def number(self, name: str) -> tf.Tensor:
        return to_float64(self.stacked([name]))


def _as_text(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.string:
        return values
    whole = values if values.dtype == tf.int64 else to_integer(values)
    return blank(tf.strings.as_string(whole), is_missing(whole))


def _derive(column: Column, raw: _RawColumns) -> tf.Tensor:
    name = column.sources[0]
    match column:
        case Numeric():
            return _rescale(column, raw.number(name))
        case Bucketized():
            return _bucket(column, raw.number(name))
        case Indicator():
            codes = raw.codes([column])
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
    boundaries = boundaries_of(column)
    buckets = tf.reduce_sum(tf.cast(values >= boundaries, tf.int64), axis=1, keepdims=True)
    return blank(buckets, tf.math.is_nan(values))


def _hash(texts: list[tf.Tensor], n_buckets: int) -> tf.Tensor:
    buckets = tf.strings.to_hash_bucket_fast(tf.strings.join(texts, CROSSING), n_buckets)
    return blank(buckets, tf.reduce_any([is_missing(text) for text in texts], axis=0))
