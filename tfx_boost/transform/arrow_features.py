"""The feature columns of a FeaturePlan on Arrow and NumPy, so that scoring needs no TensorFlow.

The numbers are those of `preprocessing.py`, which the export check holds them to for every model.
"""

from collections.abc import Callable, Sequence

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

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
from tfx_boost.contract.arrays import flags, whole, without
from tfx_boost.contract.words import CROSSING, number_words, numeric_markers
from tfx_boost.errors import DataError
from tfx_boost.transform.calendar import DAY, ISO, days_since_1970, parts_of
from tfx_boost.transform.plan import FeaturePlan, boundaries_of

Floats = NDArray[np.float64]
_LARGEST_INTEGER = 2.0**63 - 1024


class ArrowFeatures:
    """Turns a typed table into the feature matrix. The plan has no `preprocessing_fn`."""

    def __init__(self, plan: FeaturePlan) -> None:
        self._plan = plan
        self._numeric_markers = {name: numeric_markers(it) for name, it in plan.markers.items()}
        # By the column's place in the plan. As in the graph, categorical ones share their words.
        places = list(enumerate(plan.columns))
        self._coders = self._make_coders({at: c for at, c in places if isinstance(c, Categorical)})
        for place, column in places:
            if isinstance(column, Indicator):
                self._coders |= self._make_coders({place: column})

    def __call__(self, table: pa.Table) -> Floats:
        raw = dict(zip(table.column_names, table.columns, strict=True))
        if absent := self._plan.inputs.keys() - raw.keys():
            raise DataError(f"The model needs columns that the data lacks: {sorted(absent)}.")
        features = np.empty((len(self._plan.features), len(table)))
        at = 0
        for place, column in enumerate(self._plan.columns):
            for values in self._features(column, place, raw):
                features[at], at = values, at + 1
        return features.T

    def _features(
        self, column: Column, place: int, raw: dict[str, pa.ChunkedArray]
    ) -> Sequence[Floats]:
        name = column.sources[0]
        match column:
            case Numeric():
                return [_rescale(column, self._numbers(name, raw))]
            case Bucketized():
                return [_bucket(column, self._numbers(name, raw))]
            case Categorical():
                return [_by_word(self._texts(name, raw), self._coders[place])]
            case Indicator():
                codes = _by_word(self._texts(name, raw), self._coders[place])
                wanted = range(len(column.vocabulary or []))
                return [np.where(np.isnan(codes), np.nan, codes == code) for code in wanted]
            case Hashed():
                return [_hash(self._texts(name, raw), column.n_buckets)]
            case Crossed():
                buckets = {c.bucketized: c for c in self._plan.columns if isinstance(c, Bucketized)}
                texts = [
                    _as_text(_bucket(buckets[name], self._numbers(name, raw)))
                    if name in buckets
                    else self._texts(name, raw)
                    for name in column.crossed
                ]
                return [_hash(pc.binary_join_element_wise(*texts, CROSSING), column.n_buckets)]
            case DateParts():
                return _date_parts(column, self._texts(name, raw))
        raise TypeError(f"{column!r} is no feature column")

    def _numbers(self, name: str, raw: dict[str, pa.ChunkedArray]) -> Floats:
        """Rounded to the column's type, with NaN for what is missing."""
        try:
            values = raw[name].cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid as error:
            raise DataError(f"The model needs numbers in {name!r}: {error}") from error
        markers = np.array(self._numeric_markers.get(name, []))
        if self._plan.inputs[name] == "integer":
            values = np.rint(values.clip(-_LARGEST_INTEGER, _LARGEST_INTEGER))
        else:
            values, markers = _narrowed(values), _narrowed(markers)
        return np.where(np.isin(values, markers), np.nan, values) if len(markers) else values

    def _texts(self, name: str, raw: dict[str, pa.ChunkedArray]) -> pa.Array:
        """With null for what is missing."""
        if self._plan.inputs[name] in ("integer", "float"):
            return _as_text(self._numbers(name, raw))
        texts = whole(raw[name]).cast(pa.string())
        return without(texts, pc.is_in(texts, pa.array(["", *self._plan.markers.get(name, [])])))

    def _make_coders(
        self, columns: dict[int, Categorical] | dict[int, Indicator]
    ) -> dict[int, Callable[[str], float]]:
        word_ids, codes = number_words(
            [column.vocabulary or [] for column in columns.values()],
            [self._plan.markers.get(column.sources[0], []) for column in columns.values()],
        )

        def coder(index: int) -> Callable[[str], float]:
            return lambda word: codes.get(word_ids.get(word, -1) * len(columns) + index, np.nan)

        return {place: coder(index) for index, place in enumerate(columns)}


def _narrowed(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def _as_text(numbers: Floats) -> pa.Array:
    is_missing = np.isnan(numbers)
    wide = np.where(is_missing, 0, numbers).clip(-_LARGEST_INTEGER, _LARGEST_INTEGER)
    return pa.array(np.rint(wide).astype(np.int64), mask=is_missing).cast(pa.string())


def _by_word(texts: pa.Array, value_of: Callable[[str], float]) -> Floats:
    encoded = texts.dictionary_encode()
    values = np.array([*map(value_of, encoded.dictionary.to_pylist()), np.nan])
    return values[np.asarray(encoded.indices.fill_null(-1))]


def _hash(texts: pa.Array, n_buckets: int) -> Floats:
    return _by_word(texts, lambda word: farmhash.fingerprint64(word) % n_buckets)


def _rescale(column: Numeric, values: Floats) -> Floats:
    if column.is_plain:
        return values
    values = values.clip(*column.clip) if column.clip else values
    if column.log:
        values = np.sign(values) * np.log1p(np.abs(values))
    if isinstance(column.z_score, tuple):
        values = (values - column.z_score[0]) / column.z_score[1]
    return _narrowed(values)


def _bucket(column: Bucketized, values: Floats) -> Floats:
    buckets = np.searchsorted(np.sort(boundaries_of(column)), values, side="right")
    return np.where(np.isnan(values), np.nan, buckets)


def _date_parts(column: DateParts, texts: pa.Array) -> list[Floats]:
    encoded = texts.dictionary_encode()
    found = pc.extract_regex(encoded.dictionary, f"^{ISO}$")
    fields = dict(zip((field.name for field in found.type), found.flatten(), strict=True))

    def number(field: str) -> NDArray[np.int64]:
        return np.asarray(pc.utf8_lpad(pc.fill_null(fields[field], ""), 1, "0").cast(pa.int64()))

    offset = 3600 * number("hours") + 60 * number("minutes")
    seconds = days_since_1970(number("year"), number("month"), number("day")) * DAY
    seconds += 3600 * number("hour") + 60 * number("minute") + number("second")
    parts = parts_of(seconds + np.where(flags(pc.equal(fields["sign"], "-")), offset, -offset))
    is_date, rows = flags(found.is_valid()), np.asarray(encoded.indices.fill_null(-1))
    return [
        np.append(np.where(is_date, parts[part], np.nan), np.nan)[rows] for part in column.parts
    ]
