"""Turns what the estimators are given, from NumPy, pandas or Arrow, into a feature matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array

from tfx_boost.config.section import nearest
from tfx_boost.errors import ConfigError, DataError
from tfx_boost.model.batch import Feature

_FLOATS = [np.float64, np.float32]
_TIMES = {"datetime", "datetime64", "date"}
_MOST_CODES = 2**12
_CHUNK_ROWS = 2**13
_EPOCH = pd.Timestamp(0, tz="UTC")


def as_table(X: Any) -> pd.DataFrame | np.ndarray:
    """A data frame, or a matrix of floats if all of `X` is numbers without names."""
    if hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise DataError(f"X has the shape {X.shape}, but needs at least one row and column.")
        return X
    if isinstance(X, list | tuple):
        X = np.array(X, object)  # NumPy would turn numbers that stand beside text into text.
    X = check_array(X, dtype=None, **{_finite_keyword(): False})
    if X.dtype.kind in "OUSM":
        return pd.DataFrame(X)
    return X if X.dtype in _FLOATS else X.astype(np.float64)


def _finite_keyword() -> str:
    """scikit-learn 1.6 renamed it."""
    names = check_array.__code__.co_varnames
    return "ensure_all_finite" if "ensure_all_finite" in names else "force_all_finite"


def column_names(table: pd.DataFrame | np.ndarray) -> list[str] | None:
    is_named = isinstance(table, pd.DataFrame) and all(isinstance(n, str) for n in table.columns)
    return list(table.columns) if is_named else None  # type: ignore[union-attr]


@dataclass(frozen=True)
class Schema:
    """The columns that a model was fitted on."""

    names: list[str]
    categories: dict[int, pd.Index]
    """For each categorical column, its values in the order of their codes."""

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
            chosen |= {i for i in range(len(names)) if _is_categorical(table.iloc[:, i])}
        return cls(names, {index: pd.RangeIndex(0) for index in sorted(chosen)}).extend(table)

    def extend(self, table: pd.DataFrame | np.ndarray) -> "Schema":
        """With the new categories of `table` after the known ones."""
        if self._takes_codes(table) and (sizes := _code_ranges(table, list(self.categories))):
            pairs = zip(self.categories.items(), sizes, strict=True)
            return Schema(self.names, {i: pd.RangeIndex(max(len(c), n)) for (i, c), n in pairs})
        categories = {}
        for index, known in self.categories.items():
            seen = pd.Index(np.asarray(_column(table, index).dropna().unique(), object), object)
            added = sorted(seen[known.get_indexer(seen) < 0], key=str)
            categories[index] = pd.Index([*known, *added], object)
        return Schema(self.names, categories)

    def encode(self, table: pd.DataFrame | np.ndarray) -> NDArray[np.floating]:
        """The feature matrix. An unseen category is missing."""
        if isinstance(table, np.ndarray):
            if self._takes_codes(table):
                return table
            matrix = table.copy()
        else:
            numbers = [kind for i, kind in enumerate(table.dtypes) if i not in self.categories]
            is_narrow = all(isinstance(k, np.dtype) and np.can_cast(k, "f4") for k in numbers)
            matrix = np.empty(table.shape, np.float32 if is_narrow else np.float64, order="F")
        for index, name in enumerate(self.names):
            if index in self.categories:
                matrix[:, index] = self._codes(_column(table, index), index)
            elif isinstance(table, pd.DataFrame):
                matrix[:, index] = _numbers(table.iloc[:, index], name)
        return matrix

    def _takes_codes(self, table: pd.DataFrame | np.ndarray) -> bool:
        """Whether `table` is a matrix whose categories are their own codes, and need no copy."""
        are_codes = all(isinstance(known, pd.RangeIndex) for known in self.categories.values())
        return are_codes and isinstance(table, np.ndarray)

    def _codes(self, column: pd.Series, index: int) -> NDArray[np.float32]:
        local, seen = pd.factorize(column)
        codes = self.categories[index].get_indexer(pd.Index(np.asarray(seen, object), object))
        return np.append(np.where(codes < 0, np.nan, codes), np.nan).astype(np.float32)[local]


def _code_ranges(matrix: Any, columns: list[int]) -> list[int] | None:
    """One more than each column's largest value, if all are small whole numbers or missing."""
    highest = np.zeros(len(columns))
    for start in range(0, len(matrix) if columns else 0, _CHUNK_ROWS):
        codes = np.ascontiguousarray(matrix[start : start + _CHUNK_ROWS, columns].T)
        highest = np.fmax(highest, np.fmax.reduce(codes, axis=1))
        if highest.max() >= _MOST_CODES or (codes < 0).any() or (np.floor(codes) < codes).any():
            return None
    return (highest + 1).astype(int).tolist()


def _column(table: pd.DataFrame | np.ndarray, index: int) -> pd.Series:
    return table.iloc[:, index] if isinstance(table, pd.DataFrame) else pd.Series(table[:, index])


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
    if kind in ("mixed", "mixed-integer"):
        return any(isinstance(value, str) for value in column)
    return kind in ("string", "bytes")


def _numbers(column: pd.Series, name: str) -> np.ndarray:
    """Times become seconds."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        return column.to_numpy()
    kind = pd.api.types.infer_dtype(column)
    if kind in _TIMES:
        column = pd.to_datetime(column, utc=True) - _EPOCH
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    elif _is_categorical(column.astype(object)):
        raise DataError(f"Column {name!r} held numbers in fit, but now holds text.")
    return column.to_numpy(np.float64, na_value=np.nan)
