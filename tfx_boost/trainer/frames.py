"""Turns what the estimators are given, from NumPy, pandas or Arrow, into a feature matrix."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from tfx_boost.config.data import USUAL_MARKERS
from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.batch import Feature
from tfx_boost.model.matrices import as_dense, dense_column, is_sparse
from tfx_boost.trainer.vocabulary import Vocabulary, text_of

_FLOATS = [np.float64, np.float32]
_TIMES = {"datetime", "datetime64", "date"}
_MOST_CODES = 2**12
_CHUNK_ROWS = 2**14
_FEW_ROWS = 8
_EPOCH = pd.Timestamp(0, tz="UTC")
_ALL_FINITE = next(it for it in signature(check_array).parameters if it.endswith("_all_finite"))
"""scikit-learn 1.6 renamed this keyword."""


def as_table(X: Any) -> pd.DataFrame | np.ndarray:
    """A data frame, or a matrix of floats if all of `X` is numbers without names."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
        return X
    if is_sparse(X):
        return _as_sparse_rows(X)
    if hasattr(type(X), "to_pandas"):
        X = _as_frame(X)
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise DataError(f"X has the shape {X.shape}, but needs at least one row and column.")
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # NumPy would turn numbers that stand beside text into text.
    X = check_array(X, dtype=None, **{_ALL_FINITE: False})
    if X.dtype.kind in "OUSM":
        return pd.DataFrame(X)
    return X if X.dtype in _FLOATS else X.astype(np.float64)


def _as_sparse_rows(X: Any) -> Any:
    rows = sparse.csr_matrix(check_array(X, "csr", **{_ALL_FINITE: False}))
    if not rows.has_canonical_format:
        rows = rows.copy()  # It still shares its arrays with the caller's.
        rows.sum_duplicates()
    return rows if rows.dtype in _FLOATS else rows.astype(np.float64)


def _as_frame(table: Any) -> pd.DataFrame:
    frame = table.to_pandas()
    # Arrow's whole numbers with a gap become floats, which would merge long ids.
    for index, name in enumerate(getattr(table, "column_names", ())):
        column = table.column(index)
        is_float_now = column.null_count and str(column.type) in ("int64", "uint64")
        if is_float_now and name in frame and np.any(frame[name].abs() >= 2**53):
            frame[name] = np.array(column.to_pylist(), object)
    return frame


