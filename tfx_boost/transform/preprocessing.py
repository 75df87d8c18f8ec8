"""The primitives as TensorFlow ops."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfx_boost.config.data import ColumnType
from tfx_boost.contract.words import CROSSING, column_name
from tfx_boost.transform import primitives as op
from tfx_boost.transform.blocks import Blocks, pick, places_in_blocks
from tfx_boost.transform.dates import date_parts
from tfx_boost.transform.missing import (
    blank,
    blank_markers,
    is_missing,
    to_float32,
    to_float64,
    to_integer,
    to_whole,
)
from tfx_boost.transform.plan import FeaturePlan
from tfx_boost.transform.token_graph import text_features

Table: TypeAlias = tf.lookup.StaticHashTable
KeepTable = Callable[[Callable[[], Table]], Table]
"""Makes a table outside the function that is being traced, and has it saved with that function."""
Clean = Callable[[tf.Tensor], tf.Tensor]
"""Brings a request's texts to the form in which Examples hold them."""

_MISSING_WORD, _UNKNOWN_WORD = -1, -2


class TableKeeper(tf.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tables: list[Table] = []

    def keep(self, make: Callable[[], Table]) -> Table:
        with tf.init_scope():
            self.tables.append(make())
        return self.tables[-1]


def preprocess(
    plan: FeaturePlan, blocks: Blocks, keep: KeepTable, clean: Clean | None = None
) -> tf.Tensor:
    """From raw blocks to the features, as float64 of shape (features, rows)."""
    return tf.concat(list(map(_Backend(plan, blocks, keep, clean).run, op.lower(plan))), 0)


def preprocess_stored(plan: FeaturePlan, stored: Blocks, keep: KeepTable) -> dict[str, tf.Tensor]:
    """From blocks typed as in Examples to the feature matrix, as `floats` and `integers`."""
    blocks = {kind: it if it.dtype == tf.string else to_float64(it) for kind, it in stored.items()}
    backend, parts = _Backend(plan, blocks, keep), dict[str, list[tf.Tensor]]()
    for operation in op.lower(plan):
        is_float = isinstance(operation, op.Rescale) or (
            isinstance(operation, op.Read) and plan.inputs[operation.names[0]] == "float"
        )
        parts.setdefault("floats" if is_float else "integers", []).append(backend.run(operation))
    narrow = {"floats": to_float32, "integers": to_integer}
    return {key: narrow[key](tf.transpose(tf.concat(part, 0))) for key, part in parts.items()}


class _Backend:
    """Every result has the shape (columns, rows), and numbers are float64 with NaN for missing."""

    def __init__(
        self, plan: FeaturePlan, blocks: Blocks, keep: KeepTable, clean: Clean | None = None
    ) -> None:
        self._plan, self._blocks, self._keep, self._clean = plan, blocks, keep, clean
        self._places = places_in_blocks(plan.inputs)

    def run(self, operation: op.Operation) -> tf.Tensor:
        match operation:
            case op.Read(names):
                return self._stacked(names)
            case op.LookUp(names, _, codes):
                texts = self._stacked(names, to_look_up=True)
                if not codes:
                    return tf.fill(tf.shape(texts), np.float64("nan"))
                places = np.arange(len(names))[:, None]
                keys = self._word_ids(operation, texts) * len(names) + places
                return _look_up(self._table(codes, np.nan), keys)
            case op.OneHot(source, size):
                found = self.run(source)
                is_own = tf.equal(found, np.arange(size, dtype=float)[:, None])
                return blank(tf.cast(is_own, tf.float64), is_missing(found))
            case op.Rescale(source):
                return to_float64(_rescale(operation, self.run(source)))
            case op.Bucket(source, boundaries):
                values = self.run(source)
                reached = tf.cast(values >= boundaries[:, None], tf.float64)
                return blank(tf.reduce_sum(reached, 0, keepdims=True), is_missing(values))
            case op.Hash(sources, n_buckets):
                texts = [_as_text(self.run(source)) for source in sources]
                hashes = tf.strings.to_hash_bucket_fast(tf.strings.join(texts, CROSSING), n_buckets)
                lacks_one = tf.reduce_any([is_missing(text) for text in texts], axis=0)
                return blank(tf.cast(hashes, tf.float64), lacks_one)
            case op.Calendar(source, wanted):
                parts, is_date = date_parts(self.run(source)[0])
                return blank(tf.cast(tf.stack([parts[it] for it in wanted]), tf.float64), ~is_date)
            case op.Tokens(source, lexicon):
                found = text_features(self.run(source)[0], lexicon, self._table)
                return tf.transpose(to_float64(found))

    def _stacked(self, names: Sequence[str], to_look_up: bool = False) -> tf.Tensor:
        """With `to_look_up`, everything is text, and text stays as it was given."""

        def treatment(name: str) -> tuple[ColumnType, list[str]]:
            kind = self._plan.inputs[name]
            is_kept = to_look_up and self._blocks[kind].dtype == tf.string
            return kind, [] if is_kept else self._plan.markers.get(name, [])

        parts = []
        for (kind, markers), alike in itertools.groupby(names, treatment):
            values = pick(self._blocks[kind], [self._places[name] for name in alike])
            if kind == "text" and self._clean and not to_look_up:
                values = self._clean(values)
            elif kind in ("integer", "float"):
                values = to_whole(values) if kind == "integer" else to_float32(values)
            values = blank_markers(values, markers)
            values = to_float64(values) if kind == "float" else values
            parts.append(_as_text(values) if to_look_up else values)
        return tf.concat(parts, 0)

    def _word_ids(self, operation: op.LookUp, texts: tf.Tensor) -> tf.Tensor:
        """Negative for a word without a code. Only the texts that are not found are cleaned."""
        clean = self._clean
        if clean is None:
            return _look_up(self._table(operation.word_ids, _UNKNOWN_WORD, tf.string), texts)
        markers = (it for name in operation.names for it in self._plan.markers.get(name, []))
        words = dict.fromkeys(["", *markers], _MISSING_WORD) | operation.word_ids
        # A word that cleaning would change can never be found.
        known = {word: it for word, it in words.items() if word == column_name(word)}
        table = self._table(known, _UNKNOWN_WORD, tf.string)
        ids = _look_up(table, texts)

        def cleaned() -> tf.Tensor:
            places = tf.where(tf.equal(ids, _UNKNOWN_WORD))
            found = _look_up(table, clean(tf.gather_nd(texts, places)))
            return tf.tensor_scatter_nd_update(ids, places, found)

        return tf.cond(tf.equal(tf.reduce_min(ids), _UNKNOWN_WORD), cleaned, lambda: ids)

    def _table(self, entries: dict[Any, int], absent: float, dtype: tf.DType = tf.int64) -> Table:
        """Its values have the type of `absent`."""

        def make_table() -> Table:
            known = tf.constant(list(entries), dtype)
            values = tf.constant(np.array(list(entries.values()), type(absent)))
            return Table(tf.lookup.KeyValueTensorInitializer(known, values), absent)

        return self._keep(make_table)


def _look_up(table: Table, keys: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(table.lookup(keys), keys.shape)


def _as_text(values: tf.Tensor) -> tf.Tensor:
    if values.dtype == tf.string:
        return values
    return blank(tf.strings.as_string(to_integer(values)), is_missing(values))


def _rescale(operation: op.Rescale, values: tf.Tensor) -> tf.Tensor:
    # In float64: float32 kernels round differently in their vector and scalar lanes, which would
    # make a feature depend on where its row lies in the batch.
    result = tf.clip_by_value(values, *operation.clip) if operation.clip else values
    if operation.log:
        result = tf.sign(result) * tf.math.log1p(tf.abs(result))
    if operation.moments:
        result = (result - operation.moments[0]) / operation.moments[1]
    return blank(to_float32(result), tf.math.is_nan(values))
