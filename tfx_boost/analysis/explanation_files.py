"""The Explainer's artifact: a summary, the explained rows, and a Parquet file for each method."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from tfx_boost.analysis.interaction_files import read_interactions
from tfx_boost.errors import DataError
from tfx_boost.evaluation.columns import distinct_values, is_numeric
from tfx_boost.evaluation.wording import cell
from tfx_boost.model.shap_explanation import as_explanation
from tfx_boost.model.shap_interactions import as_matrices
from tfx_boost.model.task import Link
from tfx_boost.serving.attribution import Attribution, contribution_arrays, contribution_names

SUMMARY_FILE = "summary.json"
ROWS_FILE = "rows.parquet"
BACKGROUND_FILE = "background.parquet"

Method = Literal["shap", "interventional", "directional", "kernel", "lime"]


class Shift(BaseModel):
    """A column's share of all SHAP importance, in the serving model's run and in this one."""

    column: str
    before: float
    after: float


class Pair(BaseModel):
    """Two columns that interact."""

    first: str
    second: str
    strength: float
    """Their mean absolute effect. With more than two classes, it is summed over them."""


class ExplanationSummary(BaseModel):
    rows: int
    columns: list[str]
    label: str
    classes: list[str] = []
    positive: str | None = None
    """Of two classes, the one that the report speaks for. The files' margin is the last one's."""
    link: Link
    importance: dict[str, float]
    """By column, the mean absolute SHAP value, summed over the classes. The largest is first."""
    gain: dict[str, float]
    """By column, its share of the gain of all splits."""
    permutation: dict[str, float] = {}
    """By column, how much `permutation_metric` worsens when it is shuffled."""
    permutation_metric: str | None = None
    pairs: list[Pair] = []
    """The strongest first."""
    pair_rows: int = 0
    """How many rows `pairs` was measured on. By default a very large model gets none."""
    drawn_rows: int = 0
    """How many of them are in `pairs.parquet`."""
    shifts: list[Shift] = []
    """The largest first. Empty if there is no serving model."""

    @property
    def moved(self) -> float:
        """The share of all importance that has moved from one column to another."""
        return sum(abs(shift.after - shift.before) for shift in self.shifts) / 2


def read_summary(folder: str | Path) -> ExplanationSummary:
    return ExplanationSummary.model_validate_json(Path(folder, SUMMARY_FILE).read_bytes())


def write_attribution(
    folder: Path,
    method: Method,
    attribution: Attribution,
    classes: list[str],
    extra: Mapping[str, list[str]] | None = None,
) -> None:
    """One line for each row or, with several outputs, for each row and class."""
    n_rows, n_columns, n_outputs = attribution.values.shape
    row = np.arange(n_rows).repeat(n_outputs)
    arrays = {"row": row}
    if n_outputs > 1:
        arrays["class"] = np.tile(classes, n_rows)
    values = attribution.values.transpose(0, 2, 1).reshape(-1, n_columns)
    arrays |= contribution_arrays(method, attribution.columns, values, attribution.base.ravel())
    arrays |= {name: pa.array(texts).take(row) for name, texts in (extra or {}).items()}
    pq.write_table(pa.table(arrays), folder / f"{method}.parquet", use_dictionary=False)


def read_attribution(folder: str | Path, method: Method = "shap") -> tuple[Attribution, pa.Table]:
    """One method's contributions, and the raw rows that they explain."""
    stored, columns = pq.ParquetFile(_file_of(folder, method)).read(), read_summary(folder).columns
    n_rows = stored["row"][-1].as_py() + 1
    arrays = dict(zip(stored.column_names, stored.columns, strict=True))
    # `kernel` and `lime` know only the inputs, and not a feature that is made from no column.
    by_column = {
        column: arrays[name].to_numpy().reshape(n_rows, -1)
        for column, name in zip(columns, contribution_names(method, columns), strict=True)
        if name in arrays
    }
    base = stored[f"{method}_base"].to_numpy().reshape(n_rows, -1)
    attribution = Attribution(list(by_column), np.stack(list(by_column.values()), axis=1), base)
    return attribution, pq.ParquetFile(Path(folder, ROWS_FILE)).read()[:n_rows]


def _file_of(folder: str | Path, method: str) -> Path:
    path = Path(folder, f"{method}.parquet")
    if not path.exists():
        raise DataError(f"{path} does not exist. Is {method!r} among the run's `explain.methods`?")
    return path


def raw_column(rows: pa.Table, name: str) -> pa.ChunkedArray:
    """A column's raw values. A feature that is made from no column has none."""
    if rows.schema.get_field_index(name) >= 0:
        return rows[name]
    return pa.chunked_array([pa.nulls(len(rows), pa.float32())])


def load_explanation(folder: str | Path, method: Method | Literal["interactions"] = "shap") -> Any:
    """The artifact as a `shap.Explanation`, ready for `shap.plots`.

    Its `display_data` holds the raw values. Its `data` holds numbers, with text as codes.
    """
    summary = read_summary(folder)
    attribution, rows = read_attribution(folder, "shap" if method == "interactions" else method)
    values, base, columns = attribution.values, attribution.base, attribution.columns
    if method == "interactions":
        rows, base = rows[: summary.pair_rows], base[: summary.pair_rows]
        stored = read_interactions(_file_of(folder, method), columns, summary.classes, len(rows))
        values = as_matrices(stored, len(columns))
    if base.shape[1] == 1:
        values, base = values[..., 0], base[:, 0]
    raw = [raw_column(rows, name) for name in columns]
    return as_explanation(
        values,
        base,
        data=np.column_stack([_as_numbers(column) for column in raw]),
        display_data=np.column_stack([_as_shown(column) for column in raw]),
        columns=columns,
        classes=summary.classes,
    )


def _as_numbers(column: pa.ChunkedArray) -> np.ndarray:
    if is_numeric(column):
        return column.cast(pa.float64(), safe=False).to_numpy()
    return distinct_values(column)[0].astype(float)


def _as_shown(column: pa.ChunkedArray) -> np.ndarray:
    if is_numeric(column):
        return _as_numbers(column).astype(object)
    return np.array([cell(value) for value in column.to_pylist()], object)
