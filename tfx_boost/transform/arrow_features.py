"""The primitives on Arrow and NumPy, so that scoring needs no TensorFlow.

The numbers are those of `preprocessing.py`, which the export check holds them to for every model.
"""

from collections.abc import Callable, Iterator
from functools import partial

import farmhash
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfx_boost.config.features import DatePart
from tfx_boost.contract.arrays import flags, whole, without
from tfx_boost.contract.dates import DAY
from tfx_boost.contract.floats import LARGEST_INTEGER, narrowed
from tfx_boost.contract.words import CROSSING, numeric_markers
from tfx_boost.errors import DataError
from tfx_boost.transform import primitives as op
from tfx_boost.transform.calendar import ISO, days_since_1970, parts_of
from tfx_boost.transform.plan import FeaturePlan
from tfx_boost.transform.tokens import text_features

Floats = NDArray[np.float64]


class ArrowFeatures:
    """Turns a typed table into the feature matrix. The plan has no `preprocessing_fn`."""

    def __init__(self, plan: FeaturePlan) -> None:
        self._plan, self._operations = plan, op.lower(plan)
        self._numeric_markers = {name: numeric_markers(it) for name, it in plan.markers.items()}

    def __call__(self, table: pa.Table) -> Floats:
        raw = dict(zip(table.column_names, table.columns, strict=True))
        if absent := self._plan.inputs.keys() - raw.keys():
            raise DataError(f"The model needs columns that the data lacks: {sorted(absent)}.")
        features = np.empty((len(self._plan.features), len(table)))
        columns = (values for it in self._operations for values in self._run(it, raw))
        for place, values in enumerate(columns):
            features[place] = values
        return features.T

    def _run(self, operation: op.Operation, raw: dict[str, pa.ChunkedArray]) -> Iterator[Floats]:
        match operation:
            case op.Read(names):
                yield from (self._numbers(name, raw) for name in names)
            case op.LookUp(names):
                for place, name in enumerate(names):
                    texts = self._texts(name, raw, keeps_markers=True)  # They have no code.
                    yield _by_word(texts, partial(_code, operation, place))
            case op.OneHot(source, size):
                (codes,) = self._run(source, raw)
                yield from (np.where(np.isnan(codes), np.nan, codes == it) for it in range(size))
            case op.Rescale(source):
                yield _rescale(operation, *self._run(source, raw))
            case op.Bucket(source, boundaries):
                (values,) = self._run(source, raw)
                buckets = np.searchsorted(boundaries, values, side="right")
                yield np.where(np.isnan(values), np.nan, buckets)
            case op.Hash(sources, n_buckets):
                texts = [
                    self._texts(source.names[0], raw)
                    if isinstance(source, op.Read)
                    else _as_text(*self._run(source, raw))
                    for source in sources
                ]
                joined = pc.binary_join_element_wise(*texts, CROSSING)
                yield _by_word(joined, lambda word: farmhash.fingerprint64(word) % n_buckets)
            case op.Calendar(source, parts):
                yield from _date_parts(parts, self._texts(source.names[0], raw))
            case op.Tokens(source, lexicon):
                yield from text_features(self._texts(source.names[0], raw), lexicon).T

    def _numbers(self, name: str, raw: dict[str, pa.ChunkedArray]) -> Floats:
        """Rounded to the column's type, with NaN for what is missing."""
        try:
            values = raw[name].cast(pa.float64(), safe=False).to_numpy()
        except pa.ArrowInvalid as error:
            raise DataError(f"The model needs numbers in {name!r}: {error}") from error
        markers = np.array(self._numeric_markers.get(name, []))
        if self._plan.inputs[name] == "integer":
            values = np.rint(values.clip(-LARGEST_INTEGER, LARGEST_INTEGER))
        else:
            values, markers = narrowed(values), narrowed(markers)
        return np.where(np.isin(values, markers), np.nan, values) if len(markers) else values

    def _texts(
        self, name: str, raw: dict[str, pa.ChunkedArray], keeps_markers: bool = False
    ) -> pa.Array:
        """With null for what is missing."""
        if self._plan.inputs[name] in ("integer", "float"):
            return _as_text(self._numbers(name, raw))
        texts = whole(raw[name]).cast(pa.string())
        if keeps_markers:
            return texts
        return without(texts, pc.is_in(texts, pa.array(["", *self._plan.markers.get(name, [])])))


def _code(table: op.LookUp, place: int, word: str) -> float:
    return table.codes.get(table.word_ids.get(word, -1) * len(table.names) + place, np.nan)


def _as_text(numbers: Floats) -> pa.Array:
    is_missing = np.isnan(numbers)
    wide = np.where(is_missing, 0, numbers).clip(-LARGEST_INTEGER, LARGEST_INTEGER)
    return pa.array(np.rint(wide).astype(np.int64), mask=is_missing).cast(pa.string())


def _by_word(texts: pa.Array, value_of: Callable[[str], float]) -> Floats:
    encoded = texts.dictionary_encode("encode")
    words = encoded.dictionary.to_numpy(zero_copy_only=False)
    values = np.array([np.nan if word is None else value_of(word) for word in words], np.float64)
    return values.take(encoded.indices.to_numpy())


def _rescale(operation: op.Rescale, values: Floats) -> Floats:
    values = values.clip(*operation.clip) if operation.clip else values
    if operation.log:
        values = np.sign(values) * np.log1p(np.abs(values))
    if operation.moments:
        values = (values - operation.moments[0]) / operation.moments[1]
    return narrowed(values)


def _date_parts(wanted: list[DatePart], texts: pa.Array) -> list[Floats]:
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
    return [np.append(np.where(is_date, parts[part], np.nan), np.nan)[rows] for part in wanted]