def column_names(table: pd.DataFrame | np.ndarray) -> list[str] | None:
    if not isinstance(table, pd.DataFrame):
        return None
    names = table.columns.tolist()
    return names if all(isinstance(name, str) for name in names) else None


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    names: list[str]
    categories: dict[int, pd.Index]
    """For each categorical column, its values in the order of their codes."""
    times: frozenset[int] | None = None
    """The columns that held times. None in an estimator that 0.2.0 stored."""

    @property
    def features(self) -> list[Feature]:
        sizes = {index: max(len(values), 1) for index, values in self.categories.items()}
        return [Feature(name, sizes.get(index, 0)) for index, name in enumerate(self.names)]

    @classmethod
    def of(cls, table: pd.DataFrame | np.ndarray, categorical: Sequence[int | str]) -> "Schema":
        """Text and pandas categories are categorical, and so are the columns that are named so."""
        names = column_names(table) or [f"x{index}" for index in range(table.shape[1])]
        if len(set(names)) < len(names):
            raise DataError(f"X has two columns named {max(names, key=names.count)!r}.")
        chosen = {_index_of(column, names) for column in categorical}
        if isinstance(table, pd.DataFrame):
            others = (index for index, kind in enumerate(table.dtypes) if not _is_plain(kind))
            chosen |= {index for index in others if _is_categorical(table.iloc[:, index])}
        categories = {index: pd.RangeIndex(0) for index in sorted(chosen)}
        return cls(names, categories, _time_columns(table, chosen)).extend(table)

    def extend(self, table: pd.DataFrame | np.ndarray) -> "Schema":
        """With the new categories of `table` after the known ones."""
        if self._takes_codes(table) and (sizes := _code_ranges(table, list(self.categories))):
            pairs = zip(self.categories.items(), sizes, strict=True)
            ranges = {i: pd.RangeIndex(max(len(c), n)) for (i, c), n in pairs}
            return replace(self, categories=ranges)
        categories = {}
        for index, known in self.categories.items():
            added: dict[str, Any] = {}
            values = _column(table, index).factorize()[1].tolist()
            if len(known):
                values = [it for it in values if self._vocabularies[index].find(it) is None]
            for value in sorted(values, key=str):
                if text := text_of(value):
                    added.setdefault(text, value)
            categories[index] = pd.Index([*known, *added.values()], object, tupleize_cols=False)
        return replace(self, categories=categories)

    def encode(self, table: pd.DataFrame | np.ndarray) -> NDArray[np.floating]:
        """The feature matrix. An unseen category is missing."""
        if isinstance(table, pd.DataFrame):
            return self._encode_frame(table)
        if self._takes_codes(table):
            return table
        if is_sparse(table):
            return self._with_sparse_codes(table)
        matrix = table.copy()
        for index in self.categories:
            matrix[:, index] = self._coded(table[:, index], index)
        return matrix

    def __getstate__(self) -> dict[str, Any]:
        """Without the caches, whose classes a stored estimator must not depend on."""
        return {"names": self.names, "categories": self.categories, "times": self.times}

    def _coded(self, values: Any, index: int) -> NDArray[np.float32]:
        if len(values) <= _FEW_ROWS:  # Finding the distinct ones would take longer.
            cells = (values[row] for row in range(len(values)))
            plain = [it.item() if isinstance(it, np.number | np.bool_) else it for it in cells]
            return np.array(self._vocabularies[index].codes(plain), np.float32)
        local, seen = pd.Series(values, dtype=values.dtype, copy=False).factorize()
        codes = self._vocabularies[index].codes(seen.tolist())
        return np.array([*codes, np.nan], np.float32)[local]

    def _with_sparse_codes(self, rows: Any) -> Any:
        coded = [
            sparse.csr_matrix(self._coded(dense_column(rows, index), index)[:, None])
            for index in self.categories
        ]
        order = np.arange(rows.shape[1])
        order[list(self.categories)] = rows.shape[1] + np.arange(len(coded))
        return sparse.hstack([rows, *coded], "csr")[:, order].sorted_indices()

    def _encode_frame(self, frame: pd.DataFrame) -> NDArray[np.floating]:
        # Private, but every public way takes ten times as long. pyproject.toml bounds pandas.
        columns = list(frame._iter_column_arrays())
        kinds = {column.dtype for i, column in enumerate(columns) if i not in self.categories}
        is_narrow = all(_is_plain(kind) and np.can_cast(kind, "f4") for kind in kinds)
        dtype: type[np.floating] = np.float32 if is_narrow else np.float64
        if not self.categories and all(map(_is_plain, kinds)):
            return frame.to_numpy(dtype)
        matrix = np.empty(frame.shape, dtype, order="F")
        for index, values in enumerate(columns):
            if index in self.categories:
                values = self._coded(values, index)
            elif not _is_plain(values.dtype):
                values = self._as_numbers(frame.iloc[:, index], index)
            matrix[:, index] = values
        return matrix

    def _as_numbers(self, column: pd.Series, index: int) -> np.ndarray:
        if self.times is not None and index not in self.times and _holds_times(column):
            raise DataError(
                f"Column {self.names[index]!r} held numbers in fit, but now holds times "
                f"such as {column.dropna().iloc[0]}."
            )
        return _numbers(column, self.names[index])

    def _takes_codes(self, table: pd.DataFrame | np.ndarray) -> bool:
        """Whether `table` is a matrix whose categories are their own codes, and need no copy."""
        are_codes = all(isinstance(known, pd.RangeIndex) for known in self.categories.values())
        return are_codes and not isinstance(table, pd.DataFrame)

    @cached_property
    def _vocabularies(self) -> dict[int, Vocabulary]:
        return {
            i: Vocabulary(self.names[i], known.tolist()) for i, known in self.categories.items()
        }


