"""Synthetic tables as data frames whose text columns are categories."""

import pandas as pd

from benchmarks.matrices import numeric_matrix
from benchmarks.real_tables import Table
from benchmarks.shapes import SHAPES


def shaped(name: str, n_rows: int | None = None, seed: int = 0) -> Table:
    """One of the `SHAPES`. By default it has its size once every fifth row is held out."""
    table = SHAPES[name].make(n_rows or SHAPES[name].n_rows * 5 // 4, seed)
    frame = table.to_pandas(strings_to_categorical=True)
    for text in frame.select_dtypes("category"):
        frame[text] = frame[text].cat.reorder_categories(sorted(frame[text].cat.categories))
    return frame, frame.pop("label").astype("category").cat.codes


def numeric(n_rows: int, n_columns: int, seed: int = 0) -> Table:
    numbers, labels = numeric_matrix(n_rows, n_columns, seed=seed)
    return pd.DataFrame(numbers).add_prefix("column_"), pd.Series(labels)
