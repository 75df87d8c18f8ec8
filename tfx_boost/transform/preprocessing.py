"""The primitives as TensorFlow ops."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.words import CROSSING
from tfx_boost.transform import primitives as op
from tfx_boost.transform.blocks import Blocks, names_by_type
from tfx_boost.transform.dates import date_parts
from tfx_boost.transform.missing import (
    MISSING_INTEGER,
    blank,
    blank_markers,
    is_missing,
    to_float32,
    to_float64,
    to_integer,
)
from tfx_boost.transform.plan import FeaturePlan
from tfx_boost.transform.token_graph import text_features

Table: TypeAlias = tf.lookup.StaticHashTable
KeepTable = Callable[[Callable[[], Table]], Table]
"""Makes a table outside the function that is being traced, and has it saved with that function."""


def preprocess(plan: FeaturePlan, blocks: Blocks, keep: KeepTable) -> dict[str, tf.Tensor]:
    """From raw columns, typed as in Examples, to the feature matrix as `floats` and `integers`."""
    parts: dict[str, list[tf.Tensor]] = {}
    for values in map(_Backend(plan, blocks, keep).run, op.lower(plan)):
        parts.setdefault("floats" if values.dtype.is_floating else "integers", []).append(values)
    return {key: tf.concat(tensors, axis=1) for key, tensors in parts.items()}


class _Backend:
    """Every result has two dimensions."""

    def __init__(self, plan: FeaturePlan, blocks: Blocks, keep: KeepTable) -> None:
        self._plan, self._blocks, self._keep = plan, blocks, keep
        groups = names_by_type(plan.inputs).values()
        self._places = {name: place for names in groups for place, name in enumerate(names)}

    def run(self, operation: op.Operation) -> tf.Tensor:
        match operation:
            case op.Read(names):
                return self._stacked(names)
            case op.LookUp(names, word_ids, codes):
                texts = self._stacked(names, to_look_up=True)
                if not codes:
                    return tf.fill(tf.shape(texts), np.int64(MISSING_INTEGER))
                keys = self._look_up(texts, word_ids, -1) * len(names) + np.arange(len(names))
                return self._look_up(keys, codes, MISSING_INTEGER)
            case op.OneHot(source, size):
                found = self.run(source)
                return blank(tf.cast(tf.equal(found, np.arange(size)), tf.int64), is_missing(found))
            case op.Rescale(source):
                return _rescale(operation, to_float64(self.run(source)))
            case op.Bucket(source, boundaries):
                values = to_float64(self.run(source))
                reached = tf.cast(values >= boundaries, tf.int64)
                return blank(tf.reduce_sum(reached, 1, keepdims=True), tf.math.is_nan(values))
            case op.Hash(sources, n_buckets):
                texts = [_as_text(self.run(source)) for source in sources]
                hashes = tf.strings.to_hash_bucket_fast(tf.strings.join(texts, CROSSING), n_buckets)
                return blank(hashes, tf.reduce_any([is_missing(text) for text in texts], axis=0))
            case op.Calendar(source, wanted):
                parts, is_date = date_parts(self.run(source)[:, 0])
                return blank(tf.stack([parts[part] for part in wanted], 1), ~is_date[:, None])
            case op.Tokens(source, lexicon):
                return text_features(self.run(source)[:, 0], lexicon, self._table)

    def _stacked(self, names: Sequence[str], to_look_up: bool = False) -> tf.Tensor:
        """With `to_look_up`, everything is text, and text keeps its markers."""

        def treatment(name: str) -> tuple[ColumnType, list[str]]:
            kind = self._plan.inputs[name]
            is_kept = to_look_up and self._blocks[kind].dtype == tf.string
            return kind, [] if is_kept else self._plan.markers.get(name, [])

        parts = []
        for (kind, markers), alike in itertools.groupby(names, treatment):
            values, places = self._blocks[kind], [self._places[name] for name in alike]
            if places != list(range(values.shape[1])):
                values = tf.gather(values, places, axis=1)
            values = blank_markers(values, markers)
            parts.append(_as_text(values) if to_look_up else values)
        return tf.concat(parts, axis=1)

    def _look_up(self, keys: tf.Tensor, entries: dict[Any, int], absent: int) -> tf.Tensor:
        return tf.ensure_shape(self._table(entries, absent, keys.dtype).lookup(keys), keys.shape)

    def _table(self, entries: dict[Any, int], absent: int, dtype: tf.DType = tf.int64) -> Table:
        def make_table() -> Table:
            known = tf.constant(list(entries), dtype)
            values = tf.constant(list(entries.values()), tf.int64)
            return Table(tf.lookup.KeyValueTensorInitializer(known, values), absent)

        return self._keep(make_table)


def _as_text(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.string:
        return values
    whole = values if values.dtype == tf.int64 else to_integer(values)
    return blank(tf.strings.as_string(whole), is_missing(whole))


def _rescale(operation: op.Rescale, values: tf.Tensor) -> tf.Tensor:
    # In float64: float32 kernels round differently in their vector and scalar lanes, which would
    # make a feature depend on where its row lies in the batch.
    result = tf.clip_by_value(values, *operation.clip) if operation.clip else values
    if operation.log:
        result = tf.sign(result) * tf.math.log1p(tf.abs(result))
    if operation.moments:
        result = (result - operation.moments[0]) / operation.moments[1]
    return blank(to_float32(result), tf.math.is_nan(values))