def _is_plain(kind: object) -> bool:
    return isinstance(kind, np.dtype) and kind.kind in "biuf"


def _code_ranges(matrix: Any, columns: list[int]) -> list[int] | None:
    """One more than each column's largest value, if all are small whole numbers or missing."""
    highest = np.zeros(len(columns))
    for start in range(0, matrix.shape[0] if columns else 0, _CHUNK_ROWS):
        codes = np.ascontiguousarray(as_dense(matrix[start : start + _CHUNK_ROWS, columns]).T)
        highest = np.fmax(highest, np.fmax.reduce(codes, axis=1))
        if highest.max() >= _MOST_CODES or (codes < 0).any() or (np.floor(codes) < codes).any():
            return None
    return (highest + 1).astype(int).tolist()


def _column(table: pd.DataFrame | np.ndarray, index: int) -> pd.Series:
    if isinstance(table, pd.DataFrame):
        return table.iloc[:, index]
    return pd.Series(dense_column(table, index))


def _index_of(column: int | str, names: list[str]) -> int:
    if isinstance(column, str) and column in names:
        return names.index(column)
    if np.issubdtype(type(column), np.integer) and 0 <= int(column) < len(names):
        return int(column)
    raise ConfigError(f"categorical_features names {column!r}, no column. {nearest(column, names)}")


def _is_categorical(column: pd.Series) -> bool:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    kind = pd.api.types.infer_dtype(column)
    if kind == "unknown-array":  # pandas 1 says so of any Arrow type.
        kind = pd.api.types.infer_dtype(column.dropna().astype(object))
    if kind in ("mixed", "mixed-integer"):
        return any(isinstance(value, str | bytes) for value in column)
    return kind in ("string", "bytes")


def _time_columns(table: pd.DataFrame | np.ndarray, categorical: set[int]) -> frozenset[int]:
    """Also those without any value, which may hold either later."""
    if not isinstance(table, pd.DataFrame):
        return frozenset()
    others = (i for i, kind in enumerate(table.dtypes) if not (_is_plain(kind) or i in categorical))
    columns = {index: table.iloc[:, index] for index in others}
    return frozenset(i for i, it in columns.items() if _holds_times(it) or it.isna().all())


def _holds_times(column: pd.Series) -> bool:
    first = column.iloc[column.notna().to_numpy().argmax()]
    return isinstance(first, datetime.date) and first is not pd.NaT


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    """Times become seconds."""
    known = column.notna().to_numpy()
    values = column[known]
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind in "OMm":
        values = _times_as_seconds(values)
    numbers = np.full(len(column), np.nan)
    try:
        numbers[known] = values.to_numpy(np.float64)
    except (TypeError, ValueError):
        numbers[known] = [_number(value, name) for value in values]
    return numbers


def _times_as_seconds(values: pd.Series) -> pd.Series:
    if not isinstance(values.dtype, np.dtype | pd.DatetimeTZDtype):
        values = values.astype(object)
    kind = pd.api.types.infer_dtype(values)
    if kind in _TIMES:
        return (pd.to_datetime(values, utc=True) - _EPOCH).dt.total_seconds()
    return pd.to_timedelta(values).dt.total_seconds() if kind.startswith("timedelta") else values


def _number(value: Any, name: str) -> float:
    if isinstance(value, str) and value.strip() in ("", *USUAL_MARKERS):
        return np.nan
    try:
        return float(value)
    except ValueError:
        raise DataError(f"Column {name!r} held numbers in fit, but now holds {value!r}.") from None
    except TypeError as error:
        raise TypeError(f"Column {name!r} holds {value!r}: {error}.") from None
